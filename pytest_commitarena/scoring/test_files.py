"""FORWARDER"""

from pytest_commitarena.scoring.required import tests_outside_source as tests_outside_source
from pytest_commitarena.scoring.required import with_found_test_files as with_found_test_files
