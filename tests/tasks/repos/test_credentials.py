"""Credentials that a team has since removed from its repository."""

import dataclasses
import json
import shutil
import zlib

import pytest

from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.tasks import comparison
from pytest_commitarena.tasks.formats import tasks_file
from pytest_commitarena.tasks.model import TestPaths, to_changes
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.tasks.repos import credentials, repository, snapshots
from pytest_commitarena.tasks.repos.repository import Repository
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import File
from tests.support.driving import Runs, commitarena
from tests.support.reports import unpacked
from tests.support.results import make_task
from tests.tasks.samples import CASES, FIX, PAIR, stored, tree

SECRET = "made-up-Zx81mQ4"
KEY = f"-----BEGIN RSA {'PRIVATE'} KEY-----\n{SECRET}\n"
LOADS = "def test_it(): open('tests/certs/server.key'), open('tests/fixtures/secret.yaml'), 'hunter2-Ab1'\n"
READS_DOTENV = "VALUES = dict(line.split('=') for line in open('.env').read().split())\n"


def shown(start, later):
    """Return what a model sees of the files `start`, if the team has since made the changes `later`."""
    parent, task = tree(CASES | start), dataclasses.replace(make_task(1), split=TestPaths(["tests"]))
    return credentials.with_stand_ins(credentials.without_removed(task, parent, tree(later, parent), BUILT_IN), parent)


def holders(files, secret=SECRET):
    return [path for path, file in files.items() if secret.encode() in file.data]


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
def test_removed_credentials_are_not_in_the_tree(path, text, later):
    files = shown({path: text}, {path: later})
    assert (holders(files), "lib/m.py" in files) == ([], True)


@pytest.mark.parametrize(
    ("path", "text", "secret"),
    [
        ("tests/service-account.json", json.dumps({"private_key": KEY}), SECRET),
        ("tests/unused.key", KEY, SECRET),
        ("deploy/prod.env.bak", f"STRIPE={SECRET}\n", SECRET),
        ("env.production", f"API_TOKEN={SECRET}\n", SECRET),
        ("terraform.tfstate", json.dumps({"password": SECRET}), SECRET),
        ("notes/deploy.txt", f"token: {SECRET}\n", SECRET),
        ("config/database.yml", "password: CorrectHorseBattery\n", "CorrectHorseBattery"),
        (".env", "MAIL=CorrectHorseBattery\n", "CorrectHorseBattery"),
        (".env", "DB_PW=sunshine\n# DB_PASS=sunshine\n", "sunshine"),
        (".netrc", "machine a login b password sunshine\n", "sunshine"),
    ],
)
def test_a_removed_secret_is_found_under_any_name(path, text, secret):
    assert holders(shown({path: text}, {path: None}), secret) == []


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("tests/fixtures/secret.yaml", "kind: Secret\npassword: cGFzc3dvcmQx\n"),
        ("tests/certs/server.key", KEY),
        ("tests/fixtures/basic.env", "# Plain.\nGREETING=hello world\nPASSWORD=hunter2-Ab1\n"),
        ("tests/fixtures/urls.txt", f"https://me:{SECRET}@localhost\n"),
        ("lib/templates/secret.yaml", "apiVersion: v1\nname: {{ name | sha256sum }}\npassword: {{ .Values.pw }}\n"),
        ("bin/rotate-secrets", "#!/bin/sh\npassword=$1\nsha256sum x\n"),
        ("lib/credentials.py", f"HEAD = '{KEY.splitlines()[0]}'\n"),
        (".env", "DATABASE_URL=sqlite:///db.sqlite3\nTIME_ZONE=Europe/Berlin\n"),
    ],
)
def test_a_harmless_file_stays_though_it_was_removed(path, text):
    start = {path: text, "tests/test_it.py": LOADS}
    assert shown(start, dict.fromkeys(start)).get(path) == File(text.encode())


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
def test_what_the_team_still_has_or_is_no_secret_stays(path, text, later):
    assert shown({path: text}, later)[path] == File(text.encode())


def test_a_dotenv_file_keeps_its_names_and_public_values():
    later = {".env": None, ".env.example": "DATABASE=shop.sqlite\n"}
    files = shown({".env": f"DEBUG=true\nDATABASE=shop.sqlite\nMAIL={SECRET}\n"}, later)
    assert files[".env"].data == b"DEBUG=true\nDATABASE=shop.sqlite\nMAIL=removed\n"


def test_a_cleaner_opens_a_repository_once_and_sees_each_new_removal(repo, monkeypatch):
    task, opened = stored(repo, {".env": f"API_TOKEN={SECRET}\n"}), []
    monkeypatch.setattr(repository, "Repository", lambda source: opened.append(source) or Repository(source))
    cleaner = credentials.TaskCleaner(BUILT_IN)
    assert cleaner.clean(task).stand_ins == []
    repo.commit("Remove it", {".env": None})
    assert to_changes(cleaner.clean(task).stand_ins) == {".env": File(b"API_TOKEN=removed\n")}
    assert (opened, SECRET in cleaner.removed) == ([task.repo], True)


def test_without_the_repository_no_file_of_credentials_is_trusted(repo):
    task = stored(repo, {".env": f"API_TOKEN={SECRET}\n", "site.key": SECRET, "a.yml": "a: 1\n"})
    parent = snapshots.read(task)
    shutil.rmtree(repo.path)
    assert holders(credentials.with_stand_ins(credentials.TaskCleaner(BUILT_IN).clean(task), parent)) == []


@pytest.mark.parametrize("kind", ["harbor", "swebench"])
def test_an_export_of_a_stored_task_has_none(repo, tmp_path, kind):
    start = {".env": f"API_TOKEN={SECRET}\n", "site.key": SECRET}
    change = {".env": f"API_TOKEN={SECRET}\nB=1\n", "tests/.env": f"API_TOKEN={SECRET}\n"}
    task = stored(repo, start, change, dict.fromkeys([*start, *change]))
    task = dataclasses.replace(task, environment=Environment(Recipe(python="current", test_env={"API_TOKEN": SECRET})))
    tasks_file.write(tmp_path / "tasks.json", tasks_file.TasksFile([task]))
    done = commitarena("export", kind, "tasks.json", "--out=out", cwd=tmp_path)
    assert done.status == 0, done.output
    files = {path: File(path.read_bytes()) for path in tmp_path.glob("out/**/*") if path.is_file()}
    [packed] = [file for path, file in files.items() if path.name.startswith("tree")]
    assert holders(files) == holders(trees.unpack(zlib.decompress(packed.data))) == []


def test_a_mined_task_that_loads_the_file_sends_none_and_keeps_its_tree(repo, mined, attempt, server):
    repo.commit("Start", CASES | {".env": f"API_TOKEN={SECRET}\n", "lib/__init__.py": READS_DOTENV})
    repo.commit("Fix", FIX | PAIR | {".env": f"API_TOKEN={SECRET}\nB=1\n"})
    tree_hash = repo.git("rev-parse", "HEAD~^{tree}")
    repo.git("checkout", "-qb", "clean")
    repo.commit("Remove it", {".env": None})
    repo.git("checkout", "-q", "main")
    [task] = mined(rev="clean").tasks
    assert (task.tree, SECRET in str(vars(task))) == (tree_hash, False)
    assert comparison.fingerprint(credentials.TaskCleaner(BUILT_IN).clean(task)) == comparison.fingerprint(task)
    look = "cat .env; git show HEAD:.env; sed -i 's/return n/return abs(n)/' lib/m.py"
    assert attempt(look, task=task).passed
    assert "API_TOKEN=removed" in server.told("m")[0]
    assert SECRET not in str(server.requests)


def test_after_a_removal_a_run_resumes_and_no_model_page_or_trajectory_shows_it(repo, tmp_path, server, options):
    start = {".env": f"API_TOKEN={SECRET}\n", "config/prod.yaml": "password: Zx81mQ4a\nport: 1\n"}
    change = {"config/prod.yaml": "password: Zx81mQ4a\nport: 2\n"}
    task = stored(repo, start | {"lib/__init__.py": READS_DOTENV}, change)
    tasks_file.write(tmp_path / "tasks.json", tasks_file.TasksFile([task]))
    look = "cat .env config/prod.yaml; git show HEAD:.env; cut -d= -f2 .env; echo a=1 >> .env"
    server.scripts |= {"early": [look], "late": [f"{look}; sed -i 's/return n/return abs(n)/' lib/m.py"]}
    runs = Runs(tmp_path, tmp_path / "tasks.json", server, options)
    runs(["early"])
    assert SECRET in str(server.requests)
    server.requests.clear()

    repo.commit("Remove them", dict.fromkeys(start))
    runs(["early", "late"])
    assert (runs.verdicts()["late"], server.requests_to("early"), SECRET in str(server.requests)) == ("pass", [], False)
    assert commitarena("export", "atif", "run", "--out=atif", cwd=tmp_path).status == 0
    for path in (tmp_path / "run/report.html", *(tmp_path / "atif").iterdir()):
        text = unpacked(path.read_text())
        assert ("port: 1" in text, SECRET in text, "Zx81mQ4a" in text) == (True, False, False)
