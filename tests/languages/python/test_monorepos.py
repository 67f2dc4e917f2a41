"""A project of a monorepo gets what it takes from the rest of the repository."""

import pytest

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.languages.python import Pytest, manifests
from pytest_commitarena.languages.python.provision import declared, recipes
from pytest_commitarena.util.trees import File
from tests.support.repos import check


def manifest(name, *dependencies):
    return f'[project]\nname = "{name}"\nversion = "1.dev0"\ndependencies = {list(dependencies)}\n'


PROJECTS = {
    "libs/app/pyproject.toml": manifest("acme-app"),
    "libs/app/src/acme/app/__init__.py": "N = 1\n",
    "libs/core/pyproject.toml": manifest("acme-core", "six"),
    "libs/core/src/acme/core/__init__.py": "M = 2\n",
    "libs/kit/pyproject.toml": manifest("acme-kit"),
    "libs/kit/testkit/__init__.py": "",
    "libs/kit/tests/helpers.py": "",
}


def app(more):
    tree = {path: File(text.encode()) for path, text in (PROJECTS | more).items()}
    return ProjectTree("", tree, "libs/app"), manifests.local_projects(tree, "libs/app")


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("requirements-test.txt", "-e .\n-e ../kit[db]  # helpers\r\n", [("acme-kit", {"db"})]),
        ("requirements/test.txt", "./libs/core\n", [("acme-core", set())]),
        ("tox.ini", "[testenv]\ndeps = -e {toxinidir}/../kit\n  docs: -e ../core\n", [("acme-kit", set())]),
        ("requirements.txt", "-e ../../../elsewhere\n", []),
    ],
)
def test_a_project_that_is_named_by_its_path_is_a_requirement(path, text, expected):
    source, local = app({f"libs/app/{path}": text})
    groups = recipes.with_linked_siblings(source, local, declared.groups(source))
    assert [(one.name, one.extras) for group in groups for one in group.requirements] == expected


@pytest.mark.parametrize(
    ("text", "expected"), [("-e tests/utils\n", True), ("-e ../../tests/utils\n", True), ("", False)]
)
def test_a_project_in_a_test_folder_counts_only_if_the_tests_install_it(text, expected):
    _, local = app({"tests/utils/pyproject.toml": manifest("acme-utils"), "libs/app/test-requirements.txt": text})
    assert ("acme-utils" in local) == expected


@pytest.mark.parametrize(("top", "expected"), [(manifest("shop"), ""), ("[tool.black]\n", "shop")])
def test_a_package_with_a_manage_module_is_part_of_the_project_above(top, expected):
    tree = dict.fromkeys(["shop/__init__.py", "shop/manage.py", "shop/tests/test_it.py"], File(b""))
    assert Pytest().root_of(tree | {"pyproject.toml": File(top.encode())}, "shop/tests/test_it.py") == expected


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("from acme import core", ["acme-core"]),
        ("import testkit.db", ["acme-kit"]),
        ("from acme.app import N\nimport acme\nimport tests.helpers", []),
    ],
)
def test_a_project_that_the_tests_import_is_a_requirement(code, expected):
    assert [one.name for one in recipes.imported_siblings(*app({"libs/app/tests/test_it.py": code}), ())] == expected


@pytest.mark.parametrize(("missing", "expected"), [((), []), (["acme"], ["acme-core"])])
def test_a_project_inside_the_suite_is_installed_once_its_tests_cannot_import_it(missing, expected):
    source, local = app({"libs/core/tests/test_it.py": "import acme.core"})
    assert [one.name for one in recipes.imported_siblings(ProjectTree("", source.tree), local, missing)] == expected


def test_a_missing_namespace_brings_the_project_that_a_string_names():
    source, local = app({"libs/app/tests/test_it.py": "patch('acme.core.M')"})
    assert [one.name for one in recipes.imported_siblings(source, local, ["acme"])] == ["acme-core"]


@pytest.mark.parametrize(("missing", "expected"), [((), ["mock"]), (["six"], ["mock", "six"])])
def test_what_the_top_declares_is_on_offer_and_what_others_do_once_a_module_is_missing(missing, expected):
    groups = recipes.groups_of_siblings(*app({"requirements-dev.txt": "mock\n"}), missing)
    assert [one.name for group in groups for one in group.requirements] == expected


def test_an_application_that_is_no_package_gets_its_siblings_though_one_cannot_be_built(repo, mined):
    own = manifest("acme-app", "acme-core==1.dev0", "acme-kit==1.dev0") + "[tool.uv]\npackage = false\n"
    repo.commit("Start", PROJECTS | {"libs/app/pyproject.toml": own, "libs/core/setup.py": "raise SystemExit(1)\n"})
    test = "import six, testkit\nfrom acme.core import M\n" + check("acme.app", "test_it", "N == M")
    repo.commit("Fix", {"libs/app/src/acme/app/__init__.py": "N = 2\n", "libs/app/tests/test_it.py": test})
    (task,) = mined(python=None).tasks
    assert sorted(task.environment.recipe.install) == ["libs/core", "libs/kit"]
