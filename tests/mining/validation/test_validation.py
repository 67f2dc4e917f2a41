"""Which commits become tasks, and with which tests."""

import socket

import pytest

from pytest_commitarena import run_task
from pytest_commitarena.mining.rejections import Reason
from pytest_commitarena.mining.validation import suite_runs
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks.model import to_changes
from tests.support.repos import check

START = {
    "lib/__init__.py": "",
    "lib/m.py": "def f():\n    return 1\n",
    "tests/test_old.py": check("lib.m", "test_old", "f()"),
}
FIX = {"lib/m.py": ("1", "2")}
NEW = {"tests/test_new.py": check("lib.m", "test_new", "f() == 2")}


@pytest.fixture
def one(repo, mined):
    """Mine a history of a start and one fix."""

    def run(fix, start=(), message="Fix", **settings):
        repo.commit("Start", START | dict(start))
        commit = repo.commit(message, fix)
        found = mined(**settings)
        return found.tasks[0] if found.tasks else found.reasons[commit]

    return run


def test_a_fix_with_a_test_is_a_task(one, repo):
    task = one(FIX | NEW | {"CHANGES.md": "Fixed.\n"})
    assert task.id == f"project-{repo.git('rev-parse', 'HEAD')[:8]}"
    assert (task.fail_to_pass, task.pass_to_pass) == (
        ["tests/test_new.py::test_new"],
        ["tests/test_old.py::test_old"],
    )
    assert (list(to_changes(task.tests)), list(to_changes(task.fix))) == (
        ["tests/test_new.py"],
        ["CHANGES.md", "lib/m.py"],
    )
    assert task.labels == ["giveaway"]


@pytest.mark.parametrize(
    ("fix", "reason"),
    [
        (FIX, Reason.NO_TESTS),
        (NEW | {"README.md": "Words.\n"}, Reason.NO_SOURCE),
        (NEW | {"lib/m.py": "x = 1\n" * 300}, Reason.TOO_LARGE),
        (FIX | {"tests/test_new.py": check("lib.m", "test_new", "f()")}, Reason.PASSES_BEFORE),
        (FIX | {"tests/test_new.py": check("lib.m", "test_new", "f() == 3")}, Reason.FAILS_AFTER),
        (FIX | {"tests/test_new.py": "import pytest\npytest.importorskip('absent')\n"}, Reason.NOT_RUN),
        (FIX | NEW | {"tests/conftest.py": "import absent\n"}, Reason.NO_START),
        (
            {"lib/m.py": ("1", "0"), "tests/test_new.py": check("lib.m", "test_new", "f() == 0")},
            Reason.BREAKS,
        ),
    ],
)
def test_each_other_commit_has_its_reason(one, fix, reason):
    assert one(fix) == reason


def test_tests_have_no_network(one, mined):
    with socket.create_server(("127.0.0.1", 0)) as server:
        test = "import socket\n" + check(
            "lib.m", "test_new", f"f() == 2 and socket.create_connection({server.getsockname()})"
        )
        assert one(FIX | {"tests/test_new.py": test}) == Reason.FAILS_AFTER
        assert mined(sandbox="unconfined").tasks, "Without a sandbox the same test must reach the server."


@pytest.mark.parametrize(
    "bug",
    [
        "import signal, time; signal.pthread_sigmask(0, signal.valid_signals()); time.sleep(99)",
        "import os; os.abort()",
    ],
)
def test_a_test_that_hangs_or_crashes_before_the_fix_is_one_to_fix(one, bug):
    start = {"lib/g.py": f"def g():\n    {bug}\n"}
    task = one(
        {"lib/g.py": "def g():\n    return 1\n", "tests/test_a.py": check("lib.g", "test_g", "g()")},
        start,
        test_timeout=0.5,
    )
    assert (task.fail_to_pass, task.pass_to_pass) == (
        ["tests/test_a.py::test_g"],
        ["tests/test_old.py::test_old"],
    )


def test_only_the_first_hang_gets_the_full_limit(one, monkeypatch):
    limits, run = [], TaskEnv.run

    def record(self, changes, *arguments, **options):
        result = run(self, changes, *arguments, **options)
        limits.extend(self.task.test_timeout for outcome in result.outcomes.values() if outcome == "timeout")
        return result

    monkeypatch.setattr(TaskEnv, "run", record)
    monkeypatch.setattr(suite_runs, "_SHORTEST_LIMIT_S", 1)
    tests = check("lib.g", "test_g", "g()") + "def test_h():\n    assert g()\ndef test_i():\n    pass\n"
    fix = {"lib/g.py": "def g():\n    return 1\n", "tests/test_a.py": tests}
    task = one(fix, {"lib/g.py": "import time\ndef g():\n    time.sleep(99)\n"}, test_timeout=2)
    assert task.fail_to_pass == ["tests/test_a.py::test_g", "tests/test_a.py::test_h"]
    assert ("tests/test_a.py::test_i" in task.pass_to_pass, task.test_timeout, limits) == (True, 2, [2, 1, 1])


def test_limits_are_stored_longer_where_the_fix_needs_it_and_hanging_tests_are_left_out(one):
    slow = "import time\ndef test_slow():\n    time.sleep(0.7)\ndef test_stuck():\n    time.sleep(99)\n"
    task = one(FIX | NEW, {"tests/test_slow.py": slow}, test_timeout=0.6)
    assert task.test_timeout >= 2.1
    assert "tests/test_slow.py::test_slow" in task.pass_to_pass
    assert task.left_out == ["tests/test_slow.py::test_stuck"]


def test_a_conftest_that_needs_the_fix_gives_a_labelled_task_with_a_short_prompt(one):
    many = "import pytest\n@pytest.mark.parametrize('x', range(500))\ndef test_many(x): pass\n"
    fix = {
        "lib/m.py": "def f():\n    return 2\ndef helper(): pass\n",
        "tests/conftest.py": "from lib.m import helper\n",
    }
    task = one(fix | NEW, {"tests/test_many.py": many}, message="Add a helper")
    assert (len(task.fail_to_pass), task.labels) == (502, ["feature", "blocked_suite"])
    assert task.prompt.index("test_new") < task.prompt.index("test_many")
    assert len(task.prompt) < 3000


def test_a_name_that_the_prompt_never_shows_is_labelled(one):
    padding = "".join(f"# A long line of padding, so that the prompt cuts the diff: {n}\n" for n in range(200))
    test = (
        f"import lib.m\ndef test_new():\n    assert lib.m.f() == 2\n{padding}def unused():\n    lib.m.unguessable()\n"
    )
    task = one({"lib/m.py": "def f():\n    return 2\ndef unguessable(): pass\n", "tests/test_new.py": test + padding})
    assert "hidden_name" in task.labels


def test_only_stable_tests_of_the_projects_own_selection_are_listed(one):
    unstable = """
        import os, subprocess, sys, pytest
        @pytest.mark.parametrize("x", ["fixed", os.urandom(8).hex()])
        def test_id(x): pass
        @pytest.mark.parametrize("x", range(40))
        def test_coin(x): assert x == 0 or os.urandom(1)[0] % 2
        def test_order():
            assert int(subprocess.check_output([sys.executable, "-c", "print(hash('a'))"])) == hash("a")
            assert os.environ["TZ"] == "UTC"
    """
    start = {
        "pytest.ini": "[pytest]\naddopts = -x -m 'not stress' --doctest-modules\nmarkers = stress\n",
        "lib/doctested.py": '"""\n>>> 1\n1\n"""\n',
        "tests/test_a.py": "import pytest\ndef test_fails(): assert 0\n@pytest.mark.stress\ndef test_stress(): pass\n",
        "tests/test_more.py": "def test_unwanted(): pass\n",
        "tests/test_u.py": unstable,
    }
    ids = ["a b", "x]::y", "<b>&"]
    test = (
        f"import pytest\nfrom lib.m import f\n@pytest.mark.parametrize('x', {ids})\ndef test_new(x): assert f() == 2\n"
    )
    task = one(FIX | {"tests/test ü.py": "", "tests/test_ü x.py": test}, start, test_args="-k 'not unwanted'")
    assert set(task.fail_to_pass) == {f"tests/test_ü x.py::test_new[{x}]" for x in ids}
    assert task.pass_to_pass == ["tests/test_old.py::test_old", "tests/test_u.py::test_order"]


def test_files_that_cannot_be_loaded_are_left_out_and_named(one):
    start = {"tests/test_sub.py": "open('vendor/absent')\n", "tests/test_exit.py": "import os\nos._exit(3)\n"}
    assert one(FIX | NEW, start).left_out == ["tests/test_exit.py", "tests/test_sub.py"]


def test_odd_files_and_the_users_recipe_reach_the_task_and_its_attempts(repo, one, options):
    source = b"# coding: latin-1\r\n# \xe9\r\ndef f():\r\n    return 1\r\n"
    (repo.path / "link").symlink_to("lib/m.py")
    start = {"lib/m.py": source, ".gitattributes": "tests export-ignore\n"}
    start |= {"lib/mail.txt": "Daer user\n", "lib/testing/__init__.py": "VALUE = 1\n"}
    test = r"""
        import os, urllib.request
        from lib import m, made, testing
        def test_new():
            assert m.f() == made.N == testing.VALUE and "Dear" in open("lib/mail.txt").read()
            assert open("tests/d.bin", "rb").read() == b"\xff\0" and b"\xe9\r\n" in open("link", "rb").read()
            assert os.environ["MODE"] == "a=b c" and urllib.request.urlopen("http://127.0.0.1:8123")
    """
    fix = {
        "lib/m.py": ("return 1", "return 2"),
        "lib/mail.txt": "Dear user\n",
        "lib/testing/__init__.py": "VALUE = 2\n",
    }
    service = (  # Its `mkdir` fails unless each run has a fresh sandbox.
        "mkdir /tmp/www && (python -m http.server -d /tmp/www 8123 >/dev/null 2>&1 &); "
        "until (: </dev/tcp/127.0.0.1/8123); do sleep .02; done"
    )
    recipe = {"setup": "echo N = 2 > lib/made.py", "test_env": {"MODE": "a=b c"}, "services": [service]}
    task = one(fix | {"tests/d.bin": b"\xff\0", "tests/test_new.py": test}, start, **recipe)
    assert list(to_changes(task.fix)) == ["lib/m.py", "lib/mail.txt"]  # Only the tests use `lib/testing`.
    assert to_changes(task.fix)["lib/m.py"].data == source.replace(b"return 1", b"return 2")
    assert task.environment.recipe.test_env == {"MODE": "a=b c"}
    assert run_task(task, "builtin/gold", **options).passed
