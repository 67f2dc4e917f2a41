"""What an install makes from the manifest is made again for a change, and cannot influence the run."""

import dataclasses
import datetime
import json
import shutil
import textwrap

import pytest

from pytest_commitarena.environments.base import BuiltEnvironment, ProjectTree
from pytest_commitarena.languages.python import manifests
from pytest_commitarena.languages.python.provision import reinstall, reinstaller
from pytest_commitarena.sandbox.base import Limits, Platform
from pytest_commitarena.sandbox.interpreters import RUNNING
from pytest_commitarena.tasks.model import Issue
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util.trees import File
from tests.support.repos import check
from tests.support.sample import append

COMMAND = "import subprocess\n\n\ndef test_command():\n    assert subprocess.check_output('count') == b'2\\n'\n"
VERSION = check("importlib.metadata", "test_version", "version('acme-count') == '2'")
CLI = "def old():\n    print(1)\n\n\ndef new():\n    print(2)\n"
SETUP_PY = """
    from setuptools import setup
    setup(
        name="acme-count", version="1", py_modules=["cli", "plug"],
        entry_points={"console_scripts": ["count = cli:old"], "pytest11": ["plug = plug"]},
    )
"""
MANIFESTS = {
    "hatchling": {
        "pyproject.toml": """
            [build-system]
            requires = ["hatchling"]
            build-backend = "hatchling.build"
            [project]
            name = "acme-count"
            version="1"
            scripts = {count = "cli:old"}
            [tool.hatch.build]
            include = ["cli.py"]
        """
    },
    "poetry": {
        "pyproject.toml": """
            [build-system]
            requires = ["poetry-core"]
            build-backend = "poetry.core.masonry.api"
            [tool.poetry]
            name = "acme-count"
            version="1"
            description = ""
            authors = []
            packages = [{include = "cli.py"}]
            scripts = {count = "cli:old"}
        """
    },
}


def commit_fix(repo, files):
    """The fix changes the first of `files` alone: a script's function, and the version."""
    name, text = next(iter(files.items()))
    repo.commit("Start", {**files, "cli.py": CLI})
    fixed = text.replace("cli:old", "cli:new").replace('version="1"', 'version="2"')
    repo.commit("Fix", {name: fixed, "tests/test_command.py": COMMAND, "tests/test_version.py": VERSION})


def test_a_fix_to_the_manifest_alone_is_a_task(repo, mined):
    commit_fix(repo, MANIFESTS["poetry"])
    (task,) = mined(python=None).tasks
    assert task.fail_to_pass == ["tests/test_command.py::test_command", "tests/test_version.py::test_version"]


def test_a_manifest_whose_settings_come_with_the_tests_is_still_part_of_the_fix(repo, mined, attempt):
    manifest = textwrap.dedent(MANIFESTS["hatchling"]["pyproject.toml"])
    repo.commit("Start", {"pyproject.toml": manifest, "cli.py": "def old():\n    print(1)\n"})
    fixed = manifest.replace("cli:old", "cli:new") + "[tool.pytest.ini_options]\nxfail_strict = true\n"
    repo.commit("Fix", {"pyproject.toml": fixed, "cli.py": CLI, "tests/test_command.py": COMMAND})
    (task,) = mined(python=None).tasks
    assert task.fail_to_pass == ["tests/test_command.py::test_command"]
    assert [edit.path for edit in task.fix] == ["cli.py", "pyproject.toml"]
    fix = "echo 'def new(): print(2)' > cli.py; sed -i s/cli:old/cli:new/ pyproject.toml"
    task = dataclasses.replace(task, issue=Issue("", "The command prints 1", "It should print 2."))
    result = attempt(fix, task=task, prompt="issue")
    assert (result.verdict, result.ignored_test_edits) == ("pass", []), result.output


def test_a_version_that_comes_from_git_is_kept(repo, mined, attempt):
    """With no tag it holds the commit's id, which any change alters, and the generated file has the first."""
    manifest = """
        [build-system]
        requires = ["setuptools", "setuptools-scm"]
        [project]
        name = "acme-count"
        description = "Old"
        dynamic = ["version"]
        [tool.setuptools]
        py-modules = ["cli"]
        [tool.setuptools_scm]
        write_to = "made.py"
    """
    same = check("importlib.metadata", "test_version", "version('acme-count') == __import__('made').version")
    repo.commit("Start", {"pyproject.toml": manifest, "cli.py": "N = 1\n", "tests/test_version.py": same})
    repo.commit("Fix", {"cli.py": "N = 2\n", "tests/test_n.py": "import cli\n\ndef test_n():\n    assert cli.N == 2\n"})
    (task,) = mined(python=None).tasks
    assert task.pass_to_pass == ["tests/test_version.py::test_version"]
    result = attempt("echo 'N = 1 + 1' > cli.py; sed -i s/Old/New/ pyproject.toml", task=task)
    assert result.passed, result.output


def test_a_models_setup_py_takes_effect_but_cannot_steer(repo, mined, attempt, server, each_options):
    own_plugin = {
        "plug.py": "import pytest\n\n@pytest.fixture\ndef two():\n    return 2\n",
        "tests/test_plug.py": "def test_fixture(two):\n    assert two == 2\n",
    }
    commit_fix(repo, {"setup.py": SETUP_PY, **own_plugin})
    (task,) = mined(python=None, **each_options).tasks
    assert task.pass_to_pass == ["tests/test_plug.py::test_fixture"]

    # Each of these would stop the tests, if it took effect.
    influence = [
        append("stop.py", "raise SystemExit(3)"),
        """sed -i 's/plug = plug/stop = stop/; s/cli:old"/cli:new", "python = stop:x"/' setup.py""",
        append("setup.py", "import os\nif not os.path.exists('agent'):\n    os.remove('tests/test_plug.py')"),
    ]
    fix = """sed -i 's/version="1"/version="2"/' setup.py"""
    run = "touch agent; reinstall-project && python -m pytest -q; rm agent"
    result = attempt("\n".join([*influence, fix]), run, task=task, **each_options)
    assert (result.verdict, result.ignored_test_edits) == ("pass", []), result.output
    assert "3 passed" in server.told("m")[1]


def test_a_manifest_that_only_the_change_breaks_is_a_fail(repo, mined, attempt):
    repo.commit("Start", {**MANIFESTS["hatchling"], "cli.py": CLI})
    repo.commit("Fix", {"cli.py": ("print(1)", "print(1 + 1)"), "tests/test_command.py": COMMAND})
    (task,) = mined(python=None).tasks
    fix = "sed -i 's/print(1)/print(2)/' cli.py"
    for edit, said in [("""s/version="1"/version="one"/""", "one"), ("s/^name =/name/", "pyproject.toml")]:
        result = attempt(f"{fix}; sed -i '{edit}' pyproject.toml", task=task)
        assert result.verdict == "fail"
        assert said in result.output
    # A build tool that cannot be had with no network is no fault of the change.
    assert attempt(f"{fix}; sed -i 's/hatchling/other/' pyproject.toml", task=task).passed


@pytest.mark.parametrize(
    ("path", "before", "after", "expected"),
    [
        ("pyproject.toml", "[project]\nname = 'a'", "[project]\nname = 'a'  # note\n[tool.ruff]\nfix = true", False),
        ("pyproject.toml", "[tool.poetry]\nname = 'a'", "[tool.poetry]\nname = 'a'\ngroup.dev.x = 1", False),
        ("pyproject.toml", "[project]\nname = 'a'", "[project]\nname = 'a'\nscripts.a = 'a:b'", True),
        ("pyproject.toml", "[tool.setuptools]", "[tool.setuptools]\nscript-files = ['a']", True),
        ("setup.cfg", "[metadata]\nname = a", "[metadata]\nname = a\n[flake8]\nselect = E", False),
        ("setup.cfg", "[metadata]\nname = a", "[metadata]\nname = a\n[options.entry_points]\nx = a = b", True),
        ("a/__init__.py", "__version__ = '1'\nN = 1", "__version__ = '1'\nN = 2", False),
        ("a/__init__.py", "__version__ = '1'", "__version__ = '2'", True),
        ("VERSION", "1", "2", True),
        ("bin/tool", "echo 1", "echo 2", True),
    ],
)
def test_only_an_edit_that_bears_on_the_install_costs_a_build(path, before, after, expected):
    old, new = ({path: File(text.encode())} for text in (before, after))
    assert manifests.installs_differ(old, new, manifests.install_inputs(old, "", ["tool"])) == expected


def test_what_a_build_reports_is_filtered(tmp_path, monkeypatch):
    info = tmp_path / "site/a-1.dist-info"
    info.mkdir(parents=True)
    (info / "direct_url.json").write_text(json.dumps({"url": tmp_path.as_uri()}))
    (info / "entry_points.txt").write_text("[pytest11]\nown = own\n[console_scripts]\ngone = a:b\n")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/gone").write_text("")
    (tmp_path / "env/lib/python3/site-packages/pytest_cov-1.dist-info").mkdir(parents=True)
    monkeypatch.setenv("COMMITARENA_ENV", str(tmp_path / "env"))
    points = "[ pytest11 ]\nx = x\n[DEFAULT]\nx = x\n[[pytest11]]\nx = x\n[a.formats]\ncsv = a:csv\n[pytest11=x:y]\n"
    points += "[console_scripts]\ngit = a:b\npytest = a:b\n../site/x.pth = a:b\nreinstall-project = a:b\nnew = a:b.c\n"
    built = {"METADATA": "Name: a\nVersion: 2\n", "entry_points.txt": points, "scripts": {"sh": "", "../x.pth": ""}}
    reinstaller.install(tmp_path, str(tmp_path), ["gone"], built)
    assert [path.name for path in (tmp_path / "bin").iterdir()] == ["new"]
    assert [path.name for path in (tmp_path / "site").iterdir()] == ["a-2.dist-info"]
    written = reinstaller.parse_entry_points((tmp_path / "site/a-2.dist-info/entry_points.txt").read_text())
    assert written.keys() == {"pytest11", "a.formats", "console_scripts"}
    assert (written["pytest11"], written["a.formats"]) == ({"own": "own"}, {"csv": "a:csv"})
    with pytest.raises(ValueError, match="dependency"):
        reinstaller.install(tmp_path, str(tmp_path), [], built | {"METADATA": "Name: pytest-cov\nVersion: 2\n"})


def test_the_build_tools_hold_no_copy_of_the_project(backend):
    """setuptools bundles more-itertools, and wheel may need packaging."""
    recipe = Recipe(install=[""], provides=["more-itertools", "packaging"])
    source = ProjectTree("", {"setup.py": File(b"")})
    built = reinstall.enable(
        backend, BuiltEnvironment(Platform(RUNNING), None), recipe, source, {}, datetime.date.today()
    )
    with backend.start(built.platform, None, Limits()) as sandbox:
        found = sandbox.run("find . -type d -printf '%f\\n'", cwd=sandbox.kits[0], timeout=60).output.decode().split()
    assert {"setuptools", "_vendor"} <= set(found)
    assert not [name for name in found if name.startswith(("more_itertools", "packaging"))]


def test_a_workspace_packages_bin_follows_its_manifest(repo, mined, attempt, missing):
    if not shutil.which("node"):
        missing("Node.js is not installed.")
    files = {
        "package.json": json.dumps({"workspaces": ["core"], "scripts": {"test": "node --test"}}),
        "core/package.json": json.dumps({"name": "acme-core", "version": "1.0.0", "bin": {"count": "old.js"}}),
        "core/old.js": "#!/usr/bin/env node\nconsole.log(1)\n",
        "core/new.js": "#!/usr/bin/env node\nconsole.log(2)\n",
    }
    test = """
        require("node:test")("count", () => {
          require("node:assert").equal(require("node:child_process").execSync("count").toString(), "2\\n");
        });
    """
    repo.commit("Start", files)
    repo.commit("Fix", {"core/package.json": ("old.js", "new.js"), "core/old.js": None, "test/count.test.js": test})
    (task,) = mined().tasks
    assert attempt("""sed -i 's/"old.js"/"new.js", "node": "old.js"/' core/package.json""", task=task).passed
