"""FORWARDER"""

from pytest_commitarena.tasks.repos.credentials import REMOVED as REMOVED
from pytest_commitarena.tasks.repos.credentials import TaskCleaner as TaskCleaner
from pytest_commitarena.tasks.repos.credentials import is_credentials_file as is_credentials_file
from pytest_commitarena.tasks.repos.credentials import removed_secrets as removed_secrets
from pytest_commitarena.tasks.repos.credentials import with_stand_ins as with_stand_ins
from pytest_commitarena.tasks.repos.credentials import without_removed as without_removed
