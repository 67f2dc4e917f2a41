"""FORWARDER"""

from pytest_commitarena.cli.verify import TaskEnvFactory as TaskEnvFactory
from pytest_commitarena.cli.verify import verify_task as verify_task
