"""FORWARDER"""

from pytest_commitarena.tasks.splits.data_files import DataFile as DataFile
from pytest_commitarena.tasks.splits.data_files import Finder as Finder
from pytest_commitarena.tasks.splits.data_files import documents_in_tests as documents_in_tests
from pytest_commitarena.tasks.splits.data_files import has_examples as has_examples
from pytest_commitarena.tasks.splits.data_files import might_be_data as might_be_data
from pytest_commitarena.tasks.splits.data_files import with_data as with_data
from pytest_commitarena.tasks.splits.data_files import with_unchanged_data as with_unchanged_data
from pytest_commitarena.tasks.splits.data_files import without_documentation as without_documentation
