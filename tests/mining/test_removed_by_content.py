"""Which removed files hold credentials, and what else of a stored task a model, a page or an export may show."""

import dataclasses
import json

import pytest

from pytest_commitarena.cli.verification import TaskEnvFactory
from pytest_commitarena.settings import loader
from pytest_commitarena.tasks import diffs, snapshots
from pytest_commitarena.tasks import file as tasks_file
from pytest_commitarena.tasks.model import to_edits
from pytest_commitarena.util.trees import File
from tests.mining.test_removed_credentials import KEY, SECRET, shown, stored
from tests.support.driving import commitarena, flags
from tests.support.server import KEY as API_KEY

LOADS = "def test_it(): open('tests/certs/server.key'), open('tests/fixtures/secret.yaml'), 'hunter2-Ab1'\n"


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
def test_a_harmless_file_stays_though_it_was_removed(repo, path, text):
    start = {path: text, "tests/test_it.py": LOADS}
    assert shown(stored(repo, start, later=dict.fromkeys(start))).get(path) == File(text.encode())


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
def test_a_removed_secret_is_found_under_any_name(repo, path, text, secret):
    tree = shown(stored(repo, {path: text}, later={path: None}))
    assert [path for path, file in tree.items() if secret.encode() in file.data] == []


def test_an_old_run_shows_no_secret_on_its_page_or_in_its_trajectories(repo, tmp_path, server, options):
    start = {".env": f"API_TOKEN={SECRET}\n", "config/prod.yaml": "password: Zx81mQ4a\nport: 1\n"}
    task = stored(repo, start, {"config/prod.yaml": "password: Zx81mQ4a\nport: 2\n"})
    tasks_file.write(tmp_path / "tasks.json", tasks_file.TasksFile([task]))
    server.scripts["m"] = ["cat .env config/prod.yaml; cut -d= -f2 .env; echo a=1 >> .env"]
    command = ["run", "--tasks=tasks.json", "--models=openai/m", "--price=openai/m=1,1", "--out=run", "--no-confirm"]
    env = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": API_KEY}
    commitarena(*command, *flags(options), cwd=tmp_path, env=env)
    assert SECRET in str(server.requests)
    repo.commit("Remove them", dict.fromkeys(start))
    assert commitarena("report", "run", cwd=tmp_path).status == 0
    assert commitarena("export", "atif", "run", "--out=atif", cwd=tmp_path).status == 0
    for path in (tmp_path / "run/report.html", next((tmp_path / "atif").iterdir())):
        text = path.read_text()
        assert ("port: 1" in text, SECRET in text, "Zx81mQ4a" in text) == (True, False, False)


@pytest.mark.parametrize(
    ("body", "is_needed"), [("assert '--loud' in open('README.md').read()", True), ("assert 'README.md'", False)]
)
def test_a_readme_stays_with_the_tests_only_if_one_needs_it(repo, tmp_path, options, body, is_needed):
    task = stored(repo, {"README.md": "Old.\n"}, {"tests/test_docs.py": f"def test_flag():\n    {body}\n"})
    readme = {"README.md": File(b"Old.\n--loud\n")}
    task = dataclasses.replace(
        task,
        prompt=diffs.display(snapshots.read(task), readme, 9000),
        tests=[*task.tests, *to_edits(readme)],
        pass_to_pass=["tests/test_docs.py::test_flag"],
    )
    task_env = TaskEnvFactory(loader.from_keywords(options)).open(task)
    assert ("--loud" in task_env.task.prompt, "README.md" not in task_env.fix) == (is_needed, is_needed)
    assert not task_env.run({"lib/m.py": task_env.fix["lib/m.py"]}).unmet(task.pass_to_pass)
    tasks_file.write(tmp_path / "tasks.json", tasks_file.TasksFile([task]))
    assert commitarena("export", "harbor", "tasks.json", *flags(options), cwd=tmp_path).status == 0
    assert ("--loud" in (tmp_path / "export/harbor/old/instruction.md").read_text()) == is_needed
