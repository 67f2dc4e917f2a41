"""FORWARDER"""

from pytest_commitarena.scoring.checks import ConfirmationCheck as ConfirmationCheck
from pytest_commitarena.scoring.checks import ConfirmingRunner as ConfirmingRunner
