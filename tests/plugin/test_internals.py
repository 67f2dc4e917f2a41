"""The private parts of pytest, xdist and pytest-html that plugin/internals.py uses are still there."""

import ast
import json
from pathlib import Path

import pytest

from pytest_commitarena.plugin import internals
from tests.support.driving import finish, start
from tests.support.repos import write

# Each is evaluated on the controller of a real session with a worker and a page, after its one test has run.
PROBES = {
    "Config._inicfg": "'xfail_strict' in (config._inicfg if hasattr(config, '_inicfg') else config.inicfg)",
    "Config._inicache": "isinstance(config._inicache, dict)",
    "Config.workerinput": "dict(report.user_properties)['workerinput']['probe'] == 'sent'",
    "Skipped._use_item_location": "pytest.skip.Exception('', _use_item_location=True)._use_item_location",
    "TerminalReporter.showfspath": "hasattr(reporter, 'showfspath')",
    "TerminalReporter._show_progress_info": "hasattr(reporter, '_show_progress_info')",
    "TerminalReporter._report_keyboardinterrupt": "callable(reporter._report_keyboardinterrupt)",
    "TerminalReporter.stats": "[one.when for one in reporter.stats['']] == ['setup', 'teardown']",
    "BaseReport._reports": "any(report.nodeid in getattr(one, '_reports', ()) for one in html_plugins)",
    "the plugin name dsession": "config.pluginmanager.has_plugin('dsession')",
    "TestReport.node": "report.node is node",
    "WorkerController.workerinput": "isinstance(node.workerinput, dict)",
    "WorkerController.gateway": "node.gateway.id == 'gw0' and callable(node.gateway.newchannel)",
}

CONFTEST = """
import json, pathlib, pytest
from pytest_commitarena.plugin.internals import html_report_plugins

seen = {"pytest": pytest}

def pytest_configure_node(node):
    seen["node"] = node
    getattr(node, "workerinput", {})["probe"] = "sent"

def pytest_runtest_logreport(report):
    seen["report"] = report

def pytest_terminal_summary(terminalreporter, config):
    names = seen | {"config": config, "reporter": terminalreporter, "html_plugins": html_report_plugins(config)}
    found = {}
    for name, probe in json.loads(pathlib.Path("probes.json").read_text()).items():
        try:
            found[name] = bool(eval(probe, names))
        except Exception as error:
            found[name] = repr(error)
    pathlib.Path("found.json").write_text(json.dumps(found))
"""

TEST = """
def test_it(record_property, pytestconfig):
    record_property("workerinput", {"probe": pytestconfig.workerinput["probe"]})
"""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("internals")
    files = {"conftest.py": CONFTEST, "test_it.py": TEST, "pytest.ini": "[pytest]\nxfail_strict = true\n"}
    write(folder, files | {"probes.json": json.dumps(PROBES)})
    done = finish(start("pytest", "-n1", "--html=page.html", "--assert=plain", "--basetemp=temp", cwd=folder))
    assert (folder / "found.json").exists(), done.output
    return json.loads((folder / "found.json").read_text())


@pytest.mark.parametrize("name", PROBES)
def test_it_is_still_there(found, name):
    assert found[name] is True, f"{name} is gone or has changed ({found[name]}). Update plugin/internals.py."


def private_names(path):
    """Yield the private attributes and keywords that a file uses on objects other than `self`."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("self", "os"):
            name = node.attr
        elif isinstance(node, ast.keyword):
            name = node.arg or ""
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr", "setattr"):
            name = ast.unparse(node.args[1]).strip("'")
        else:
            continue
        if name == "workerinput" or (name.startswith("_") and not name.endswith("__")):
            yield name


def test_only_one_module_uses_them_and_each_has_a_probe():
    used = {path.name: set(private_names(path)) for path in Path(internals.__file__).parent.rglob("*.py")}
    probed = {name.rpartition(".")[2] for name in PROBES}
    assert {"_inicfg", "_reports", "_use_item_location"} <= used["internals.py"] <= probed
    assert [name for name, private in used.items() if private] == ["internals.py"]
