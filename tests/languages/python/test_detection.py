"""What is read from a project's own files. Nothing is built here."""

import datetime
from textwrap import dedent
from types import SimpleNamespace

import pytest

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.languages.python.provision import declared, needs, versions
from pytest_commitarena.util.trees import File


def source(files, root=""):
    return ProjectTree("", {p: File(t if isinstance(t, bytes) else dedent(t).encode()) for p, t in files.items()}, root)


def chosen(files, missing=()):
    return needs.choose(source(files), declared.groups(source(files)), missing)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"pyproject.toml": "[project.optional-dependencies]\ntests = ['a>1', 'pytest']\ndocs = ['b']\ndev = ['c']"},
            "a>1",
        ),
        (
            {"pyproject.toml": "[dependency-groups]\nbase = ['a']\ntest = [{include-group = 'base'}, 'pytest']"},
            "a",
        ),
        ({"pyproject.toml": "[dependency-groups]\ndev = ['a', 'sphinx', 'ruff', 'types-x']"}, "a"),
        (
            {
                "pyproject.toml": (
                    "[tool.poetry.dependencies]\npython = '^3.9'\na = '^1.2'\n[tool.poetry.group.dev.dependencies]\n"
                    "b = '*'"
                )
            },
            "a<2.0,>=1.2 b",
        ),
        ({"pyproject.toml": "[tool.pdm.dev-dependencies]\ntest = ['a', '-e file:///x']"}, "a"),
        ({"pyproject.toml": "[tool.hatch.envs.hatch-test]\nextra-dependencies = ['a']"}, "a"),
        (
            {"Pipfile": "[packages]\na = '==1'\n[dev-packages]\nb = {version = '*', extras = ['x']}"},
            "a==1 b[x]",
        ),
        (
            {
                "requirements/test.txt": "-r base.txt\n-e .\nb==2 \\\n  --hash=sha256:0  # why\n",
                "requirements/base.txt": "a\n-r test.txt",
            },
            "a b==2",
        ),
        ({"requirements.txt": "a==1\r\n".encode("utf-16"), "docs/requirements.txt": "b"}, "a==1"),
        (
            {
                "tox.ini": "[testenv]\ndeps =\n  a\n  old: b<1\n  -r{toxinidir}/more.txt\n[testenv:lint]\ndeps = d",
                "more.txt": "c",
            },
            "a c",
        ),
        (
            {
                "tox.ini": "[testenv]\nextras = all",
                "pyproject.toml": "[project.optional-dependencies]\nall = ['a']",
            },
            "a",
        ),
        ({"setup.py": "setup(tests_require=['a', \"b[x]\"],\n)"}, "a b[x]"),
        (
            {"pytest.ini": "[pytest]\naddopts = --cov=x --benchmark-skip\nrequired_plugins = pytest-x>=1"},
            "pytest-benchmark pytest-cov pytest-x",
        ),
        (
            {
                "tests/test_a.py": "import yaml, stranger\nfrom freezegun import x",
                ".github/workflows/ci.yml": "run: pip install -U PyYAML other",
            },
            "PyYAML freezegun",
        ),
        (
            {"requirements.txt": "a @ https://user:secret@host.test/a.zip\nb @ file:///home/me/b"},
            "a@https://host.test/a.zip b@file:///local",
        ),
    ],
)
def test_the_tests_dependencies_are_found(files, expected):
    found = {line.replace(" ", "") for line in chosen(files).requirements}
    assert found == {"pytest", *expected.split()}


def test_a_missing_module_is_added_only_if_the_project_names_it():
    files = {"pyproject.toml": "[project.optional-dependencies]\nfast = ['python-rapid>2']"}
    assert set(chosen(files, {"rapid", "stranger"}).requirements) == {"pytest", "python-rapid>2"}


def test_a_missing_pkg_resources_brings_a_setuptools_that_still_has_it():
    assert "setuptools<81" in chosen({}, ["pkg_resources"]).requirements
    assert "setuptools<81" not in chosen({}).requirements


def test_a_suite_for_manage_py_runs_under_pytest_django():
    found = chosen(
        {
            "manage.py": "os.environ.setdefault('DJANGO_SETTINGS_MODULE', 'site.settings')",
            "site/settings.py": "",
            "app/tests.py": "from django.test import TestCase\nclass T(TestCase):\n    def test_it(self): pass",
        }
    )
    assert "pytest-django" in found.requirements
    assert found.test_env == {"DJANGO_SETTINGS_MODULE": "site.settings"}
    assert "test*.py" in found.options[0]


def test_settings_for_tests_are_found_where_manage_py_names_none():
    files = {"manage.py": "", "site/settings/base.py": "", "site/settings/test.py": ""}
    found = chosen(files | {"app/tests.py": "from django.test import TestCase\ndef test_it(): pass"})
    assert found.test_env == {"DJANGO_SETTINGS_MODULE": "site.settings.test"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(
            (name, "[[package]]\nname = 'A_b'\nversion = '1.5'\n[[package]]\nname = 'own'")
            for name in ("uv.lock", "poetry.lock", "pdm.lock")
        ),
        ("pylock.toml", "[[packages]]\nname = 'a-b'\nversion = '1.5'"),
        ("Pipfile.lock", '{"default": {"a-b": {"version": "==1.5"}}}'),
    ],
)
def test_a_lock_file_says_which_versions(name, text):
    assert declared.locked_versions(source({name: text}, root="member")) == (name, ["a-b==1.5"])


@pytest.mark.parametrize(
    ("files", "day", "best"),
    [
        ({}, "2020-06-01", "3.8"),
        ({"setup.py": "'Programming Language :: Python :: 3.7'"}, "2021-06-01", "3.7"),
        ({"pyproject.toml": "[project]\nrequires-python = '>=3.9,<3.10'"}, "2025-01-01", "3.9"),
        ({"pyproject.toml": "[tool.poetry.dependencies]\npython = '~3.10'"}, "2025-01-01", "3.10"),
        ({"setup.cfg": "[options]\npython_requires = >=3.13.1"}, "2024-11-01", "3.13"),
    ],
)
def test_the_python_fits_the_commit(files, day, best):
    anything = SimpleNamespace(pythons=lambda: None)
    assert versions.fitting(anything, source(files), datetime.date.fromisoformat(day))[0] == best
