"""A Django app whose own runner script calls `settings.configure()`."""

import re

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.python import Pytest
from pytest_commitarena.languages.python.provision import needs
from pytest_commitarena.sandbox.base import Limits
from pytest_commitarena.scoring.task_env import SandboxConfig, TaskEnv
from pytest_commitarena.tasks.repos import snapshots
from pytest_commitarena.util.trees import File
from tests.support.sample import append

START = """\
import argparse, os, sys
import django
from django.conf import settings
from django.core.management import execute_from_command_line
from django.test.utils import get_runner

urlpatterns = []
DEFAULT_SETTINGS = dict(
    SECRET_KEY="x",
    INSTALLED_APPS=["shop"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3"}},
    ROOT_URLCONF=__name__,
    SCRIPT=os.path.abspath(__file__),
)
"""
FUNCTION = """
def runtests(*labels):
    if not settings.configured:
        settings.configure(**DEFAULT_SETTINGS)
    django.setup()
    sys.exit(get_runner(settings)().run_tests(labels))
"""
GUARD = """
if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("labels", nargs="*")
    runtests(*parser.parse_args().labels)
"""
CONFIGURE = "settings.configure(**DEFAULT_SETTINGS)\n"
VARIANTS = {
    "tests/run_tests.py": f"{CONFIGURE}os.chdir('tests')\nexecute_from_command_line(['manage.py', 'test'])",
    "scripts/runtests.py": FUNCTION,
    "quicktest.py": f"{CONFIGURE}import pytest\nsys.exit(pytest.main())",
}
TEST = """
    import os
    from django.conf import settings
    from django.test import TestCase
    from shop.models import Order

    class Orders(TestCase):
        def test_size(self):
            self.assertEqual(Order.objects.create().size, 2)
            self.assertEqual(self.client.get("/").status_code in (200, 404), os.path.isfile(settings.SCRIPT))
"""


def test_the_scripts_settings_are_used_and_a_models_edit_to_it_is_not(repo, mined, attempt, server, backend):
    files = {
        "requirements.txt": "django\n",
        "runtests.py": START.replace('["shop"]', "[]") + FUNCTION + GUARD,
        "shop/__init__.py": "",
        "shop/models.py": "from django.db import models\n\nclass Order(models.Model):\n    size = 1\n",
    }
    repo.commit("Start", files)
    fix = {"shop/models.py": ("= 1", "= 2"), "runtests.py": START + FUNCTION + GUARD, "tests/test_orders.py": TEST}
    repo.commit("Fix", fix)
    (task,) = mined(python=None).tasks
    assert task.fail_to_pass == ["tests/test_orders.py::Orders::test_size"]
    assert [edit.path for edit in task.fix] == ["shop/models.py"]

    command = Pytest().command(task, task.fail_to_pass)
    edit = f"sed -i 's/= 1/= 2/' shop/models.py; {command}"
    result = attempt(edit, append("runtests.py", "def broken(:"), task=task)
    assert (result.verdict, result.ignored_test_edits) == ("pass", ["runtests.py"])
    assert "1 passed" in server.told("m")[0]

    task_env = TaskEnv(
        SandboxConfig(backend, Limits()), Pytest(), task, snapshots.read(task, None), conventions=BUILT_IN
    )
    for path, text in VARIANTS.items():
        with task_env.open(task_env.fix, {path: File((START + text).encode())}) as workspace:
            workspace.sandbox.variables[needs.DJANGO_SCRIPT] = path
            done = workspace.run("pytest -o python_files='*test*.py' tests", timeout=120)
            assert re.search(rb"= 1 passed", done.output), (path, done.output.decode())


def test_the_script_wins_over_an_example_projects_settings():
    files = {
        "tests/runtests.py": CONFIGURE,
        "tests/test_it.py": "import unittest",
        "example/manage.py": "os.environ.setdefault('DJANGO_SETTINGS_MODULE', 'demo.settings')",
        "example/demo/settings.py": "",
    }
    found = needs.choose(ProjectTree("", {path: File(text.encode()) for path, text in files.items()}), [], ())
    assert found.test_env == {"COMMITARENA_DJANGO_SCRIPT": "tests/runtests.py"}
    assert "pytest-django" in found.requirements
