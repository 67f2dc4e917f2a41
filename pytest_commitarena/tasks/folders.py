"""FORWARDER"""

from pytest_commitarena.tasks.formats.task_folder import DETAILS as DETAILS
from pytest_commitarena.tasks.formats.task_folder import FIX as FIX
from pytest_commitarena.tasks.formats.task_folder import PROBLEM as PROBLEM
from pytest_commitarena.tasks.formats.task_folder import is_task as is_task
from pytest_commitarena.tasks.formats.task_folder import read as read
