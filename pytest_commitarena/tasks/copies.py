"""FORWARDER"""

from pytest_commitarena.tasks.splits.copies import find as find
from pytest_commitarena.tasks.splits.copies import require_none as require_none
