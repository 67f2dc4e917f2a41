"""Real builds, from the host's package index and from one on loopback."""

import contextlib
import json
import os
import shutil
import time
from pathlib import Path

from pytest_commitarena import run_task
from pytest_commitarena.mining.rejections import Reason
from pytest_commitarena.tasks.formats import tasks_file
from pytest_commitarena.util import cache
from tests.support.driving import commitarena, flags, sandbox_options
from tests.support.packages import IndexHandler, publish
from tests.support.python import manage_py
from tests.support.repos import check
from tests.support.sample import append

DETECTED = {"python": None}


def project(dependencies):
    return f'[project]\nname = "acme-shop"\nversion = "1"\ndependencies = {json.dumps(list(dependencies))}\n'


def shop_history(repo, manifests):
    repo.commit("Start", {**manifests, "src/acme_shop/__init__.py": "TAX = 1\n"})
    test = "import acme_rates\n" + check("acme_shop", "test_tax", "TAX == 2")
    return repo.commit(
        "Fix", {"src/acme_shop/__init__.py": "TAX = 2  # the corrected rate\n", "tests/test_tax.py": test}
    )


def test_a_private_index_is_used_and_its_password_kept_nowhere(
    repo, mined, index, each_options, attempt, server, tmp_path
):
    start = time.time() - 1
    name = f"acme_rates_{each_options['sandbox']}"
    publish(index, name, "1.0", {"acme_rates.py": ""}, requires=["acme-shop"])
    publish(index, "acme_shop", "9.0", {"acme_shop/__init__.py": "TAX = 2  # the corrected rate\n"})
    shop_history(repo, {"pyproject.toml": project([name])})
    task = mined(**DETECTED, **each_options).tasks[0]
    assert task.labels == ["giveaway", "undated"]
    assert not [pin for pin in task.environment.pins if pin.startswith("acme-shop")]

    password = IndexHandler.password
    search = f"env; cat /proc/*/environ; grep -rsl {password[:5]}'{password[5:]}' /env /sandbox /tmp /etc /opt /root"
    assert attempt(search, "echo TAX = 2 > src/acme_shop/__init__.py", task=task, **each_options).passed
    assert password not in server.told("m")[0]
    assert "\n/" not in server.told("m")[0]
    for top in (cache.root(), tmp_path):
        for folder, inside, names in os.walk(top):
            inside[:] = set(inside) - {"envs", "scratch", "uv"}
            for path in (Path(folder, name) for name in names):
                with contextlib.suppress(FileNotFoundError):  # Other tests share the cache.
                    if path.is_file() and path.stat().st_ctime > start:
                        assert password.encode() not in path.read_bytes(), path
    if each_options["sandbox"] == "docker":
        from pytest_commitarena.sandbox.docker.engine import open_engine

        assert password not in str(
            [(image.attrs, image.history()) for image in open_engine().images.list("commitarena-*")]
        )


def test_a_wrong_password_is_this_machines_fault_and_is_not_remembered(repo, mined, index, monkeypatch):
    publish(index, "acme_guarded", "1.0", {"acme_rates.py": ""}, day="2025-01-01")
    commit = shop_history(repo, {"requirements.txt": "acme-guarded\n"})
    with monkeypatch.context() as patch:
        patch.setenv("PIP_EXTRA_INDEX_URL", f"http://team:a-wrong-password@{index.address}/simple")
        found = mined(**DETECTED)
    assert found.reasons[commit] == Reason.NO_ENVIRONMENT
    assert "credentials" in str(found.meta)
    assert "a-wrong-password" not in str(found.meta)
    assert mined(**DETECTED).tasks


def test_mining_goes_back_to_the_commits_day_if_a_release_of_its_month_is_broken(repo, mined, index):
    publish(index, "acme_day", "1.0", {"acme_rates.py": ""}, day="2025-01-01")
    publish(index, "acme_day", "1.1", {"acme_rates.py": "raise ImportError"}, day="2025-05-20")
    shop_history(repo, {"requirements.txt": "acme-day\n"})
    environment = mined(**DETECTED).tasks[0].environment
    assert "acme-day==1.0" in environment.pins
    assert str(environment.recipe.as_of) == "2025-05-03"


def test_a_monorepo_with_a_namespace_and_a_version_from_git(repo, mined, options):
    build = '[build-system]\nrequires = ["setuptools", "setuptools-scm"]\nbuild-backend = "setuptools.build_meta"\n'
    scm = '[tool.setuptools_scm]\nroot = "../.."\nversion_file = "src/acme/app/_version.py"\n'
    files = {
        "libs/core/pyproject.toml": '[project]\nname = "acme-core-unpublished"\nversion = "1"\n',
        "libs/core/src/acme/core/__init__.py": "N = 1\n",
        "libs/app/pyproject.toml": (
            f'{build}[project]\nname = "acme-app"\ndynamic = ["version"]\ndependencies = ["acme-core-unpublished @ file:///home/me/core"]\n'
            f"{scm}"
        ),
        "libs/app/src/acme/app/__init__.py": "from acme.core import N\nfrom ._version import version\nM = N\n",
    }
    repo.commit("Start", files)
    repo.git("tag", "v3.2")
    test = check("acme.app", "test_it", "M == 2 and version == '3.2'")
    repo.commit(
        "Fix",
        {"libs/app/src/acme/app/__init__.py": ("M = N", "M = N + 1"), "libs/app/tests/test_it.py": test},
    )
    task = mined(**DETECTED).tasks[0]
    assert (task.root, task.environment.recipe.install) == ("libs/app", ["libs/app", "libs/core"])
    assert run_task(task, "builtin/gold", sandbox="unconfined").passed


def test_a_workspace_with_tests_at_its_top_and_a_build_plugin_of_its_own(repo, mined):
    build = '[build-system]\nrequires = ["acme-build-unpublished"]\nbuild-backend = "acme_build"\n'
    files = {
        "pyproject.toml": '[build-system]\nrequires = ["hatchling"]\n[tool.uv.workspace]\nmembers = ["libs/*"]\n',
        "tools/build/pyproject.toml": (
            '[project]\nname = "acme-build-unpublished"\nversion = "1"\ndependencies = ["setuptools"]\n'
        ),
        "tools/build/acme_build.py": "from setuptools.build_meta import *\n",
        "libs/a/pyproject.toml": f'{build}[project]\nname = "acme-a"\nversion = "7"\n',
        "libs/a/src/acme_a.py": "from importlib.metadata import version\nN = version('acme-a')\n",
        "libs/b/pyproject.toml": '[project]\nname = "acme-b"\nversion = "1"\n',
        "libs/b/src/acme_b.py": "from acme_a import N\n",
    }
    repo.commit("Start", files)
    fix = {"libs/b/src/acme_b.py": ("N\n", "N\nN = int(N)\n"), "tests/test_it.py": check("acme_b", "test_it", "N == 7")}
    repo.commit("Fix", fix | {"stubs/other.pyi": ""})
    (task,) = mined(**DETECTED).tasks
    assert (task.root, task.environment.recipe.install) == ("", ["libs/a", "libs/b"])


def test_a_c_extension_is_rebuilt_for_a_change_to_its_source(repo, mined, attempt, server, missing, get_backend):
    if not shutil.which("cc"):
        missing("There is no C compiler.")
    local = sandbox_options(get_backend("bubblewrap"))
    extension = """
        #include <Python.h>
        static PyObject *answer(PyObject *self, PyObject *args) { return PyLong_FromLong(41); }
        static PyMethodDef methods[] = {{"answer", answer, METH_NOARGS, ""}, {NULL}};
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", "", -1, methods};
        PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }
    """
    script = (
        "from setuptools import *\nsetup(name='fast', version='1', py_modules=[], ext_modules=[Extension('fast', "
        "['fast.c'])])\n"
    )
    repo.commit("Start", {"setup.py": script, "fast.c": extension})
    repo.commit("Fix", {"fast.c": ("41", "42"), "tests/test_fast.py": check("fast", "test_it", "answer() == 42")})
    task = mined(**DETECTED, **local).tasks[0]
    assert attempt(
        "sed -i 's/41/6 * 7/' fast.c; rebuild-extensions >/dev/null 2>&1; pytest -q", task=task, **local
    ).passed
    assert "1 passed" in server.told("m")[0]
    assert attempt(append("fast.c", "this is not C"), task=task, **local).verdict == "fail"


def test_a_django_project_is_mined_and_scored_against_postgresql(repo, mined, each_options, missing):
    if each_options["sandbox"] == "bubblewrap" and not shutil.which("pg_config") and not shutil.which("psql"):
        missing("PostgreSQL is not installed.")
    files = {
        "requirements.txt": "django>=4.2\npsycopg[binary]\n",
        "manage.py": manage_py("config.settings"),
        "config/settings.py": """
            import os
            SECRET_KEY, INSTALLED_APPS = "x", ["books"]
            DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["BOOKS_DB"]}}
        """,
        "books/__init__.py": "",
        "books/models.py": """
            from django.db import models
            class Book(models.Model):
                title = models.TextField()
            def search(word):
                return Book.objects.filter(title__contains=word)
        """,
        "books/tests.py": """
            from django.db import connection
            from django.test import TestCase
            from books.models import Book, search
            class SearchTests(TestCase):
                def test_database(self):
                    self.assertEqual((connection.vendor, Book.objects.count()), ("postgresql", 0))
        """,
    }
    repo.commit("Start", files)
    test = (
        "TestCase):\n    def test_case(self):\n        Book.objects.create(title='Dune')\n"
        "        self.assertTrue(search('dune'))\n"
    )
    repo.commit("Fix", {"books/models.py": ("__contains", "__icontains"), "books/tests.py": ("TestCase):\n", test)})
    task = mined(**DETECTED, **each_options, services=["postgresql"], test_env={"BOOKS_DB": "books"}).tasks[0]
    assert (task.fail_to_pass, task.pass_to_pass) == (
        ["books/tests.py::SearchTests::test_case"],
        ["books/tests.py::SearchTests::test_database"],
    )
    assert run_task(task, "builtin/gold", **each_options).passed


def test_redis_starts_inside_the_sandbox_and_a_lacking_package_is_named(repo, mined, missing, get_backend):
    if not shutil.which("redis-server"):
        missing("Redis is not installed.")
    local = sandbox_options(get_backend("bubblewrap"))
    repo.commit("Start", {"lib.py": "N = 1\n"})
    test = "import subprocess\n" + check("lib", "test_it", "subprocess.getoutput('redis-cli incrby n %d' % N) == '2'")
    repo.commit("Fix", {"lib.py": "N = 2\n", "tests/test_it.py": test})
    assert mined(services=["redis"], **local).tasks
    assert "it lacks: no-such-package" in str(mined(system_packages=["no-such-package"], **local).meta)


def test_tasks_mined_on_one_backend_verify_on_the_other_with_an_empty_cache(
    repo, tmp_path, mined, get_backend, base_image
):
    repo.commit("Start", {"pyproject.toml": project(["six"]), "src/acme_shop/__init__.py": "TAX = 1\n"})
    repo.commit(
        "Fix",
        {
            "src/acme_shop/__init__.py": "TAX = 2\n",
            "tests/test_two.py": check("acme_shop", "test_two", "TAX == 2"),
        },
    )
    found = mined(**DETECTED, **sandbox_options(get_backend("bubblewrap")), max_tasks=1)
    tasks_file.write(tmp_path / "moved/tasks.json", found)
    other = flags(sandbox_options(get_backend("docker"), base_image))
    done = commitarena("verify", "moved", *other, cwd=tmp_path, env={"COMMITARENA_CACHE": str(tmp_path / "empty")})
    assert "1 of 1 task verified on docker" in done.output
