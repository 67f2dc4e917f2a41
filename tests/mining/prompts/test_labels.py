"""Which labels a task gets."""

import json
from textwrap import dedent

import pytest

from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.mining.prompts import untested_part
from pytest_commitarena.mining.prompts.describe import is_given_away
from pytest_commitarena.mining.prompts.intent import DECIDED_BEFORE_RUNNING, Commit
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks.model import LABELS
from pytest_commitarena.util.trees import File
from tests.support.repos import check


def tree(files):
    return {path: File(dedent(text).lstrip("\n").encode()) for path, text in files.items()}


OLD = {"lib/m.py": "def total(items):\n    return sum(items[1:])\n", "tests/test_m.py": ""}
REPAIR = {"lib/m.py": "def total(items):\n    return sum(items)\n"}
FUNCTION = {"lib/m.py": OLD["lib/m.py"] + "def average(items):\n    return 1\n"}
PARAMETER = {"lib/m.py": "def total(items, start=0):\n    return sum(items[1:], start)\n"}
LOG = "1.1\n---\n\nFeatures\n~~~~~~~~\n\n{}- Old feature.\n\nBug fixes:\n\n{}- Old fix.\n\n1.0\n---\n\n{}- First.\n"


def labels(message, fix=REPAIR, test="total([1])", old=(), failures=""):
    return Commit(message, tree(OLD | dict(old)), tree({"tests/test_m.py": test}), tree(fix), BUILT_IN).labels(failures)


@pytest.mark.parametrize(
    "message",
    [
        "feat(cli)!: colours",
        "ENH: colours",
        "✨ Colours",
        "cli: Add a colour option (fixes #12)",
        "[PAY-12] ADD SUPPORT for colours",
        "\ufeff Implement colours\r\n\r\nAnd fix a typo.",
        "Add an option for colours, and fix their docs",
        "Merge pull request #3 from a/fix-me\n\nIntroduce colours",
        "Deprecate total",
    ],
)
def test_the_message_shows_a_feature(message):
    assert labels(message) == ["feature"]


@pytest.mark.parametrize(
    "message",
    [
        "fix: add a colour option",
        "BUG: averages",
        "🐛 Averages",
        "Fixes #3",
        "Add missing support for averages",
        "Avoid a crash",
        "Averages\n\nThis was a regression.",
        "Merge pull request #3 from a/feature\n\nFix averages",
    ],
)
def test_a_fix_is_no_feature_even_if_it_adds_a_name(message):
    assert labels(message, FUNCTION, "average([1])", failures="ImportError: average") == []


@pytest.mark.parametrize("message", ["", "Count the first item", "Add tests for the option", "Add a check", "Newlines"])
def test_a_repair_with_a_vague_message_is_no_feature(message):
    assert labels(message) == []


def test_the_diff_shows_a_feature_where_the_tests_use_what_is_new():
    assert labels("Work", FUNCTION, "average([1])") == labels("Work", PARAMETER, "total([], start=1)") == ["feature"]
    assert labels("Add averages", FUNCTION) == ["feature"]
    assert labels("Work", FUNCTION) == labels("Work", PARAMETER) == []
    assert labels("Work", FUNCTION, failures="ImportError: cannot import name 'average'") == ["feature"]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_the_change_log_beats_the_subjects_words(ending):
    def logged(message, *entries):
        old, new = (LOG.format(*texts).replace("\n", ending) for texts in (("", "", ""), entries))
        return labels(message, REPAIR | {"CHANGES.rst": new}, old={"CHANGES.rst": old})

    assert logged("Avoid work", "- New.\n", "", "") == logged("Implement it", "", "", "- New.\n") == ["feature"]
    assert logged("Implement it", "", "- New.\n", "") == logged("Work", "", "", "- New.\n") == []
    assert labels("Work", REPAIR | {"news/12.feature.md": "New.\n"}) == ["feature"]


def test_a_library_swap_needs_the_manifest_and_the_imports():
    old = {"requirements.txt": "passlib\nrich\n", "lib/m.py": "from passlib import hash\n"}
    manifest, imports = {"requirements.txt": "pwdlib\nrich\n"}, {"lib/m.py": "from pwdlib import hash\n"}
    assert labels("Work", manifest | imports, old=old) == ["library_swap"]
    assert (
        labels("Work", imports, old=old)
        == labels("Work", manifest | {"lib/m.py": "import os\nfrom passlib import hash\n"}, old=old)
        == []
    )


def test_a_refactoring_is_one_that_says_so_and_fixes_nothing():
    assert labels("refactor(m): totals") == labels("Rename the total") == ["refactoring"]
    assert labels("Refactor totals and fix a crash") == labels("Movies have totals") == []


@pytest.mark.parametrize(
    ("old", "new", "failure", "expected"),
    [
        ("raise Denied(status=400)", "raise Denied(status=403)  # Forbidden.", "assert 400 == 403", True),
        ("return codes.HTTP_400_BAD", "return codes.HTTP_403_FORBIDDEN", "got 400, want 403", True),
        ("return f'No user {name}'", 'return f"Unknown user {name}"', "- Unknown user x\n+ No user x", True),
        ("raise ValueError(x)", "raise TypeError(x)", "raises(TypeError):\nValueError: 1", True),
        ("return 1", "return 2", "assert 1 == 2", True),
        ("return x[1]", "return x[2]", "assert 1 == 2", False),
        ("limit = 40", "limit = 43", "m.py:40: assert 400 == 43", False),
        ("limit = 400", "limit = 403", "assert False", False),
        ("return min(x)", "return max(x)", "test_max: min(x)", False),
        ("return x < 400", "return x <= 403", "assert 400 == 403", False),
        ("return 400", "log(); return 403", "assert 400 == 403", False),
        ("return 400", "return 400  # Or 403.", "assert 400 == 403", False),
    ],
)
def test_a_giveaway_swaps_a_value_that_the_failure_shows(old, new, failure, expected):
    before = tree({"lib/m.py": f"def f(x):\n    {old}\n"})
    after = {"lib/m.py": f'def f(x: int) -> int:\n    """Documented."""\n    {new}\n', "CHANGES.md": "Fixed.\n"}
    assert is_given_away(before, tree(after), failure, BUILT_IN) is expected


def test_a_giveaway_in_another_language_or_a_template():
    before, after = (tree({"a.go": f"func f() int {{\n\treturn {n} // {n}\n}}\n"}) for n in (400, 403))
    assert is_given_away(before, after, "a_test.go:7: got 400, want 403", BUILT_IN)
    before, after = (tree({"lib/mail.html": f"{word} user\n"}) for word in ("Daer", "Dear"))
    assert is_given_away(before, after, "assert 'Daer user' == 'Dear user'", BUILT_IN)


CART = """\
import os

LIMIT = 5
__version__ = "1"


class Cart:
    size = 0

    def total(self, items):
        return sum(items[1:])

    @property
    def label(self):
        return join('cart', os.sep)
"""


def least_needed(*edits, others=()):
    text = CART.replace("items[1:]", "items")
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    fix = tree({"lib/m.py": text} | dict(others))
    return untested_part.least_needed_part(
        tree({"lib/m.py": CART}), fix, "assert Cart().total([1])", "", BUILT_IN
    ), text


@pytest.mark.parametrize(
    "edit",
    [
        ("def label(self):", 'def label(self):  # Its name.\n        """Return\n        the label."""'),
        ("def label(self):", "def label(self: Box[int, str]) -> dict[str, int]:"),
        ("size = 0", "size: int = 0\n    colour: str"),
        ("join('cart', os.sep)", 'join(\n            "cart",\n            os.sep,\n        )'),
        ("import os", "import os\nimport sys\nSize = int | None"),
        ('__version__ = "1"', '__version__ = "2"\n__all__ = ["Cart"]'),
        ("LIMIT = 5\n", ""),
        ('LIMIT = 5\n__version__ = "1"', '__version__ = "1"\nLIMIT = 5'),
        ("    @property", "    @overload\n    def other(self): ...\n    @property"),
        ("\n", "\r\n"),
        ("import os", "\ufeffimport os"),
    ],
)
def test_what_changes_no_behaviour_is_no_part(edit):
    others = {"CHANGES.md": "Fixed.\n", "docs/conf.py": "x = 1\n", "setup.py": "x = 1\n", "examples/a.py": "x = 1\n"}
    assert least_needed(edit, others=others)[0] is None


@pytest.mark.parametrize(
    ("edit", "name"),
    [
        (("'cart'", "'basket'"), "label"),
        (("LIMIT = 5", "LIMIT = 6"), "LIMIT"),
        (("    @property", "    @cache\n    def empty(self):\n        return 1\n\n    @property"), "empty"),
    ],
)
def test_the_part_least_like_the_tests_is_left_out_and_the_rest_stays(edit, name):
    part, _ = least_needed(edit)
    assert (part.name, part.without.data.decode()) == (name, least_needed()[1])


def test_a_new_helper_that_the_fix_calls_is_not_tried():
    part, _ = least_needed(("sum(items)", "add(items)"), ("class Cart", "def add(x):\n    return 1\nclass Cart"))
    assert part.name == "total"


SHOP = {
    "lib/__init__.py": "",
    "lib/m.py": "def total(x):\n    return sum(x[1:])\ndef bill(x):\n    return x[0] + total(x)\n",
    "tests/test_old.py": check("lib.m", "test_old", "bill"),
}
BOTH = {
    "lib/m.py": "def total(x):\n    return sum(x)\ndef bill(x):\n    return total(x)\n",
    "tests/test_new.py": check("lib.m", "test_new", "total([1, 2]) == 3"),
}


@pytest.fixture
def partial_runs(monkeypatch):
    """The scope of each run with a part of the fix. No suite is too long for them, however busy the machine is."""
    made, run = [], TaskEnv.run

    def record(self, changes, only=None, **options):
        if changes and changes != self.fix:
            made.append(only)
        return run(self, changes, only, **options)

    monkeypatch.setattr(TaskEnv, "run", record)
    monkeypatch.setattr(untested_part, "LARGE_SUITE_S", 100)
    return made


def test_a_part_is_untested_if_the_whole_suite_passes_without_it(repo, mined, partial_runs):
    repo.commit("Start", SHOP)
    repo.commit("Fix", BOTH)
    assert (mined().tasks[0].labels, partial_runs) == (["untested_part"], [["tests/test_new.py"], None])


def test_of_a_long_suite_a_related_file_may_need_the_part(repo, mined, partial_runs, monkeypatch):
    monkeypatch.setattr(untested_part, "LARGE_SUITE_S", 0)
    old = {"tests/test_old.py": check("lib.m", "test_old", "bill([1, 2]) == 3")}
    repo.commit("Start", SHOP | old | {"tests/test_os.py": check("os", "test_os", 1)})
    repo.commit("Fix, with a long suite", BOTH)
    assert (mined().tasks[0].labels, partial_runs) == ([], [["tests/test_new.py"], ["tests/test_old.py"]])


def test_a_mined_task_has_its_labels_and_does_not_store_the_message(repo, mined, partial_runs):
    repo.commit("Start", SHOP | {"lib/m.py": "def bill():\n    return 400\n"})
    fix = {"lib/m.py": ("400", "403"), "tests/test_new.py": check("lib.m", "test_new", "bill() == 403")}
    repo.commit("feat: forbid\n\nWith unguessable words.", fix)
    task = mined().tasks[0]
    assert (task.labels, partial_runs) == (["feature", "giveaway"], [])
    assert "unguessable" not in json.dumps(vars(task), default=str)
    assert {*task.labels, *DECIDED_BEFORE_RUNNING, "untested_part"} <= LABELS.keys()
