"""How the findings of several checks are merged and limited."""

from types import SimpleNamespace

import pytest

from pytest_commitarena.scoring.checks.base import MAX_NOTE_LENGTH, MAX_NOTES, Findings, run_checks


def check(result, name="sample"):
    """Return a check that returns `result`, or raises it if it is an exception."""

    def run(task_env, changes):
        assert (task_env, changes) == ("the task", "the changes")
        if isinstance(result, BaseException):
            raise result
        return result

    return SimpleNamespace(name=name, run=run)


def run(*checks):
    return run_checks(checks, "the task", "the changes")


def test_notes_are_joined_and_the_first_figure_is_kept():
    assert run(
        check(Findings(worth_a_look=["a"])),
        check(Findings(similarity=0.0, verbatim_tokens=3)),
        check(Findings(worth_a_look=["b"], similarity=0.9, verbatim_tokens=7)),
    ) == Findings(worth_a_look=["a", "b"], similarity=0.0, verbatim_tokens=3)


@pytest.mark.parametrize("result", [ValueError("no linter"), None], ids=["raises", "returns nothing"])
def test_a_faulty_check_leaves_a_note_and_the_next_one_runs(result):
    failure, later = run(check(result, "lint"), check(Findings(worth_a_look=["later"]))).worth_a_look
    assert failure.startswith("the check `lint` failed")
    assert later == "later"


def test_an_interrupt_is_not_a_checks_failure():
    with pytest.raises(KeyboardInterrupt):
        run(check(KeyboardInterrupt()))


def test_each_checks_notes_are_limited_and_printable():
    noisy = check(Findings(worth_a_look=["\x1b[31m" + "x" * 10 * MAX_NOTE_LENGTH] * (MAX_NOTES + 1)))
    *notes, last = run(noisy, check(Findings(worth_a_look=["last"]))).worth_a_look
    assert (len(notes), last) == (MAX_NOTES, "last")
    assert len(notes[0]) < MAX_NOTE_LENGTH + 100
    assert "\x1b" not in notes[0]
