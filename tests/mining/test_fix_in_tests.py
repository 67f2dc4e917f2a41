"""A commit that describes its fix, or refreshes a copy of it, in a file that might be taken for the tests'."""

import dataclasses

import pytest

from pytest_commitarena.cli.verification import TaskEnvFactory, verify_task
from pytest_commitarena.errors import BrokenTask
from pytest_commitarena.mining import outcomes
from pytest_commitarena.mining.outcomes import Rejected
from pytest_commitarena.settings import loader
from pytest_commitarena.tasks import diffs, snapshots
from pytest_commitarena.tasks import file as tasks_file
from pytest_commitarena.tasks.model import to_changes, to_edits
from pytest_commitarena.util.trees import File
from tests.mining.test_data_files import CASES, FIX, JS, PAIR, PY, examine
from tests.support import sample
from tests.support.driving import commitarena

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
def test_a_readme_that_no_test_runs_stays_in_the_fix(repo, files):
    change = {"README.md": f"{ACCOUNT}\n>>> f(-1)\n", "tests/test_b.py": ""}
    found = examine(repo, files | {"README.md": ""}, FIX | change)
    assert (list(found.tests), found.split.is_test("README.md")) == (["tests/test_b.py"], False)


def test_notes_on_the_tests_are_left_out_and_a_sample_readme_is_not(repo):
    found = examine(repo, {}, FIX | {PY: "", "tests/README.md": ACCOUNT, "tests/sample/README.md": "A sample."})
    assert (list(found.tests), list(found.fix)) == (["tests/sample/README.md", PY], ["lib/m.py"])


def test_documentation_that_the_suite_never_collects_is_not_shown(repo, mined):
    repo.commit("Start", CASES | {"pytest.ini": "[pytest]\naddopts = --doctest-glob=*.rst\ntestpaths = tests\n"})
    repo.commit("Fix", FIX | PAIR | {"use.rst": f"{ACCOUNT}\n\n>>> 1\n1\n"})
    [task] = mined().tasks
    assert ACCOUNT not in task.prompt
    assert [edit.path for edit in task.fix] == ["lib/m.py", "use.rst"]


def with_tests(task, files):
    """Return `task` as it would be stored if `files` had been taken for test data."""
    parent, old = snapshots.read(task), to_changes(task.tests)
    new = old | {path: File(data) for path, data in files.items()}
    prompt = task.prompt.replace(diffs.display(parent, old, 12_000), diffs.display(parent, new, 12_000))
    split = dataclasses.replace(task.split, data=list(files))
    return dataclasses.replace(task, tests=to_edits(new), prompt=prompt, split=split)


def test_a_stored_task_stops_showing_its_readme(attempt, task, server, tmp_path):
    stored = with_tests(task, {"README.md": ACCOUNT.encode()})
    assert ACCOUNT in stored.prompt
    assert attempt("cat README.md", sample.FIX, task=stored).passed
    assert ACCOUNT not in str(server.requests)
    assert task.prompt.strip() in server.told("m", "user")[0]

    tasks_file.write(tmp_path / "tasks.json", tasks_file.TasksFile([stored]))
    assert commitarena("export", "harbor", "tasks.json", "--out=out", cwd=tmp_path).status == 0
    holders = [path.name for path in tmp_path.glob("out/**/*.*") if ACCOUNT.encode() in path.read_bytes()]
    assert holders == ["fix.diff"]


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
def test_a_commit_that_refreshes_a_copy_of_the_source_is_no_task(repo, path, copy, edit):
    with pytest.raises(Rejected) as caught:
        examine(repo, {"src/pack.js": SOURCE, path: copy}, {"src/pack.js": edit, path: edit, JS: "test()"})
    assert (caught.value.reason, caught.value.detail) == (outcomes.LEAK, path)


@pytest.mark.parametrize(
    ("start", "change"),
    [
        ({}, {JS: f"// It is now:\nconst line = `{BUG.replace(*ROUND_UP)}`"}),
        ({JS: "", "test/trace.txt": f"at boxes\n{BUG}"}, {JS: "test()", "test/trace.txt": ROUND_UP}),
        ({"test/old/pack.js": SOURCE}, {JS: "test()", "test/old/pack.js": ("Counts", "Counted")}),
        ({}, {"src/a.js": "export const A = /^[a-z]+$/;", JS: "export const A = /^[a-z]+$/;\ntest()"}),
    ],
)
def test_tests_may_quote_a_line_of_the_fix(repo, start, change):
    assert JS in examine(repo, {"src/pack.js": SOURCE} | start, {"src/pack.js": ROUND_UP} | change).tests


@pytest.mark.parametrize("harness", ["agent", "diff"])
def test_a_stored_copy_is_found_before_a_model_is_called(attempt, task, server, options, harness):
    stored = with_tests(task, {"e2e/page.py": to_changes(task.fix)["gauge/limits.py"].data})
    result = attempt(sample.FIX, task=stored, harness=harness)
    assert (result.verdict, server.requests) == ("error", [])
    with pytest.raises(BrokenTask, match=r"e2e/page\.py"):
        verify_task(TaskEnvFactory(loader.from_keywords(options)), stored)


def test_a_task_with_a_copy_is_not_exported(task, tmp_path):
    leaky = with_tests(task, {"e2e/page.py": to_changes(task.fix)["gauge/limits.py"].data})
    tasks = [task, dataclasses.replace(leaky, id="leaky", commit=None)]
    tasks_file.write(tmp_path / "tasks.json", tasks_file.TasksFile(tasks))
    done = commitarena("export", "harbor", "tasks.json", "--out=out", cwd=tmp_path)
    assert "e2e/page.py" in done.text
    assert [path.name for path in (tmp_path / "out").iterdir()] == [task.id]
