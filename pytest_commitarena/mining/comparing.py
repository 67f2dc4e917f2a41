"""Compare runs of a commit's tests with and without its fix, and say why they make no task."""

from __future__ import annotations

from pytest_commitarena.mining import outcomes
from pytest_commitarena.mining.environment_search import error_line, suite_health
from pytest_commitarena.mining.outcomes import Rejected
from pytest_commitarena.scoring.failures import failure_output
from pytest_commitarena.scoring.runner import FAILURES, SuiteRun


def has_failures(run: SuiteRun) -> bool:
    """Return whether a test failed, a file could not be loaded, or the run did not complete."""
    return bool(run.broken) or run.ended != "complete" or any(o in FAILURES for o in run.outcomes.values())


def require_complete(run: SuiteRun, build_log: str) -> None:
    """Raise `Rejected` if the suite ran out of time, or did not run to its end."""
    if run.ended == "time":
        raise Rejected(outcomes.TOO_SLOW, f"{len(run.outcomes):,} tests ran in {run.duration:.0f} s", run.output)
    if run.ended != "complete":
        raise Rejected(outcomes.NO_START, error_line(run.output), f"{run.output}\n\n{build_log}".strip())


def fixed_tests(before: SuiteRun, after: SuiteRun) -> list[str]:
    """Return the tests that failed `before` and pass `after`."""
    return list(filter(before.has_failed, after.passed))


def explain_nothing_fixed(before: SuiteRun, after: SuiteRun) -> Rejected:
    """Return the rejection that says why no test went from failing to passing."""
    if after.shadowing_imports:
        return Rejected(outcomes.INSTALLED_COPY, after.shadowing_imports[0])
    if has_failures(after):
        failing = [test for test, outcome in after.outcomes.items() if outcome in FAILURES]
        log = "\n\n".join([*list(after.broken.values())[:5], failure_output(after, failing, 12_000)])
        return Rejected(outcomes.FAILS_AFTER, suite_health(after).commonest_error, log)
    if suite_health(after).passed:
        return Rejected(outcomes.PASSES_BEFORE)
    return Rejected(outcomes.NOT_RUN, error_line(next(iter(after.details.values()), "")), after.output)
