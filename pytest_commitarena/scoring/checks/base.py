"""FORWARDER"""

from pytest_commitarena.scoring.checks import MAX_NOTE_LENGTH as MAX_NOTE_LENGTH
from pytest_commitarena.scoring.checks import MAX_NOTES as MAX_NOTES
from pytest_commitarena.scoring.checks import Check as Check
from pytest_commitarena.scoring.checks import Findings as Findings
from pytest_commitarena.scoring.checks import run_checks as run_checks
