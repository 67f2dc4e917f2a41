"""Credentials that a team has since removed from its repository."""

import dataclasses
import shutil
import zlib

import pytest

from pytest_commitarena.cli.verification import TaskEnvFactory, verify_task
from pytest_commitarena.settings import loader
from pytest_commitarena.tasks import comparison, credentials, diffs, snapshots
from pytest_commitarena.tasks import file as tasks_file
from pytest_commitarena.tasks.model import Task, TestPaths, to_edits
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.tasks.repository import Repository
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import File
from tests.mining.test_data_files import CASES, FIX, PAIR
from tests.support.driving import commitarena, flags
from tests.support.repos import check
from tests.support.server import KEY as API_KEY

SECRET = "made-up-Zx81mQ4"
KEY = f"-----BEGIN RSA {'PRIVATE'} KEY-----\n{SECRET}\n"
SETTINGS = "lib/settings.py"
READS_DOTENV = "VALUES = dict(line.split('=') for line in open('.env').read().split())\n"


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


def exported(task, folder, kind="harbor"):
    """Return all that an export of `task` holds."""
    tasks_file.write(folder / "tasks.json", tasks_file.TasksFile([task]))
    done = commitarena("export", kind, "tasks.json", f"--out={kind}", cwd=folder)
    assert done.status == 0, done.output
    return b"".join(path.read_bytes() for path in (folder / kind).rglob("*") if path.is_file())


def shown(task):
    task, parent = snapshots.checked(task), snapshots.read(task)
    return credentials.with_stand_ins(task, parent)


@pytest.mark.parametrize(
    ("path", "text", "later"),
    [
        (".env", f"STRIPE={SECRET}\n# old: {SECRET}\n", None),
        (".env", f"API_TOKEN={SECRET}\n", "API_TOKEN=\n"),
        ("deploy/live.env", f'export A="one\n{SECRET}=\n"\n', None),
        ("tests/.env.local", f"A={SECRET}", None),
        ("tests/credentials.json", f'{{"a": "{SECRET}"}}', None),
        ("deploy/id_rsa", KEY, None),
        ("deploy/site.key", SECRET, "another"),
        ("deploy/site.pem", KEY, None),
        ("config/database.yml", f"live:\n  password: {SECRET}\n", None),
        ("lib/local_settings.py", f"URL = 'postgres://shop:{SECRET}@localhost/shop'\n", None),
    ],
)
def test_removed_credentials_are_not_in_the_tree(repo, path, text, later):
    tree = shown(stored(repo, {path: text}, later={path: later}))
    assert [path for path, file in tree.items() if SECRET.encode() in file.data] == []
    assert "lib/m.py" in tree


@pytest.mark.parametrize(
    ("path", "text", "later"),
    [
        (".env", f"API_TOKEN={SECRET}\n", {}),
        (".env", f"# Ours.\nAPI_TOKEN={SECRET}\nHOST=old\n", {".env": ("old", "new")}),
        (".env.example", "API_TOKEN=yours\n", {".env.example": None}),
        ("tests/site.key", KEY, {"tests/site.key": "another"}),
        ("tests/site.key", KEY, {"tests/site.key": None, "tests/certs/site.key": KEY}),
        ("compose.yml", "image: postgres\nPOSTGRES_PASSWORD: postgres\n", {"compose.yml": None}),
        ("lib/secrets.py", "password = base64.b64decode(given)\n", {"lib/secrets.py": None}),
    ],
)
def test_what_the_team_still_has_or_is_no_secret_stays(repo, path, text, later):
    assert shown(stored(repo, {path: text}, later=later))[path] == File(text.encode())


def test_a_dotenv_file_keeps_its_names_and_public_values(repo):
    later = {".env": None, ".env.example": "DATABASE=shop.sqlite\n"}
    task = stored(repo, {".env": f"DEBUG=true\nDATABASE=shop.sqlite\nMAIL={SECRET}\n"}, later=later)
    assert shown(task)[".env"].data == b"DEBUG=true\nDATABASE=shop.sqlite\nMAIL=removed\n"


def test_without_the_repository_no_file_of_credentials_is_trusted(repo):
    task = stored(repo, {".env": f"API_TOKEN={SECRET}\n", "site.key": SECRET, "a.yml": "a: 1\n"})
    snapshots.read(task)
    shutil.rmtree(repo.path)
    assert [path for path, file in shown(task).items() if SECRET.encode() in file.data] == []


@pytest.mark.parametrize("kind", ["harbor", "swebench"])
def test_an_export_of_a_stored_task_has_none(repo, tmp_path, kind):
    start = {".env": f"API_TOKEN={SECRET}\n", "site.key": SECRET}
    change = {".env": f"API_TOKEN={SECRET}\nB=1\n", "tests/.env": f"API_TOKEN={SECRET}\n"}
    task = stored(repo, start, change, dict.fromkeys([*start, *change]))
    recipe = Recipe(python="current", test_env={"API_TOKEN": SECRET})
    assert SECRET.encode() not in exported(dataclasses.replace(task, environment=Environment(recipe)), tmp_path, kind)


def test_an_export_with_our_own_grader_has_none(repo, tmp_path):
    task = stored(repo, {"site.key": SECRET}, {".env": f"A={SECRET}"}, {"site.key": None, ".env": None})
    assert SECRET.encode() not in exported(dataclasses.replace(task, runner="junit"), tmp_path)
    [packed] = [path for path in tmp_path.glob("harbor/old/environment/*") if path.name.startswith("tree")]
    assert SECRET.encode() not in zlib.decompress(packed.read_bytes())


def test_a_stored_task_whose_tests_load_the_file_still_verifies(repo, options):
    start = {".env": f"API_TOKEN={SECRET}\n", SETTINGS: READS_DOTENV, "lib/__init__.py": "from lib import settings\n"}
    task = stored(repo, start, later={".env": None})
    task_envs = TaskEnvFactory(loader.from_keywords(options | {"no_confirm": True}))
    assert verify_task(task_envs, task).startswith("gold passes")
    assert task_envs.open(task).tree[".env"].data == b"API_TOKEN=removed\n"


def test_a_mined_task_sends_none_and_keeps_its_tree(repo, mined, attempt, server):
    repo.commit("Start", CASES | {".env": f"API_TOKEN={SECRET}\n"})
    repo.commit("Fix", FIX | PAIR | {".env": f"API_TOKEN={SECRET}\nB=1\n"})
    tree = repo.git("rev-parse", "HEAD~^{tree}")
    repo.git("checkout", "-qb", "clean")
    repo.commit("Remove it", {".env": None})
    repo.git("checkout", "-q", "main")
    [task] = mined(rev="clean").tasks
    assert (task.tree, SECRET in str(vars(task))) == (tree, False)
    assert comparison.fingerprint(snapshots.checked(task)) == comparison.fingerprint(task)
    look = "cat .env; git show HEAD:.env; sed -i 's/return n/return abs(n)/' lib/m.py"
    assert attempt(look, task=task).passed
    assert "API_TOKEN=removed" in server.told("m")[0]
    assert SECRET not in str(server.requests)


def test_a_run_of_a_stored_task_shows_none_and_resumes(repo, tmp_path, server, options):
    start, change = {".env": f"API_TOKEN={SECRET}\n"}, {".env": f"API_TOKEN={SECRET}\nB=1\n"}
    task = stored(repo, start, change, {".env": None})
    tasks_file.write(tmp_path / "tasks.json", tasks_file.TasksFile([task]))
    server.scripts["m"] = ["cat .env; git show HEAD:.env; sed -i 's/return n/return abs(n)/' lib/m.py"]
    command = ["run", "--tasks=tasks.json", "--models=openai/m", "--price=openai/m=1,1", "--out=run", "--no-confirm"]
    env = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": API_KEY}
    for _ in range(2):
        done = commitarena(*command, *flags(options), cwd=tmp_path, env=env)
        assert (done.status, len(server.requests)) == (0, 2), done.output
    assert SECRET not in str(server.requests)
    assert SECRET not in (tmp_path / "run/report.html").read_text()
