"""examples/hooks.py adds a runner, conventions, a sandbox, a contestant and a check, and sees each result."""

import shutil
from pathlib import Path

import pytest

from pytest_commitarena import ArenaError, mine
from tests.support.driving import Runs, commitarena
from tests.support.languages import JUNIT
from tests.support.repos import Repo
from tests.support.sample import FIX
from tests.support.server import says

PLUGIN = Path(__file__).parents[2] / "examples/hooks.py"


def test_the_example_plugin_works_on_workers_too(tmp_path, server, get_backend, missing):
    get_backend("bubblewrap")
    (shutil.which("cc") and shutil.which("make")) or missing("cc or make is not installed")
    repo = Repo(tmp_path / "gauge")
    repo.commit("Start", JUNIT.files | {"Makefile": "check:\n\tsh ci.sh\n"})
    repo.commit("Fix", JUNIT.fix | JUNIT.tests)
    done = commitarena("mine", "gauge", "--sandbox=bubblewrap", cwd=tmp_path)
    assert "has tests that no runner knows" in done.text
    assert "`test-command`" in done.text
    assert commitarena("mine", "gauge", "--sandbox=quick", f"--plugins={PLUGIN}", cwd=tmp_path).status == 0

    runs = Runs(tmp_path, tmp_path / "tasks", server, {"sandbox": "quick", "harness": "one-command"})
    assert "There is no harness `one-command`" in runs(["m"]).text
    litter = "mkdir check-output; echo 'left ' > check-output/log.c; "  # The check would name it, if it were scored.
    server.scripts["m"] = [says(f"{litter}cat > gauge.h <<'END'\n{JUNIT.fix['gauge.h']}int unused; \nEND")]
    for _ in range(2):
        runs(["m", "builtin/noop"], "-n1", plugins=PLUGIN)
    assert runs.verdicts() == {"m": "pass", "builtin/noop": "fail"}
    assert (tmp_path / "fixed.txt").read_text() == f"openai/m {runs.lines()[0]['task_id']}\n"
    notes = {line["contestant"]: line["worth_a_look"] for line in runs.lines()}
    assert notes == {"openai/m": ["a line ends in a space: gauge.h:4:int unused;"], "builtin/noop": []}


CHECKS = """
from pytest_commitarena.hooks import Findings

class Broken:
    name = "broken"
    def run(self, task_env, changes):
        raise ValueError("no linter here")

class OwnSimilarity:
    name = "similarity"
    def run(self, task_env, changes):
        return Findings(worth_a_look=[f"changed {path}" for path in changes])

def pytest_commitarena_checks():
    return [Broken(), OwnSimilarity()]
"""


def test_a_check_that_raises_leaves_the_pass_and_one_with_a_built_in_name_replaces_it(attempt, tmp_path):
    usual = attempt(FIX)
    assert (usual.verdict, usual.worth_a_look, usual.similarity is None) == ("pass", [], False)

    plugin = tmp_path / "own_checks.py"
    plugin.write_text(CHECKS)
    result = attempt(FIX, plugins=[str(plugin)])
    failure, note = result.worth_a_look
    assert (result.verdict, result.similarity, note) == ("pass", None, "changed gauge/limits.py")
    assert "the check `broken` failed" in failure
    assert "no linter here" in failure


OUTDATED = {
    "entrant": "def pytest_commitarena_contestant(entrant): ...",
    "Entrant": "from pytest_commitarena.hooks import Entrant",
    "steers": """from pytest_commitarena.hooks import JUnit
class Own(JUnit):
    def steers(self, source, environment, path, file): ...
def pytest_commitarena_runners():
    return [Own()]
""",
}


@pytest.mark.parametrize("name", OUTDATED)
def test_a_plugin_that_uses_a_removed_name_is_refused_with_the_remedy(name, tmp_path):
    plugin = tmp_path / "outdated.py"
    plugin.write_text(OUTDATED[name])
    with pytest.raises(ArenaError, match=rf"(?s)[`']{name}[`'].*CHANGELOG.md"):
        mine(tmp_path, plugins=[str(plugin)])
