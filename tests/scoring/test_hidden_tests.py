"""With the tests hidden, the prompt has what they insist on, and no test needs what a model cannot know."""

import dataclasses
import json
import uuid

import pytest

from pytest_commitarena import ArenaError, run_task
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.registry import Registry
from pytest_commitarena.scoring.hidden_tests import structure, terms, workspace
from pytest_commitarena.scoring.hidden_tests.quotes import quotes_fix
from pytest_commitarena.settings import loader
from pytest_commitarena.tasks.model import Issue, Task, TestPaths, to_edits
from pytest_commitarena.tasks.recipe import Environment, Recipe
from tests.support.driving import Runs
from tests.support.project import as_tree
from tests.support.repos import check

PACK = "def boxes(items, size):\n    return items // size\n"


def make(before, fix, tests, **fields):
    """Return a task and its starting tree. All that is under `tests` or named like a test is one."""
    task = Task(
        id="a",
        kind="commit",
        runner="",
        prompt="",
        tree="0" * 40,
        fix=to_edits(as_tree(fix)),
        tests=to_edits(as_tree(tests)),
        split=TestPaths(["tests"], ["*_test.go"]),
        environment=Environment(Recipe()),
        **fields,
    )
    return task, as_tree(before)


def told(before, fix, tests, failures="", issue="", **fields):
    found = terms.untold(*make(before, fix, tests, **fields), failures, BUILT_IN, issue)
    return [line.removeprefix("- ") for line in terms.listed(found).splitlines()]


@pytest.mark.parametrize(
    ("ending", "added", "test", "expected"),
    [
        (".py", "LIMIT = 12", "assert pack.LIMIT == 12", ["pack.LIMIT"]),
        (".py", "def f(a, strict=False): pass", "pack.f(1, strict=True)", ["pack.f(..., strict=_)"]),
        (
            ".py",
            "def spare(a): pass",
            "from pack import (\n    boxes,\n    spare,\n)",
            ["from pack import ( boxes, spare, )"],
        ),
        (".py", "from time import monotonic", "patch('pack.monotonic')", ['"pack.monotonic"']),
        (".py", "raise E(f'no room for {n} items')", "assert e == 'no room for 3 items'", ['"no room for 3 items"']),
        (".py", "raise E('there is no room left')", "raises(E, match='no room left')", ['"no room left"']),
        (".py", "d = {'left_over': 1}", "assert d['left_over']", ['"left_over"']),
        (".py", "add('--dry-run')", "call('pack it --dry-run')", ['"--dry-run"']),
        (".java", "class P { int needed(int a, int b) {} }", "eq(3, P.needed(9, f(4, 5)));", ["P.needed(_, _)"]),
        (".js", "class P { drain() {} }", "new P().drain()", ["_.drain()"]),
        (".js", "throw Error('queue is closed')", "expect(f).toThrow(/is closed/)", ['"is closed"']),
        (".go", "type O struct { Retries int }", "New(O{Retries: 2})", ["O{..., Retries:_}"]),
        (".rs", "pub enum Mode { Lenient }", "parse(Mode::Lenient);", ["Mode", "Mode::Lenient"]),
        (".py", "total = 1  # see remainder", "total = 2\nassert total  # remainder", []),
        (".py", "import unicodedata\nunicodedata.normalize(a)", "import unicodedata\nunicodedata.normalize(b)", []),
        (".py", 'def g():\n    """Round it up."""', 'def test():\n    """Round it up."""', []),
    ],
)
def test_the_names_and_texts_that_the_tests_share_with_the_fix_are_told(ending, added, test, expected):
    source = f"pack{ending}"
    assert told({source: "boxes\n"}, {source: f"boxes\n{added}\n"}, {f"tests/a{ending}": f"{test}\n"}) == expected


def test_a_text_of_a_template_is_told_unless_the_issue_has_it():
    files = {"page.html": "<p></p>\n"}, {"page.html": "<p>Nothing to ship {{ day }}</p>\n"}
    test = {"tests/a.py": "assert 'Nothing to ship' in page\n"}
    assert told(*files, test) == ['"Nothing to ship"']
    assert told(*files, test, issue="It should say: Nothing\nto ship.") == []


def test_an_old_word_is_told_where_it_is_new_to_its_file_or_the_failure_misses_it():
    before = {"a.py": "class A: pass\n", "b.py": "def reset(): pass\n"}
    files = {"a.py": "class A:\n    def reset(self): pass\n"}, {"tests/a.py": "a.reset()\n"}
    assert told(before, *files) == ["a.reset()"]
    before["tests/b.py"] = "b.reset()\n"
    assert told(before, *files) == []
    assert told(before, *files, failures="'A' object has no attribute 'reset'") == ["a.reset()"]


def test_the_title_of_a_hidden_test_is_not_told():
    files = {"a.js": "\n"}, {"a.js": "log('counts the last box')\n"}, {"tests/a.js": "test('counts the last box', f)\n"}
    assert told(*files, fail_to_pass=["tests/a.js::counts the last box"]) == []


@pytest.mark.parametrize(
    ("path", "added", "is_private"),
    [
        ("a.py", "def _helper(): pass", True),
        ("a.py", "def __helper__(): pass", False),
        ("a.go", "func helper() {}", True),
        ("a.go", "func Helper() {}", False),
        ("a.rs", "fn helper() {}", True),
        ("a.rs", "pub fn helper() {}", False),
    ],
)
def test_each_language_says_which_names_are_private(path, added, is_private):
    name = added.partition("(")[0].split()[-1]
    task, parent = make({path: "\n"}, {path: f"{added}\n"}, {f"tests/{path}": f"{name}()\n"})
    assert structure.may_have_structure(task, parent, BUILT_IN) == is_private


@pytest.mark.parametrize(
    ("fixed", "issue", "is_quoted"),
    [
        ("n = 2\n", "```diff\n-n = 1\n+n=2\n```", True),
        ("n = 2\n", "With n = 25 it breaks, as with 2.", False),
        ("n = 1\nreturn True\n", "I expect True.", False),
        ("\n", "-n = 1", True),
        ("n = 1\ndef spare_room(items, size=4):\n    x = 1\n", "Add `def spare_room(items, size=4)`.", False),
        ("n = 1\nrest = divmod(items, size)\nx = 1\n", "Try `rest = divmod(items, size)`.", True),
        ("".join(f"rest{n} = divmod(items, size)\n" for n in range(30)), "`rest3 = divmod(items, size)`", False),
    ],
)
def test_an_issue_quotes_a_fix_however_short_but_not_by_chance(fixed, issue, is_quoted):
    assert quotes_fix(issue, *make({"a.py": "n = 1\n"}, {"a.py": fixed}, {}), BUILT_IN) == is_quoted


@pytest.mark.parametrize("name", ["pom.xml", "build.gradle.kts"])
def test_a_build_file_keeps_its_dependencies_and_names_no_hidden_test(name):
    old = "<project>\n<dependencies>\n</dependencies>\n<build>\n</build>\n</project>\n"
    with_dependency = old.replace("<dependencies>\n", "<dependencies>\n<dependency>new</dependency>\n")
    new = with_dependency.replace(
        "<build>\n", "<build>\n<includes>\n<include>**/LastBoxTest.java</include>\n</includes>\n"
    )
    task, parent = make({name: old}, {}, {name: new, "tests/LastBoxTest.java": ""})
    shown = workspace.files(Registry(loader.from_keywords({})).runner("maven"), task, parent, BUILT_IN)
    assert (shown[name].data.decode(), shown["tests/LastBoxTest.java"]) == (with_dependency, None)


ISSUE = Issue("a person", "The last box is missing", "Nine items in boxes of four take three boxes.")
WITH_HELPER = PACK.replace("items // size", "_up(items, size)") + "\n\ndef _up(a, b):\n    return -(-a // b)\n"
NEEDS_HELPER = "from pack import _up\n\n\ndef test_up():\n    assert _up(1, 2) == 1\n"
REST = check("pack", "test_rest", "boxes(9, 4) == 3")


@pytest.fixture
def task_of(repo, mined):
    def run(files, before=()):
        repo.commit("Start", {"pack.py": PACK, "conftest.py": "", "README": uuid.uuid4().hex, **dict(before)})
        repo.commit("Fix", files)
        return dataclasses.replace(mined().tasks[0], issue=ISSUE)

    return run


@pytest.fixture
def attempt(server, options):
    server.scripts["m"] = ["sed -i 's|items // size|(items + size - 1) // size|' pack.py"]
    return lambda task, prompt="issue": run_task(
        task, "openai/m", api_base=server.url, prompt=prompt, no_confirm=True, **options
    )


@pytest.mark.parametrize("is_stored_without_structure", [False, True])
def test_a_test_of_a_private_helper_counts_only_if_it_is_shown(task_of, attempt, server, is_stored_without_structure):
    task = task_of({"pack.py": WITH_HELPER, "tests/test_rest.py": REST, "tests/test_up.py": NEEDS_HELPER})
    assert (task.structure.private_names, task.structure.tests) == (["_up"], ["tests/test_up.py::test_up"])
    assert attempt(dataclasses.replace(task, structure=None) if is_stored_without_structure else task).verdict == "pass"
    problem = server.told("m", "user")[0]
    assert "_up" not in problem
    assert "tests that assert the old behaviour may fail" in problem
    assert attempt(task, "tests").verdict == "fail"
    assert attempt(dataclasses.replace(task, issue=Issue("", "Add `_up(a, b)`", "It rounds up."))).verdict == "fail"


def test_a_task_with_no_test_left_is_refused(task_of, attempt):
    task = task_of({"pack.py": WITH_HELPER, "tests/test_up.py": NEEDS_HELPER + REST})
    with pytest.raises(ArenaError, match="needs a private name"):
        attempt(task)


def test_hidden_settings_that_name_the_humans_new_folder_leave_the_task_out(task_of, attempt):
    moved = {"pack.py": None, "core/pack.py": PACK.replace("items // size", "-(-items // size)")}
    task = task_of(moved | {"pytest.ini": "[pytest]\npythonpath = core\n", "tests/test_rest.py": REST})
    with pytest.raises(ArenaError, match="fit only the human's layout"):
        attempt(task)


def test_a_run_says_which_tasks_it_leaves_out(repo, mined, server, options, tmp_path):
    repo.commit("Start", {"pack.py": PACK, "conftest.py": "", "README": uuid.uuid4().hex})
    commits = {
        "Private": repo.commit("Fix", {"pack.py": WITH_HELPER, "tests/test_up.py": NEEDS_HELPER}),
        "Say `N = 2`": repo.commit("Fix", {"a.py": "N = 2\n", "tests/test_a.py": check("a", "test_a", "N > 1")}),
        "Plain": repo.commit("Fix", {"b.py": "M = 3\n", "tests/test_b.py": check("b", "test_b", "M > 1")}),
    }
    for title, commit in commits.items():
        (tmp_path / f"{commit[:8]}.md").write_text(f"{title}\n\nIt is wrong.")
    mined(issues=tmp_path, out=tmp_path / "tasks.json")
    content = json.loads((tmp_path / "tasks.json").read_text())
    for task in content["tasks"]:  # As an earlier release stored them.
        del task["structure"]
        task["labels"] = []
    (tmp_path / "tasks.json").write_text(json.dumps(content))
    runs = Runs(tmp_path, tmp_path / "tasks.json", server, options)
    text = runs(["builtin/gold"], prompt="issue").text
    assert all(reason in text for reason in ("Left out, as the issue quotes the fix", "needs a private name"))
    assert [line["task_id"][-8:] for line in runs.lines()] == [commits["Plain"][:8]]
    runs(["builtin/gold"], "--commitarena-quoted-fixes", prompt="issue")
    assert len(runs.lines()) == 2
