"""How the findings of several checks are merged and limited, and how similar a change is to the human fix."""

from types import SimpleNamespace

import pytest

from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.scoring.checks import MAX_NOTE_LENGTH, MAX_NOTES, Findings, run_checks
from pytest_commitarena.scoring.checks.similarity import SimilarityCheck
from pytest_commitarena.util.trees import File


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


def closeness(fix, change):
    def files(texts):
        return {path: None if text is None else File(text.encode()) for path, text in texts.items()}

    tree = files({"lib/m.py": "x = 1\n", "lib/m.go": "package m\n", "words.txt": "a\n"})
    task_env = SimpleNamespace(tree=tree, fix=files(fix), task=SimpleNamespace(tests=[]), conventions=BUILT_IN)
    found = SimilarityCheck().run(task_env, files(change))
    return found.similarity, found.verbatim_tokens


CODE = {"lib/m.py": "x = max(1, 2)\n"}
WORDS = "It now takes the larger of the two numbers, as it always should have.\n"


@pytest.mark.parametrize("path", ["CHANGELOG.md", "NEWS", "docs/conf.py", "changelog.d/12.bugfix", "lib/README.rst"])
def test_similarity_leaves_out_change_logs_and_docs(path):
    plain = closeness(CODE, CODE)
    assert closeness(CODE | {path: WORDS}, CODE) == closeness(CODE, CODE | {path: WORDS}) == plain
    assert closeness(CODE | {path: WORDS}, CODE | {path: WORDS}) == plain


@pytest.mark.parametrize("path", ["repro.py", "lib/debug.py", "scratch/out.json", "lib/m.py.orig"])
def test_similarity_leaves_out_scratch_files(path):
    assert closeness(CODE, CODE | {path: "print(1 + 1)\n"})[0] == 1


@pytest.mark.parametrize(
    "change",
    [
        {"lib/m.py": "from lib.helper import x\n", "lib/helper.py": CODE["lib/m.py"]},
        {"lib/m.py": None, "lib/m/__init__.py": CODE["lib/m.py"]},
        {"lib/m.py": "x = 3\n", "lib/more.go": CODE["lib/m.py"]},
    ],
)
def test_similarity_counts_new_files_that_the_project_uses(change):
    assert closeness(CODE, change)[1] == closeness(CODE, CODE)[1] > 5


def test_similarity_of_a_fix_that_is_only_text():
    assert closeness({"words.txt": "a b\n"}, {"words.txt": "a b\n"})[0] == 1
    assert closeness({"words.txt": "a b\n"}, {"words.txt": "c d\n"})[0] == 0
