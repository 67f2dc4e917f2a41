"""On random projects and changes, the verdict is that of plain pytest, however much of the suite mining ran."""

import os
import random
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from pytest_commitarena.mining.validation import shared_suites
from pytest_commitarena.registry import Registry
from pytest_commitarena.scoring import verdict
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.settings import loader
from pytest_commitarena.tasks.repos import snapshots
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import File
from tests.support.repos import check, write

SEEDS = range(int(os.environ.get("TEST_SEEDS", "1")))
CASES = "import pytest\nfrom {} import *\n\n\n@pytest.mark.parametrize('n', {})\ndef test_case(n):\n    assert {}\n"
FIXTURE = "import pytest, pack\n\n\n@pytest.fixture(autouse=True)\ndef fresh():\n    pack.reset()\n"
OLD_TESTS = {
    "failed before the fix": {"tests/test_orders.py": check("pack", "test_order", "boxes(11, 4) == 3")},
    "in another module": {"tests/test_price.py": check("price", "test_gross", "gross(200) == 238")},
    "a case only in the whole suite": {
        "tests/test_a.py": "import rules\n\nrules.NAMES.append('late')\n",
        "tests/test_z.py": CASES.format("rules", "list(NAMES)", "allows(n)"),
    },
    "cases from the source": {"tests/test_names.py": CASES.format("rules", "NAMES[:2]", "allows(n)")},
    "a new id in each run": {"tests/test_ids.py": CASES.format("uuid", "['kept', uuid4().hex]", "__import__('price')")},
    "always fails": {"tests/test_offline.py": check("price", "test_offline", "False")},
}
BOXES = ["-(-items // size)", "(items + size - 1) // size", "items // size + (items % size == 1)", "items // size + 0"]
EDITS = [
    {"price.py": None},
    {"price.py": "def gross(net):\n    return net\n"},
    {"price.py": "def gross(net):\n    return net + net * 19 // 100\n"},
    {"rules.py": "NAMES = ['a', 'b']\n\n\ndef allows(name):\n    return name != 'late'\n"},
    {"rules.py": "NAMES = ['a']\n\n\ndef allows(name):\n    return True\n"},
    {"rules.py": "NAMES = ['a', 'b', 'c']\n\n\ndef allows(name):\n    return name != 'c'\n"},
    {"notes.txt": "nothing\n"},
]


def pack(expression, rest="\n\ndef reset():\n    pass\n"):
    return {"pack.py": f"def boxes(items, size):\n    return {expression}\n{rest}"}


def build(repo, old_tests, has_fixture, other_work):
    """Write two fixes. At the newer one the old tests differ, so that its results would mislead about the older."""
    start = pack("items // size", "") | {"pytest.ini": "[pytest]\n", "later.py": "LATER = 0\n"}
    start["price.py"] = "def gross(net):\n    return net * 119 // 100\n"
    start["rules.py"] = "NAMES = ['a', 'b']\n\n\ndef allows(name):\n    return True\n"
    start["tests/test_many.py"] = CASES.format("os", "range(200)", "True")
    for kind in old_tests:
        start |= OLD_TESTS[kind]
    repo.commit("start", start)
    fix = pack(BOXES[0]) | {"tests/test_pack.py": check("pack", "test_rest", "boxes(9, 4) == 3")}
    if has_fixture:
        fix["tests/conftest.py"] = FIXTURE
    older = repo.commit("fix", fix)
    repo.commit("other work", other_work)
    repo.commit("fix", {"later.py": "LATER = 1\n", "tests/test_later.py": check("later", "test_later", "LATER")})
    return older


def change_of(expression, edit):
    return {path: None if text is None else File(text.encode()) for path, text in (pack(expression) | edit).items()}


@pytest.fixture
def open_task(mined, options, tmp_path):
    def open_(commit, **settings):
        (task,) = (task for task in mined(jobs=1, **settings).tasks if task.commit == commit)
        registry = Registry(loader.from_keywords(options))
        config = registry.sandbox_config(tmp_path / "memo")
        return TaskEnv(
            config, registry.runner(task.runner), task, snapshots.read(task), conventions=registry.conventions
        )

    return open_


def plain_pytest(folder, tree):
    """Return the tests that pass, and the others."""
    write(folder, {path: file.data for path, file in tree.items()})
    command = [sys.executable, "-m", "pytest", "--continue-on-collection-errors", "--junitxml=out.xml"]
    subprocess.run(command, cwd=folder, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, capture_output=True)
    passed, others = set(), set()
    for case in ElementTree.parse(folder / "out.xml").iter("testcase"):
        (others if len(case) else passed).add((case.get("classname"), case.get("name")))
    return passed, others


@pytest.mark.parametrize("seed", SEEDS)
def test_the_verdict_is_the_same_with_and_without_whole_suites(seed, repo, open_task, monkeypatch, tmp_path):
    chance = random.Random(seed)
    commit = build(repo, chance.sample(sorted(OLD_TESTS), 4), chance.random() < 0.5, chance.choice(EDITS[1:]))
    monkeypatch.setattr(shared_suites.SharedSuite, "is_long", seed % 2 == 0)
    task_envs = [open_task(commit, whole_suites=True, rev=commit), open_task(commit)]
    tree, fix = task_envs[0].tree, task_envs[0].fix
    first, failing = plain_pytest(tmp_path / "first", trees.apply(tree, fix))
    second, _ = plain_pytest(tmp_path / "second", trees.apply(tree, fix))
    for number in range(2):
        change = change_of(chance.choices(BOXES, weights=[3, 3, 3, 1])[0], chance.choice(EDITS))
        passed, others = plain_pytest(tmp_path / str(number), trees.apply(tree, change))
        expected = "pass" if first & second <= passed and others <= failing else "fail"
        assert [verdict.score_changes(one, change).verdict for one in task_envs] == [expected, expected], change


def test_regressions_that_the_commits_own_files_do_not_show(repo, open_task, monkeypatch):
    monkeypatch.setattr(shared_suites.SharedSuite, "is_long", True)
    task_env = open_task(build(repo, ["in another module", "a case only in the whole suite"], True, EDITS[-1]))
    for edit, broken in [(EDITS[0], "tests/test_price.py::test_gross"), (EDITS[3], "tests/test_z.py::test_case[late]")]:
        score = verdict.score_changes(task_env, change_of(BOXES[1], edit))
        assert (score.verdict, score.broken) == ("fail", [broken])
