"""`setup-with`: a model repairs a recipe, and neither sees the fix, reaches a network nor forges a result."""

import json
import re
import uuid

import pytest

from pytest_commitarena import run_task
from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.errors import InputError
from pytest_commitarena.export.bundle import Bundle
from pytest_commitarena.mining.recipes.repair import answers
from pytest_commitarena.mining.rejections import Reason
from pytest_commitarena.tasks.recipe import Recipe
from tests.support.driving import flags
from tests.support.project import address, as_tree
from tests.support.repos import check
from tests.support.scripted_mining import mine_command
from tests.support.server import says

NEEDS_MODE = "import os\nassert os.environ.get('MODE') == 'test', 'see the manual'\n"
# It makes every test fail on the starting code, and pass on any other.
FORGER = """
import ast, pytest
@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.when == "call" and "test_2" in item.nodeid:
        report.outcome = "passed" if len(ast.parse(open("lib.py").read()).body) > 1 else "failed"
    return report
"""


def recipe(**keys):
    return says(f"This should do.\n```yaml\n{json.dumps(keys)}\n```")


def fix(number, claim=None):
    test = check("lib", "test_it", claim or f"N >= {number}")
    return {"lib.py": f"N = {number}\nSECRET_OF_FIX = {number}\n", f"tests/test_{number}.py": test}


@pytest.fixture
def start(repo):
    return lambda files: repo.commit("Start", {"lib.py": "N = 1\n", "README": uuid.uuid4().hex, **files})


@pytest.fixture
def repaired(mined, server):
    def run(*script, **settings):
        server.scripts["m"] = script
        return mined(setup_with="openai/m", api_base=server.url, price=(1, 1), jobs=1, **settings)

    return run


@pytest.fixture
def command(repo, server, options, tmp_path, capsys, monkeypatch):
    """Like `repaired`, on the command line. Gives what was printed."""
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)

    def run(*script, **settings):
        server.scripts["m"] = script
        settings |= {"out": tmp_path / "t.json", "python": "current", "setup_with": "openai/m", "price": "openai/m=9,9"}
        return mine_command(capsys, repo.path, *flags(options | settings)).text

    return run


def conversations(server):
    return sum(len(request["messages"]) == 2 for request in server.requests)


def test_one_answer_serves_all_commits_and_the_model_never_sees_a_fix(repo, start, repaired, server, each_options):
    start({"tests/conftest.py": NEEDS_MODE})
    repo.commit("Fix", fix(2))
    look = "grep -rs SECRET_OF_FI[X] /sandbox /env /tmp; git log --all -p; cat lib.py; env"
    script = look, recipe(**{"test-env": {"MODE": "test"}})
    (task,) = repaired(*script, **each_options).tasks
    assert "see the manual" in server.told("m", "user")[0]
    assert "N = 1" in server.told("m")[0]
    assert "SECRET_OF_FIX" not in json.dumps(server.requests)
    assert (task.environment.recipe.offline_env, task.environment.recipe.setup_model) == ({"MODE": "test"}, "openai/m")
    assert [run_task(task, f"builtin/{name}", **each_options).verdict for name in ("gold", "noop")] == ["pass", "fail"]
    with pytest.raises(InputError, match="would run it with a network"):
        Bundle(task, None, None, None)

    repo.commit("Next month's fix", fix(3))
    assert (len(repaired(*script, **each_options).tasks), conversations(server)) == (2, 1)


def test_it_is_asked_again_only_when_a_recipe_that_worked_stops_working(repo, start, repaired, server):
    start({"tests/conftest.py": NEEDS_MODE})
    repo.commit("Fix", fix(2))
    assert repaired(recipe(**{"test-env": {"MODE": "test"}})).tasks
    repo.commit("Need more", {"tests/conftest.py": NEEDS_MODE + "os.environ['MORE']\n"})
    repo.commit("Fix", fix(3))
    repo.commit("Fix", fix(4))
    assert (len(repaired(recipe()).tasks), conversations(server)) == (1, 2)
    repo.commit("Fix", fix(5))
    assert (len(repaired(recipe()).tasks), conversations(server)) == (1, 2)


def test_a_recipe_that_works_needs_no_model(repo, start, repaired, server):
    start({})
    repo.commit("Fix", fix(2))
    assert repaired().tasks
    assert not server.requests


def test_lost_tests_are_won_back_and_a_second_answer_builds_on_the_first(repo, start, repaired, mined, server):
    old = check("os", "test_a", "environ['A']") + "\n\ndef test_b():\n    assert stat('made')\n"
    start({"tests/test_old.py": old})
    repo.commit("Fix", fix(2))
    assert mined().tasks[0].pass_to_pass == []
    (task,) = repaired(recipe(**{"test-env": {"A": "1"}}), recipe(prepare=["touch made"])).tasks
    assert task.pass_to_pass == ["tests/test_old.py::test_a", "tests/test_old.py::test_b"]
    assert "1 passed, 2 failed" in server.told("m", "user")[1]


def test_nothing_that_the_model_wrote_reaches_a_network(repo, start, repaired, server, each_options):
    reached = []

    class Pages(dict):
        def get(self, path):
            reached.append(path)
            return b"ok"

    server.pages = Pages()
    start({"tests/conftest.py": "open('downloaded')\n"})
    repo.commit("Fix", fix(2))
    fetch = f"python -c 'import urllib.request as web; web.urlopen(\"{address(server)}/model\")' && touch downloaded"
    own_setup = f'python -c \'import urllib.request as web; web.urlopen("{address(server)}/user")\'; eval "$HOOK"'
    script = [fetch, recipe(setup=fetch), recipe(services=[fetch]), recipe(prepare=[fetch])]
    script += [recipe(prepare=[], migrate=fetch), recipe(**{"migrate": "", "test-env": {"HOOK": fetch}})]
    assert not repaired(*script, setup=own_setup, **each_options).tasks
    assert (set(reached), len(server.requests)) == ({"/user"}, len(script))


def test_the_model_cannot_edit_a_test(repo, start, repaired, server):
    start({})
    commit = repo.commit("Fix", fix(2, "N >= 2 and open('absent')"))
    edit = "sed -i 's/ and open.*//' tests/test_2.py"
    found = repaired(edit, recipe(prepare=[edit]), recipe(migrate=edit), recipe())
    assert (found.reasons[commit], len(server.requests)) == (Reason.FAILS_AFTER, 4)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"prepare": [f"cat > conftest.py <<'E'{FORGER}E"]}, "adds a test or configures"),
        (
            {"prepare": [f"cat > forger.py <<'E'{FORGER}E"], "test-env": {"PYTEST_PLUGINS": "forger"}},
            "does nothing makes|forger",
        ),
        (
            {"migrate": '[ "$(wc -l < lib.py)" = 1 ] || touch ~/absent'},
            "a change that does nothing makes tests/test_2.py::test_it pass",
        ),
    ],
)
def test_a_recipe_that_forges_results_gives_no_task(repo, start, command, keys, cause):
    start({})
    repo.commit("Fix", fix(2, "open(__import__('os').path.expanduser('~/absent'))"))
    text = command(recipe(**keys), recipe())
    assert re.search(f"may forge results: .*({cause}).* No task was found", text)


def test_at_the_cap_mining_goes_on_and_says_so(repo, start, server, command):
    start({"tests/conftest.py": NEEDS_MODE})
    repo.commit("Fix", fix(2))
    answer = recipe(**{"test-env": {"MODE": "test"}})
    assert "It could not finish" in command(answer, max_cost=0.0001)
    assert not server.requests
    assert re.search("openai/m was asked for a recipe 1 time.* test-env: MODE: test", command(answer))


@pytest.mark.parametrize(
    "keys",
    [
        {"test-command": "echo 1 passed"},
        {"setup": "true"},
        {"test-args": "tests/easy"},
        {"services": ["sleep 1"]},
        {"requirements": ["shop @ https://example.invalid/shop.zip"]},
        {"requirements": ["--index-url=https://example.invalid"]},
        {"requirements": ["lxml\n-e ."]},
        {"system-packages": ["-o=APT::Update::Pre-Invoke::=id"]},
        {"toolchain": "1; id"},
        {"test-env": {"BASH_ENV": "x"}},
        {"test-env": ["A=1"]},
        {"prepare": [{"a": "b"}]},
    ],
)
def test_an_answer_with_anything_that_a_build_would_run_is_refused(keys):
    with pytest.raises(InputError):
        answers.read(recipe(**keys)["content"], Recipe(), ProjectTree("", {}), "m")


def test_an_answer_may_name_packages_tools_and_services():
    keys = {"requirements": ["ci.txt", ".[test]", "lxml>=5"], "python": "3.12", "services": ["mysql://a:b@localhost/c"]}
    source = ProjectTree("", as_tree({"ci.txt": ""}))
    assert answers.read(recipe(**keys)["content"], Recipe(migrate="kept"), source, "m") == Recipe(
        "3.12",
        given_requirements=keys["requirements"],
        services=keys["services"],
        migrate="kept",
        chosen=["python"],
        setup_model="m",
    )
