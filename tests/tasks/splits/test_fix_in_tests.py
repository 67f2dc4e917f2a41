"""A commit that describes its fix, or refreshes a copy of it, in a file that might be taken for the tests'."""

import dataclasses

import pytest

from pytest_commitarena.cli.verify import TaskEnvFactory, verify_task
from pytest_commitarena.errors import BrokenTask
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.mining.rejections import Reason
from pytest_commitarena.settings import loader
from pytest_commitarena.tasks import diffs
from pytest_commitarena.tasks.formats import tasks_file
from pytest_commitarena.tasks.model import TestPaths, to_changes, to_edits
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.tasks.repos import snapshots
from pytest_commitarena.tasks.splits import copies, data_files
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import File
from tests.support import sample
from tests.support.driving import commitarena, flags
from tests.tasks.samples import FIX, JS, PY, START, examine, stored, tree

ACCOUNT = "We now take the absolute value."
SOURCE = "// Counts boxes.\nexport function boxes(items, size) {\n  return Math.floor(items / size);\n}\n"
SOURCE += "export function spare(items, size) {\n  return (size - (items % size)) % size;\n}\n"
BUG = "  return Math.floor(items / size);\n"
ROUND_UP = ("floor", "ceil")


@pytest.mark.parametrize(
    "files",
    [
        {"tests/examples/project.toml": 'readme = "README.md"'},
        {PY: "assert project.readme == Path('README.md').read_text()"},
        {"pyproject.toml": 'readme = "README.md"\naddopts = "--doctest-modules"'},
    ],
)
def test_a_readme_that_no_test_runs_stays_in_the_fix(files):
    fixed = tree(START | files | {"README.md": f"{ACCOUNT}\n>>> f(-1)\n"})
    assert data_files.Finder(fixed, TestPaths(["tests"]), Recipe(), "", BUILT_IN).find(["README.md"]) == {}


def test_notes_on_the_tests_are_left_out_and_a_sample_readme_is_not(repo):
    found = examine(repo, {}, FIX | {PY: "", "tests/README.md": ACCOUNT, "tests/sample/README.md": "A sample."})
    assert (list(found.tests), list(found.fix)) == (["tests/sample/README.md", PY], ["lib/m.py"])


def with_tests(task, files):
    """Return `task` as it would be stored if `files` had been taken for test data."""
    parent, old = snapshots.read(task), to_changes(task.tests)
    new = old | {path: File(data) for path, data in files.items()}
    prompt = task.prompt.replace(diffs.display(parent, old, 12_000), diffs.display(parent, new, 12_000))
    split = dataclasses.replace(task.split, data=list(files))
    return dataclasses.replace(task, tests=to_edits(new), prompt=prompt, split=split)


def test_a_stored_task_stops_showing_its_readme(attempt, task, server):
    leaky = with_tests(task, {"README.md": ACCOUNT.encode()})
    assert ACCOUNT in leaky.prompt
    assert attempt("cat README.md", sample.FIX, task=leaky).passed
    assert ACCOUNT not in str(server.requests)
    assert task.prompt.strip() in server.told("m", "user")[0]


@pytest.mark.parametrize(
    ("path", "copy"),
    [
        ("e2e/page/pack.js", SOURCE),
        ("test/vendor/lib.js", f"var other = 1;\n{SOURCE}other += 1;\n"),
        ("e2e/bundle.min.js", "".join(SOURCE.splitlines()[1:]).replace("  ", "").replace(", ", ",")),
        ("e2e/index.html", f"<script>\n{SOURCE}</script>\n"),
    ],
)
@pytest.mark.parametrize("edit", [ROUND_UP, ("Math.floor(items / size)", "items / size")])
def test_a_refreshed_copy_of_the_source_is_found(path, copy, edit):
    assert copies_in({path: copy}, {"src/pack.js": edit, path: edit}) == [path]


def copies_in(start, change):
    parent = tree({"src/pack.js": SOURCE} | start)
    changes = trees.compare(parent, tree(change, parent))
    fix = {path: changes.pop(path) for path in change if path.startswith("src/")}
    return copies.find(parent, changes, fix, BUILT_IN)


def test_a_commit_that_refreshes_a_copy_is_no_task(repo):
    paths = ["src/pack.js", "e2e/pack.js"]
    found = examine(repo, dict.fromkeys(paths, SOURCE), dict.fromkeys(paths, ROUND_UP) | {JS: "test()"})
    assert (found.reason, found.detail) == (Reason.LEAK, "e2e/pack.js")


@pytest.mark.parametrize(
    ("start", "change"),
    [
        ({}, {JS: f"// It is now:\nconst line = `{BUG.replace(*ROUND_UP)}`"}),
        ({JS: "", "test/trace.txt": f"at boxes\n{BUG}"}, {JS: "test()", "test/trace.txt": ROUND_UP}),
        ({"test/old/pack.js": SOURCE}, {JS: "test()", "test/old/pack.js": ("Counts", "Counted")}),
        ({}, {"src/a.js": "export const A = /^[a-z]+$/;", JS: "export const A = /^[a-z]+$/;\ntest()"}),
    ],
)
def test_tests_may_quote_a_line_of_the_fix(start, change):
    assert copies_in(start, {"src/pack.js": ROUND_UP} | change) == []


def with_a_copy(task):
    leaky = with_tests(task, {"e2e/page.py": to_changes(task.fix)["gauge/limits.py"].data})
    return dataclasses.replace(leaky, id="leaky", commit=None)


def test_a_stored_copy_is_found_before_a_model_is_called(attempt, task, server, options):
    assert (attempt(sample.FIX, task=with_a_copy(task)).verdict, server.requests) == ("error", [])
    with pytest.raises(BrokenTask, match=r"e2e/page\.py"):
        verify_task(TaskEnvFactory(loader.from_keywords(options)), with_a_copy(task))


def test_an_export_has_no_task_with_a_copy_and_shows_no_readme(task, tmp_path):
    tasks = [with_tests(task, {"README.md": ACCOUNT.encode()}), with_a_copy(task)]
    tasks_file.write(tmp_path / "tasks.json", tasks_file.TasksFile(tasks))
    done = commitarena("export", "harbor", "tasks.json", "--out=out", cwd=tmp_path)
    assert "e2e/page.py" in done.text
    assert [path.name for path in (tmp_path / "out").iterdir()] == [task.id]
    holders = [path.name for path in tmp_path.glob("out/**/*.*") if ACCOUNT.encode() in path.read_bytes()]
    assert sorted(holders) == ["fix.diff", "task.json"]


def test_a_readme_stays_with_the_tests_only_if_one_needs_it(repo, tmp_path, options):
    old, readme = stored(repo, {"README.md": "Old.\n"}), tree({"README.md": "Old.\n--loud\n"})
    tasks = []
    for name, claim in {"needs": "'--loud' in open('README.md').read()", "names": "'README.md'"}.items():
        tests = to_edits(readme | tree({"tests/test_docs.py": f"def test_flag():\n    assert {claim}\n"}))
        prompt = diffs.display(snapshots.read(old), readme, 9000)
        passing = ["tests/test_docs.py::test_flag"]
        tasks.append(dataclasses.replace(old, id=name, prompt=prompt, tests=old.tests + tests, pass_to_pass=passing))
    tasks_file.write(tmp_path / "tasks.json", tasks_file.TasksFile(tasks))
    assert commitarena("export", "harbor", "tasks.json", *flags(options), cwd=tmp_path).status == 0
    for task in tasks:
        task_env = TaskEnvFactory(loader.from_keywords(options)).open(task)
        exported = (tmp_path / "export/harbor" / task.id / "instruction.md").read_text()
        is_with_tests = {"--loud" in task_env.task.prompt, "--loud" in exported, "README.md" not in task_env.fix}
        assert is_with_tests == {task.id == "needs"}
