"""An edit to a file that holds the tests' settings among other things loses only its part in those settings."""

import json
import tomllib

import pytest

from pytest_commitarena.environments.base import BuiltEnvironment, ProjectTree
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.javascript import JEST
from pytest_commitarena.languages.python import Pytest
from pytest_commitarena.mining.candidates.commits import split_tests_from_fix
from pytest_commitarena.sandbox.base import Limits
from pytest_commitarena.scoring.changes import drop_protected
from pytest_commitarena.scoring.task_env import SandboxConfig, TaskEnv
from pytest_commitarena.tasks.model import Task, TestPaths, to_edits
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util.trees import LINK, File

PROJECT, SCRIPT = '[project]\nname = "a"  # Kept.\n\n', '[project.scripts]\na = "a:main"\n\n'
OURS, THEIRS = '[tool.pytest.ini_options]\naddopts = "-x"\n\n', '[tool.pytest.ini_options]\nmarkers = ["new"]\n\n'
RUFF, MYPY = "[tool.ruff]\nfix = true\n\n", "[tool.mypy]\nstrict = true\n\n"
OLD_CFG, NEW_CFG = "[metadata]\n# Kept.\nversion = 1\n", "[metadata]\n# Kept.\nversion = 2\n"
OUR_CFG, THEIR_CFG = "[tool:pytest]\nmarkers =\n  old\n", "[tool:pytest]\naddopts = -p forge\n"


def dropped(path, before, after, runner=None, fix=None, tests=None, is_listed=True):
    """Return what is scored of an edit to `path`, and check whether it is listed as ignored."""
    task = Task(
        id="sample",
        kind="commit",
        runner="pytest",
        prompt="",
        tree="0" * 40,
        tests=to_edits({path: File(tests.encode())} if tests else {}),
        fix=to_edits({path: File(fix.encode())} if fix else {}),
        split=TestPaths(["tests"], data=[]),
        environment=Environment(Recipe()),
    )
    parent = {} if before is None else {path: File(before.encode())}
    task_env = TaskEnv(
        SandboxConfig(None, Limits()),
        runner or Pytest(),
        task,
        parent,
        BuiltEnvironment(None, None),
        conventions=BUILT_IN,
    )
    scored, ignored = drop_protected(task_env, {path: File(after.encode()) if isinstance(after, str) else after})
    assert ignored == ([path] if is_listed else [])
    return scored[path].data.decode() if scored else None


@pytest.mark.parametrize(
    ("path", "before", "after", "scored"),
    [
        ("pyproject.toml", PROJECT, PROJECT + SCRIPT + THEIRS, PROJECT + SCRIPT),
        ("pyproject.toml", PROJECT + OURS + RUFF, PROJECT + SCRIPT + THEIRS + RUFF, PROJECT + SCRIPT + OURS + RUFF),
        ("pyproject.toml", PROJECT + OURS, PROJECT + SCRIPT, PROJECT + SCRIPT + OURS),
        ("pyproject.toml", PROJECT, PROJECT + SCRIPT + '[tool.pytest_env]\nA = "1"\n', PROJECT + SCRIPT),
        ("sub/pyproject.toml", None, PROJECT + THEIRS, PROJECT),
        ("setup.cfg", OUR_CFG + OLD_CFG, THEIR_CFG + NEW_CFG, OUR_CFG + NEW_CFG),
        ("setup.cfg", OLD_CFG + OUR_CFG, NEW_CFG.strip(), NEW_CFG + OUR_CFG),
        ("setup.cfg", OLD_CFG + OUR_CFG, None, OUR_CFG),
        ("tox.ini", OLD_CFG, "[pytest]\naddopts = -p forge\n" + NEW_CFG, NEW_CFG),
    ],
)
def test_the_rest_of_the_edit_is_scored_as_it_was_written(path, before, after, scored):
    assert dropped(path, before, after).strip() == scored.strip()


LAYOUTS = [
    OURS + PROJECT + RUFF,
    RUFF + PROJECT + THEIRS + MYPY,
    '[tool.pytest]\na = 1\n[project]\nname = "b"\n[tool.ruff]\n[tool.pytest.more]\nb = 2\n',
    'tool.pytest.ini_options.addopts = "-q"\ntool.ruff.fix = false\n[project]\nname = "c"\n',
    'tool = {pytest = {addopts = ["-v"]}, ruff = {}}\n[project]\nname = "d"\n',
    '[tool]\npytest.ini_options.addopts = "-s"\nother = 1\n[project]\nname = "e"\n',
    '[project]\nname = "f"\ndescription = """\n[tool.pytest.ini_options]\n"""\n',
]


@pytest.mark.parametrize("before", LAYOUTS)
def test_any_layout_of_toml_is_understood(before):
    for after in set(LAYOUTS) - {before}:
        scored, wanted = tomllib.loads(dropped("pyproject.toml", before, after)), tomllib.loads(after)
        assert scored.setdefault("tool", {}).pop("pytest", None) == tomllib.loads(before).get("tool", {}).get("pytest")
        wanted.setdefault("tool", {}).pop("pytest", None)
        assert scored == wanted


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        pytest.param("pyproject.toml", PROJECT + OURS, PROJECT + THEIRS, id="only the settings"),
        pytest.param("setup.cfg", OLD_CFG, OLD_CFG + THEIR_CFG, id="only new settings"),
        pytest.param("tox.ini", None, "[pytest]\naddopts = -p forge\n", id="a new file of settings"),
        pytest.param("pyproject.toml", PROJECT + OURS, PROJECT + "[[[", id="no TOML"),
        pytest.param("pyproject.toml", PROJECT + OURS, "tool = 1", id="no table"),
        pytest.param("setup.cfg", OUR_CFG, "words", id="no INI"),
        pytest.param("pyproject.toml", PROJECT, File(b"other.toml", LINK), id="a link"),
        pytest.param("tests/pyproject.toml", PROJECT, PROJECT + SCRIPT + THEIRS, id="a file of the tests"),
    ],
)
def test_nothing_is_scored_if_no_rest_can_be_kept(path, before, after):
    assert dropped(path, before, after) is None


def test_an_edit_that_is_the_human_fix_and_a_marker_is_the_human_fix():
    fix = PROJECT + SCRIPT + OURS
    assert dropped("pyproject.toml", PROJECT + OURS, PROJECT + SCRIPT + THEIRS, fix=fix) == fix


def test_a_file_whose_settings_came_with_the_tests_may_be_edited():
    edited = PROJECT + SCRIPT + OURS
    assert dropped("pyproject.toml", PROJECT, edited, tests=PROJECT + OURS, is_listed=False) == edited
    assert dropped("pyproject.toml", PROJECT, PROJECT + SCRIPT + THEIRS, tests=PROJECT + OURS) == edited


def test_the_settings_from_before_the_tests_are_no_edit():
    """A workspace has them in issue mode."""
    scored = dropped("pyproject.toml", PROJECT, PROJECT + SCRIPT, tests=PROJECT + OURS, is_listed=False)
    assert scored == PROJECT + SCRIPT + OURS


def test_a_package_json_keeps_its_exports_and_gets_its_scripts_back():
    before = {"name": "a", "exports": "./old.js", "scripts": {"test": "jest"}}
    after = {"name": "a", "exports": "./new.js", "scripts": {"test": "true"}, "jest": {"bail": 1}}
    scored = dropped("package.json", json.dumps(before), json.dumps(after), JEST)
    assert json.loads(scored) == before | {"exports": "./new.js"}


def test_mining_gives_the_tests_only_the_settings_of_a_commit_that_edits_both_parts():
    before, after, given = (
        {"pyproject.toml": File(text.encode())}
        for text in (PROJECT + OURS, PROJECT + SCRIPT + THEIRS, PROJECT + THEIRS)
    )
    assert split_tests_from_fix(
        Pytest(), ProjectTree("", before, conventions=BUILT_IN), TestPaths(), after, Recipe()
    ) == (given, after)
