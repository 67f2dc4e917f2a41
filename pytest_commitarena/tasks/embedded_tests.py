"""FORWARDER"""

from pytest_commitarena.tasks.conventions import ALL
from pytest_commitarena.tasks.splits import before_fix as before_fix

may_hold_tests = ALL.may_hold_tests  # TEMPORARY: call `conventions.may_hold_tests`
