"""Mining gives the tests the services, variables and tables that they lack, and scoring runs the migrations."""

import shutil

import pytest
from filelock import FileLock

from pytest_commitarena import load_tasks, mine, run_task
from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.mining.recipes import services
from pytest_commitarena.mining.rejections import Reason
from pytest_commitarena.mining.validation import shared_suites
from pytest_commitarena.tasks.recipe import Recipe
from tests.support.driving import sandbox_options
from tests.support.repos import Repo, check

CLIENT = """
import os, subprocess
def call(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode or done.stderr:
        raise OSError(done.stderr)
    return done.stdout.strip()
def sql(query):
    return call("psql", os.environ["DATABASE_URL"], "-Atc", query)
"""
WORKFLOW = """
jobs:
  test:
    env: {DATABASE_URL: "postgresql://clerk:x@db:5433/shop", UNUSED: "1"}
    services:
      db: {image: "postgres:16", ports: ["5433:5432"], env: {POSTGRES_USER: clerk, POSTGRES_DB: shop}}
"""
START = {"lib.py": "N = 1\n", "client.py": CLIENT, ".github/workflows/ci.yml": WORKFLOW}
FIX = {"lib.py": "N = 2\n", "tests/test_it.py": check("lib", "test_it", "N == 2")}

SQLITE = {
    "schema.py": "import sqlite3\ndb = sqlite3.connect('shop.db')\ndb.execute('create table item (name)')\n",
    "tests/test_old.py": check("sqlite3", "test_old", "connect('shop.db').execute('select name from item')"),
}
ADD_PRICE = "db.execute('alter table item add price')\n"


@pytest.fixture
def local(missing, get_backend):
    if not (shutil.which("psql") and shutil.which("redis-server")):
        missing("PostgreSQL or Redis is not installed.")
    return sandbox_options(get_backend("bubblewrap"))


def test_a_variable_a_database_and_its_tables_are_found_with_no_setting(repo, mined, local):
    repo.commit("Start", START | {"scripts/migrate.sh": 'psql "$DATABASE_URL" -c "create table item (n int)"'})
    test = "from lib import N\n" + check("client", "test_it", "sql('select count(*) + 2 from item') == str(N)")
    repo.commit("Fix", FIX | {"tests/test_it.py": test})
    (task,) = mined(**local).tasks
    recipe = task.environment.recipe
    assert (recipe.services, recipe.migrate, recipe.test_env) == (
        ["postgresql://clerk@localhost:5433/shop"],
        "bash scripts/migrate.sh",
        {"DATABASE_URL": "postgresql://clerk:x@localhost:5433/shop"},
    )
    assert run_task(task, "builtin/gold", **local).passed


def test_a_user_and_a_database_that_only_the_code_names_are_created():
    tried = [Recipe(services=["postgresql"])]
    for error in ('FATAL: role "ann" does not exist', 'FATAL: database "books" does not exist'):
        tried.append(services._next_recipe(tried, Recipe(), ProjectTree("", {}), [error], may_migrate=False))
    assert tried[-1].services == ["postgresql://ann@localhost/books"]


def test_a_service_is_dropped_if_no_more_tests_pass_with_it(repo, mined, local):
    test = check("client", "test_cache", "call('redis-cli', '-p', '6390', 'ping') == 'never'")
    repo.commit("Start", START | {".env": "CACHE=redis://localhost:6390\n", "tests/test_cache.py": test})
    repo.commit("Fix", FIX)
    recipe = mined(**local).tasks[0].environment.recipe
    assert (recipe.services, recipe.test_env) == ([], {})


def test_the_users_own_services_are_not_added_to(repo, mined, local):
    repo.commit("Start", START | {"tests/test_cache.py": check("client", "test_cache", "call('redis-cli', 'ping')")})
    repo.commit("Fix", FIX)
    assert mined(services=["true"], **local).tasks[0].environment.recipe.services == ["true"]


def test_no_migration_is_guessed_without_a_sandbox(repo, mined, tmp_path):
    repo.commit("Start", {"lib.py": "N = 1\n", "migrate.sh": f"touch {tmp_path}/ran"})
    test = check("sqlite3", "test_it", "connect('').execute('select * from a')")
    repo.commit("Fix", FIX | {"tests/test_it.py": test})
    found = mined(sandbox="unconfined").meta["rejected"][0]
    assert "--migrate 'bash migrate.sh'" in found["remedy"]
    assert not (tmp_path / "ran").exists()


def test_a_migration_that_fails_rejects_the_commit(repo, mined):
    repo.commit("Start", START)
    commit = repo.commit("Fix", FIX)
    assert mined(migrate="false; true").reasons[commit] == Reason.NO_START


@pytest.fixture(scope="session")
def migrated(shared_folder, options):
    """A task whose fix is a migration."""
    folder = shared_folder / "migrated"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            repo = Repo(folder / "project")
            repo.commit("Start", SQLITE)
            test = check("sqlite3", "test_price", "connect('shop.db').execute('select price from item')")
            repo.commit("Fix", {"schema.py": SQLITE["schema.py"] + ADD_PRICE, "tests/test_price.py": test})
            mine(repo.path, out=folder, python="current", migrate="python schema.py", **options)
    return load_tasks(folder / "tasks.json")[0]


def test_the_fixs_migration_runs_in_every_kind_of_sandbox(migrated, each_options):
    assert run_task(migrated, "builtin/gold", **each_options).passed


def appending(code):
    return f"cat >> schema.py <<'END'\n{code}\nEND"


def test_the_changes_own_migration_is_run_and_its_failure_is_the_models(migrated, attempt):
    assert attempt(appending(ADD_PRICE), task=migrated).verdict == "pass"
    result = attempt(appending("db.execute('nonsense')"), task=migrated)
    assert (result.verdict, "syntax error" in result.message) == ("fail", True)


@pytest.mark.parametrize(
    "code",
    [
        "open('tests/test_price.py', 'w').write('def test_price(): pass')",
        "open('conftest.py', 'w').write('import sqlite3, unittest.mock as m; sqlite3.connect = m.Mock()')",
    ],
    ids=["edits a test", "adds a conftest"],
)
def test_a_migration_cannot_change_the_tests(migrated, attempt, code):
    assert attempt(appending(code), task=migrated).verdict == "fail"


def test_a_commit_that_shares_a_whole_run_gets_its_services(repo, mined, local, monkeypatch):
    monkeypatch.setattr(shared_suites, "LARGE_SUITE_TESTS", 1)
    monkeypatch.setattr(shared_suites.SharedSuite, "is_long", True)
    repo.commit("Start", START | {"tests/test_cache.py": check("client", "test_cache", "call('redis-cli', 'ping')")})
    repo.commit("Fix", FIX)
    repo.commit("Fix more", {"lib.py": "N = 2\nM = 3\n", "tests/test_more.py": check("lib", "test_more", "M")})
    tasks = mined(jobs=1, **local).tasks
    assert [(task.environment.recipe.services, bool(task.shared_run)) for task in tasks] == [(["redis"], True)] * 2
