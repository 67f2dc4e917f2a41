"""FORWARDER"""

from pytest_commitarena.tasks.formats.tasks_file import FORMAT as FORMAT
from pytest_commitarena.tasks.formats.tasks_file import MAX_BYTES as MAX_BYTES
from pytest_commitarena.tasks.formats.tasks_file import NAME as NAME
from pytest_commitarena.tasks.formats.tasks_file import SHARED_FORMAT as SHARED_FORMAT
from pytest_commitarena.tasks.formats.tasks_file import UPGRADE as UPGRADE
from pytest_commitarena.tasks.formats.tasks_file import TasksFile as TasksFile
from pytest_commitarena.tasks.formats.tasks_file import locked as locked
from pytest_commitarena.tasks.formats.tasks_file import read as read
from pytest_commitarena.tasks.formats.tasks_file import write as write
