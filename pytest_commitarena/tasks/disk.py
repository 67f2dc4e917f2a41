"""FORWARDER"""

from pytest_commitarena.tasks.repos.disk import read as read
from pytest_commitarena.tasks.repos.disk import walk as walk
from pytest_commitarena.tasks.repos.disk import write as write
