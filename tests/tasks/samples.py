"""Small projects and their fixes, in git or in memory."""

from pytest_commitarena.mining.candidates.commits import CommitReader
from pytest_commitarena.mining.candidates.history import History
from pytest_commitarena.registry import Registry
from pytest_commitarena.settings import loader
from pytest_commitarena.tasks import diffs
from pytest_commitarena.tasks.model import Task, TestPaths, to_edits
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.tasks.repos.repository import Repository
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import File
from tests.support.repos import check

START = {
    "lib/__init__.py": "",
    "lib/m.py": "def f(n):\n    return n\n",
    "go.mod": "module a",
    "package.json": '{"devDependencies": {"jest": "29"}}',
}
FIX = {"lib/m.py": ("return n", "return abs(n)")}
PY, GO, JS = "tests/test_a.py", "pkg/a_test.go", "test/a.test.js"
CASES = {
    "lib/__init__.py": "",
    "lib/m.py": START["lib/m.py"],
    "cases/one.in": "1",
    "cases/one.out": "1",
    PY: """
        from pathlib import Path
        import pytest
        from lib.m import f

        @pytest.mark.parametrize("case", sorted(Path("cases").glob("*.in")), ids=str)
        def test_case(case):
            assert str(f(int(case.read_text()))) == case.with_suffix(".out").read_text()
    """,
}
PAIR = {"cases/minus.in": "-1", "cases/minus.out": "1"}


def tree(files, base=()):
    """Return a tree in memory: `base`, changed by `files` as `Repo.commit` takes them."""
    found = dict(base)
    for path, text in files.items():
        if text is None:
            found.pop(path, None)
        elif isinstance(text, tuple):
            found[path] = File(found[path].data.replace(text[0].encode(), text[1].encode()))
        else:
            found[path] = File(text.encode())
    return found


def examine(repo, start, change, **keywords):
    """Return the candidate that mining makes of a commit, or the outcome that rejects it."""
    repo.commit("Start", START | start)
    commit = repo.commit("Fix", change)
    settings = loader.from_keywords(keywords)
    history, registry = History(Repository(str(repo.path)), settings), Registry(settings)
    return CommitReader(history, registry.runners_for_mining(), registry.conventions).examine(commit)


def stored(repo, start, change=(), later=()):
    """Return a task as it was stored before mining looked for credentials."""
    parent = repo.commit("Start", CASES | start)
    commit = repo.commit("Fix", FIX | {"tests/test_b.py": check("lib.m", "test_b", "f(-1) == 1")} | dict(change))
    repo.commit("Later", later)
    repository, tree = Repository(str(repo.path)), repo.git("rev-parse", f"{parent}^{{tree}}")
    before = repository.read(tree)
    changes = trees.compare(before, repository.read(commit))
    tests = {path: file for path, file in changes.items() if path.startswith("tests/")}
    fix = {path: file for path, file in changes.items() if path not in tests}
    return Task(
        id="old",
        kind="commit",
        runner="pytest",
        prompt=f"```diff\n{diffs.display(before, tests, 9000)}```\n",
        repo=str(repo.path),
        commit=commit,
        parent=parent,
        tree=tree,
        fail_to_pass=["tests/test_b.py::test_b"],
        tests=to_edits(tests),
        fix=to_edits(fix),
        fix_diff=diffs.display(before, fix, 9000),
        split=TestPaths(["tests"], data=[]),
        environment=Environment(Recipe(python="current")),
    )
