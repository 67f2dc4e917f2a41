"""Folders that a project makes before its tests run are made for mining too."""

import pytest

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.environments.services import declared
from pytest_commitarena.util.trees import File
from tests.support.repos import check

MAKEFILE = b"init:\n\t[ -d data ] || mkdir data ./data/files/ src ../up /tmp/x Makefile/x\n\tmkdir -p out$(N) && ls\n"


@pytest.mark.parametrize(
    ("failure", "command"),
    [
        ("sqlite3.OperationalError: unable to open database file", "mkdir -p data data/files"),
        ("No such file or directory: '/sandbox/repo/data/files/a'", "mkdir -p data data/files"),
        ("No such file or directory: 'less'", None),
    ],
)
def test_only_missing_folders_inside_the_project_are_made(failure, command):
    source = ProjectTree("", {"Makefile": File(MAKEFILE), "src/a.py": File(b"")})
    assert declared.mkdir_command(source, [failure]) == command


def test_a_database_in_an_ignored_folder_needs_no_hint(repo, mined):
    files = {
        ".github/workflows/ci.yml": "jobs: {test: {steps: [{run: mkdir data && pytest}]}}",
        "shop.py": "import sqlite3\nsqlite3.connect('data/db')\nLIMIT = 1\n",
        "tests/test_old.py": check("shop", "test_old", "LIMIT"),
    }
    repo.commit("Start", files)
    repo.commit("Fix", {"shop.py": ("= 1", "= 2"), "tests/test_new.py": check("shop", "test_new", "LIMIT == 2")})
    assert [task.environment.recipe.services for task in mined().tasks] == [["mkdir -p data"]]
