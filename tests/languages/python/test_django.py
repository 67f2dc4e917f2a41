"""A Django project is tested by its own command, with its own runner and settings."""

import dataclasses

import pytest

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.languages.python import Django, django_command
from pytest_commitarena.scoring.verdict import score_changes
from pytest_commitarena.tasks.formats import older
from pytest_commitarena.tasks.recipe import Environment, Recipe
from tests.support.project import as_tree
from tests.support.python import django_test, manage_py
from tests.support.results import make_task
from tests.support.sample import append

RUNNER = """
from django.conf import settings
from django.test.runner import DiscoverRunner
class Runner(DiscoverRunner):
    def setup_test_environment(self, **options):
        super().setup_test_environment(**options)
        settings.READY = True
"""
SCRIPT = """
import sys, django
from django.conf import settings
from django.test.utils import get_runner
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
settings.configure(SECRET_KEY="x", INSTALLED_APPS=["shop"], DATABASES=DATABASES, TEST_RUNNER="shop.running.Runner")
django.setup()
sys.exit(get_runner(settings)().run_tests(["shop"]))
"""
ORDERS = """
from django.conf import settings
from django.db import connection
from django.test import TestCase
from shop.models import Order

connection.introspection.table_names()  # pytest-django refuses this at import.

class Orders(TestCase):
    def test_size(self):
        self.assertEqual((Order.objects.create().size(3), settings.READY), (6, True))
"""


def test_a_runner_script_and_a_runner_class_are_used_and_a_models_edit_to_them_is_not(repo, mined, attempt, server):
    model = "from django.db import models\nclass Order(models.Model):\n    def size(self, n): return n * 1\n"
    files = {"requirements.txt": "django\n", "runtests.py": SCRIPT, "shop/running.py": RUNNER}
    repo.commit("Start", files | {"shop/__init__.py": "", "shop/models.py": model})
    repo.commit("Fix", {"shop/models.py": ("* 1", "* 2"), "shop/test_orders.py": ORDERS})
    (task,) = mined(python=None).tasks
    assert (task.runner, task.fail_to_pass) == ("django", ["shop/test_orders.py::Orders::test_size"])

    fix = f"sed -i 's/n \\* 1/n + n/' shop/models.py; {Django().command(task, task.fail_to_pass)}"
    result = attempt(fix, append("runtests.py", "("), append("shop/running.py", "("), task=task, no_confirm=False)
    assert (result.verdict, result.ignored_test_edits) == ("pass", ["runtests.py", "shop/running.py"])
    assert "Ran 1 test" in server.told("m")[0]
    assert result.confirmed


def with_added(task_env, path, text):
    file = task_env.fix.get(path) or task_env.tree[path]
    return task_env.fix | as_tree({path: f"{file.data.decode()}\n{text}\n"})


def test_a_failed_system_check_fails_the_change(mined_project):
    task_env = mined_project("django")
    check = "from django.core import checks\nchecks.register(lambda **_: [checks.Error('no gauge')])"
    score = score_changes(task_env, with_added(task_env, "gauge/limits.py", check))
    assert (score.verdict, "no gauge" in score.output) == ("fail", True)


def test_a_change_cannot_choose_another_runner(mined_project):
    task_env = mined_project("django")
    changes = with_added(task_env, "gauge/settings.py", "TEST_RUNNER = 'gauge.own.Runner'")
    score = score_changes(task_env, changes | as_tree({"gauge/own.py": RUNNER}))
    assert (score.verdict, "gauge.own.Runner" in score.evidence[0]) == ("tampered", True)


def test_failures_of_a_class_a_subtest_and_a_module_hide_no_other_test(mined_project):
    text = """
from unittest import TestCase, skip
class Early(TestCase):
    @classmethod
    def setUpClass(cls): raise ValueError("no")
    def test_a(self): pass
class Parts(TestCase):
    def test_b(self):
        for n in range(2):
            with self.subTest(n): self.assertEqual(n, 1)
    @skip("later")
    def test_c(self): pass
    def test_d(self): pass
"""
    task_env = mined_project("django")
    tests = as_tree({"gauge/test_more.py": text, "gauge/test_broken.py": django_test("a", "1, 1", "absent")})
    run = task_env.runner.run(dataclasses.replace(task_env.request(task_env.fix | tests, list(tests)), new=[]))
    outcomes = {test.rpartition("_")[2]: outcome for test, outcome in run.outcomes.items()}
    assert outcomes == {"a": "failed", "b": "failed", "c": "skipped", "d": "passed"}
    assert sorted(run.broken) == ["gauge/test_broken.py", "setUpClass of gauge.test_more.Early"]


MANAGE = {"manage.py": manage_py("shop.settings"), "shop/settings.py": ""}


@pytest.mark.parametrize(
    ("files", "command"),
    [
        (MANAGE, "python manage.py test --noinput"),
        ({f"src/{path}": text for path, text in MANAGE.items()}, "python src/manage.py test --noinput"),
        (
            MANAGE | {"tox.ini": "setenv = DJANGO_SETTINGS_MODULE=shop.ci", "shop/ci.py": ""},
            "python manage.py test --noinput --settings=shop.ci",
        ),
        ({"tests/settings.py": "INSTALLED_APPS = []"}, "python -m django test --noinput --settings=tests.settings"),
        ({"tests/runtests.py": SCRIPT, "example/manage.py": manage_py("demo")}, "python tests/runtests.py"),
        (MANAGE | {"requirements.txt": "pytest-django"}, None),
        ({"manage.py": "import flask"}, None),
    ],
)
def test_the_command_is_the_projects_own_unless_it_uses_pytest(files, command):
    source = ProjectTree("", as_tree(files))
    assert django_command.has_own_command(source) == bool(command)
    if command:
        assert django_command.find(source) == command


@pytest.mark.parametrize("plugin", ["django_runner", "django_script"])
def test_a_stored_task_that_names_a_plugin_of_ours_goes_to_djangos_runner(plugin):
    recipe = Recipe(options=["-p", f"commitarena_recorder.{plugin}"], test_env={"COMMITARENA_DJANGO_SCRIPT": "a.py"})
    task = dataclasses.replace(make_task(1), environment=Environment(recipe), fail_to_pass=["a.py::A::test_a"])
    converted = older.without_django_plugins(task)
    assert (converted.id, converted.runner, converted.environment.recipe) == (task.id, "django", Recipe())
