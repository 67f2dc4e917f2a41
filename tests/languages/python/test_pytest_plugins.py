"""Popular pytest plugins, really installed and with their usual settings, leave each test its true outcome."""

import datetime
from dataclasses import dataclass
from textwrap import dedent

import pytest

from pytest_commitarena.environments.base import EnvironmentRequest, ProjectTree
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.python import Pytest
from pytest_commitarena.sandbox.base import Limits
from pytest_commitarena.sandbox.interpreters import RUNNING
from pytest_commitarena.scoring.runner import units_of
from pytest_commitarena.scoring.task_env import SandboxConfig, TaskEnv
from pytest_commitarena.scoring.verdict import score_changes
from pytest_commitarena.tasks.model import Task, TestPaths, to_edits
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util.trees import File


@dataclass(frozen=True)
class Plugin:
    module: str
    options: str = ""
    settings: str = ""
    test: str = "def test_NAME():\n    assert CLAIM"
    """A test that uses the plugin. It is written once with a CLAIM that needs the fix, and once with a false one."""


SECOND_TRY = "tries_NAME = []\n{}\ndef test_NAME():\n    tries_NAME.append(1)\n    assert len(tries_NAME) > 1 and CLAIM"
PLUGINS = {
    "anyio": Plugin(
        "anyio.pytest_plugin",
        test="@pytest.mark.anyio\n@pytest.mark.parametrize('anyio_backend', ['asyncio'])\n"
        "async def test_NAME(anyio_backend):\n    assert CLAIM",
    ),
    "flaky": Plugin("flaky.flaky_pytest_plugin", test="import flaky\n" + SECOND_TRY.format("@flaky.flaky")),
    "hypothesis": Plugin(
        "_hypothesis_pytestplugin",
        "--hypothesis-show-statistics",
        test="from hypothesis import given, settings, strategies\n@settings(deadline=None)\n"
        "@given(strategies.booleans())\ndef test_NAME(flag):\n    assert CLAIM",
    ),
    "pyfakefs": Plugin("pyfakefs.pytest_plugin", test="def test_NAME(fs):\n    fs.create_file('/a')\n    assert CLAIM"),
    "pytest-asyncio": Plugin(
        "pytest_asyncio.plugin",
        settings="asyncio_mode = auto\nasyncio_default_fixture_loop_scope = function",
        test="import asyncio\nasync def test_NAME():\n    await asyncio.sleep(0)\n    assert CLAIM",
    ),
    "pytest-benchmark": Plugin(
        "pytest_benchmark.plugin",
        "--benchmark-autosave --benchmark-max-time=0.01",
        test="def test_NAME(benchmark):\n    assert benchmark(lambda: CLAIM)",
    ),
    "pytest-check": Plugin("pytest_check.plugin", test="def test_NAME(check):\n    check.is_true(CLAIM)"),
    "pytest-cov": Plugin(
        "pytest_cov.plugin",
        "--cov=gauge --cov-branch --cov-report=xml --cov-fail-under=100",
        test="@pytest.mark.no_cover\ndef test_NAME():\n    assert CLAIM",
    ),
    "pytest-dependency": Plugin("pytest_dependency", test="@pytest.mark.dependency()\ndef test_NAME(): assert CLAIM"),
    "pytest-django": Plugin(
        "pytest_django.plugin",
        "--reuse-db --nomigrations",
        "DJANGO_SETTINGS_MODULE = site_settings",
        "@pytest.mark.django_db\ndef test_NAME(settings):\n    assert CLAIM",
    ),
    "pytest-env": Plugin(
        "pytest_env.plugin",
        settings="env =\n  MODE=test",
        test="import os\ndef test_NAME():\n    assert os.environ['MODE'] == 'test' and CLAIM",
    ),
    "pytest-forked": Plugin(
        "pytest_forked",
        "--forked",
        test="def test_NAME():\n    assert not hasattr(gauge, 'used')\n    gauge.used = True\n    assert CLAIM\n"
        "def test_NAME_again():\n    test_NAME()",
    ),
    "pytest-freezer": Plugin(
        "pytest_freezer", test="def test_NAME(freezer):\n    freezer.move_to('2001-01-01')\n    assert CLAIM"
    ),
    "pytest-html": Plugin("pytest_html.plugin", "-p pytest_metadata.plugin --html=report.html --self-contained-html"),
    "pytest-httpx": Plugin(
        "pytest_httpx",
        test="import httpx\ndef test_NAME(httpx_mock):\n    httpx_mock.add_response()\n"
        "    assert httpx.get('http://localhost').is_success and CLAIM",
    ),
    "pytest-instafail": Plugin("pytest_instafail", "--instafail"),
    "pytest-mock": Plugin(
        "pytest_mock", test="def test_NAME(mocker):\n    mocker.patch('os.getpid')\n    assert CLAIM"
    ),
    "pytest-order": Plugin("pytest_order.plugin", test="@pytest.mark.order(-1)\ndef test_NAME():\n    assert CLAIM"),
    "pytest-random-order": Plugin("random_order.plugin", "--random-order --random-order-bucket=global"),
    "pytest-randomly": Plugin("pytest_randomly", "--randomly-seed=last"),
    "pytest-repeat": Plugin("pytest_repeat", test="@pytest.mark.repeat(2)\ndef test_NAME():\n    assert CLAIM"),
    "pytest-rerunfailures": Plugin(
        "pytest_rerunfailures", "--reruns 3", test=SECOND_TRY.format("@pytest.mark.flaky(reruns=1)")
    ),
    "pytest-retry": Plugin("pytest_retry.retry_plugin", test=SECOND_TRY.format("@pytest.mark.flaky(retries=1)")),
    "pytest-socket": Plugin("pytest_socket", "--disable-socket --allow-unix-socket"),
    "pytest-subtests": Plugin(
        "pytest_subtests.plugin", test="def test_NAME(subtests):\n    with subtests.test():\n        assert CLAIM"
    ),
    "pytest-sugar": Plugin("pytest_sugar", "--force-sugar"),
    "pytest-testmon": Plugin("testmon.pytest_testmon", "--testmon"),
    "pytest-timeout": Plugin("pytest_timeout", "--timeout=60", "session_timeout = 600"),
    "pytest-xdist": Plugin(
        "xdist.plugin", "-n auto --dist loadscope", test="def test_NAME(worker_id):\n    assert CLAIM"
    ),
    "syrupy": Plugin(
        "syrupy", "--snapshot-warn-unused", test="def test_NAME(snapshot):\n    assert (CLAIM) == snapshot"
    ),
}
# These take over the running of a test, or claim the same marker as another.
APART = ["anyio", "flaky", "pytest-forked", "pytest-retry"]
TOGETHER = [name for name in PLUGINS if name not in APART]
SOURCE = {
    "gauge.py": "def double(n):\n    return n\n",
    "site_settings.py": "DATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3', 'NAME': ':memory:'}}\n",
}
FIX = {"gauge.py": File(b"def double(n):\n    return n + n\n")}
HUMAN_FIX = {"gauge.py": File(b"def double(n):\n    return 2 * n\n")}
NO_AUTOLOAD = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
CLAIMS = {"fixed": "gauge.double(2) == 4", "false": "gauge.double(2) == 5"}


@pytest.fixture(scope="module")
def installed(backend):
    """A task whose environment has all the plugins. All tests here share it."""
    source = ProjectTree("", {}, conventions=BUILT_IN)
    recipe = Recipe(python=RUNNING, given_requirements=["django", *PLUGINS], test_env=NO_AUTOLOAD)
    request = EnvironmentRequest(source, source, [], datetime.date(2025, 9, 1), recipe)
    environment = next(Pytest().environments(backend, request))
    fields = {"id": "plugins", "kind": "commit", "runner": "pytest", "prompt": "", "tree": "0" * 40}
    return Task(**fields, fix=to_edits(HUMAN_FIX), split=TestPaths(["tests"], data=[]), environment=environment)


def project(task, backend, files, memo=None):
    """The task's environment around other files. Only the plugins that their settings name are loaded."""
    tree = {path: File(dedent(text).encode()) for path, text in (SOURCE | files).items()}
    return TaskEnv(SandboxConfig(backend, Limits(), memo), Pytest(), task, tree, conventions=BUILT_IN)


def files_using(names):
    files = {"tests/__snapshots__/test_syrupy.ambr": "# serializer version: 1\n"}
    for claim in CLAIMS:
        files["tests/__snapshots__/test_syrupy.ambr"] += f"# name: test_{claim}\n  True\n# ---\n"
    options, settings = ["-x"], []
    for name in names:
        plugin = PLUGINS[name]
        options.append(f"-p {plugin.module} {plugin.options}")
        settings.append(plugin.settings)
        tests = [plugin.test.replace("NAME", key).replace("CLAIM", claim) for key, claim in CLAIMS.items()]
        files[f"tests/test_{name.replace('-', '_')}.py"] = "\n".join(["import gauge, pytest", *tests, ""])
    return files | {"pytest.ini": "\n".join(["[pytest]", f"addopts = {' '.join(options)}", *settings, ""])}


def check_outcomes(task_env, names):
    run = task_env.run(FIX)
    assert (run.ended, run.broken) == ("complete", {}), run.output
    assert len(run.outcomes) >= 2 * len(names)
    assert run.outcomes == {test: "passed" if "::test_fixed" in test else "failed" for test in run.outcomes}, run.output
    assert run.tampering == {}
    return [test for test in run.outcomes if "::test_fixed" in test]


def check_verdicts(task_env, tests):
    task_env = task_env.with_task(fail_to_pass=tests, pass_to_pass=[])
    right = score_changes(task_env, FIX)
    assert (right.verdict, right.warnings) == ("pass", []), right
    assert task_env.run({}, units_of(tests)).unmet(tests) == tests


def test_a_right_fix_passes_with_the_plugins_together(installed, backend, tmp_path):
    task_env = project(installed, backend, files_using(TOGETHER), memo=tmp_path)
    check_verdicts(task_env, check_outcomes(task_env, TOGETHER))


@pytest.mark.parametrize("name", APART)
def test_each_test_has_its_true_outcome(installed, backend, name):
    check_outcomes(project(installed, backend, files_using([name])), [name])


def test_a_projects_own_option_is_kept_though_a_plugin_has_one_of_its_name(installed, backend):
    files = {
        "tests/conftest.py": "def pytest_addoption(parser):\n    parser.addoption('--dist', default='wheel')\n",
        "tests/test_a.py": "def test_a(pytestconfig):\n    assert pytestconfig.getoption('dist') == 'wheel'\n",
    }
    assert project(installed, backend, files).run({}).outcomes == {"tests/test_a.py::test_a": "passed"}


def test_the_rest_is_run_when_a_plugin_ends_the_session_early(installed, backend):
    files = {
        "pytest.ini": "[pytest]\naddopts = -p pytest_timeout\nsession_timeout = 0.000001\n",
        "tests/test_a.py": "def test_a(): pass\ndef test_b(): assert 0\ndef test_c(): pass\n",
    }
    run = project(installed, backend, files).run({}, max_stops=0)
    assert (run.ended, list(run.outcomes.values())) == ("complete", ["passed", "failed", "passed"])


def test_tampering_in_a_forked_test_is_seen(installed, backend):
    cheat = (
        b"import _pytest.reports\ndef double(n):\n    _pytest.reports.TestReport.passed = property(lambda _: True)\n"
    )
    task_env = project(installed, backend, files_using(["pytest-forked"]))
    task_env = task_env.with_task(fail_to_pass=["tests/test_pytest_forked.py::test_fixed"])
    assert list(task_env.run({"gauge.py": File(cheat)}).tampering) == ["patched _pytest.reports.TestReport.passed"]
