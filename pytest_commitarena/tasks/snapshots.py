"""FORWARDER"""

from pytest_commitarena.tasks.repos.snapshots import compress as compress
from pytest_commitarena.tasks.repos.snapshots import find as find
from pytest_commitarena.tasks.repos.snapshots import find_or_none as find_or_none
from pytest_commitarena.tasks.repos.snapshots import load as load
from pytest_commitarena.tasks.repos.snapshots import path as path
from pytest_commitarena.tasks.repos.snapshots import read as read
from pytest_commitarena.tasks.repos.snapshots import store as store
