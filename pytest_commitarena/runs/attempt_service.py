"""FORWARDER"""

from pytest_commitarena.runs.service import AttemptService as AttemptService
