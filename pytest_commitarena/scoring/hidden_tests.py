"""FORWARDER"""

from pytest_commitarena.scoring.runner import Shown as Shown
from pytest_commitarena.scoring.runner import shown_in_issue_mode as shown_in_issue_mode
