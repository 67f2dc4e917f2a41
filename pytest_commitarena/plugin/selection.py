"""FORWARDER"""

from pytest_commitarena.plugin.output.selection import StoredAttempts as StoredAttempts
from pytest_commitarena.plugin.output.selection import is_requested as is_requested
from pytest_commitarena.plugin.output.selection import select as select
