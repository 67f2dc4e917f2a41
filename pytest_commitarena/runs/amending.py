"""FORWARDER"""

from pytest_commitarena.runs.stored import Amendment as Amendment
from pytest_commitarena.runs.stored import amend_results as amend_results
