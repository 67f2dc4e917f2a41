"""Which commits become tasks, and with which tests."""

import dataclasses
import socket

import pytest

from pytest_commitarena import run_task
from pytest_commitarena.mining import outcomes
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
        (FIX, outcomes.NO_TESTS),
        (NEW | {"README.md": "Words.\n"}, outcomes.NO_SOURCE),
        (NEW | {"lib/m.py": "x = 1\n" * 300}, outcomes.TOO_LARGE),
        (FIX | {"tests/test_new.py": check("lib.m", "test_new", "f()")}, outcomes.PASSES_BEFORE),
        (FIX | {"tests/test_new.py": check("lib.m", "test_new", "f() == 3")}, outcomes.FAILS_AFTER),
        (FIX | {"tests/test_new.py": "import pytest\npytest.importorskip('absent')\n"}, outcomes.NOT_RUN),
        (FIX | NEW | {"tests/conftest.py": "import absent\n"}, outcomes.NO_START),
        (
            {"lib/m.py": ("1", "0"), "tests/test_new.py": check("lib.m", "test_new", "f() == 0")},
            outcomes.BREAKS,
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
        assert one(FIX | {"tests/test_new.py": test}) == outcomes.FAILS_AFTER
        assert mined(sandbox="unconfined").tasks, "Without a sandbox the same test must reach the server."


def test_odd_ids_are_kept_whole(one):
    ids = ["a b", "x]::y", "<b>&"]
    test = (
        f"import pytest\nfrom lib.m import f\n@pytest.mark.parametrize('x', {ids})\ndef test_new(x):\n"
        "    assert f() == 2\n"
    )
    assert set(one(FIX | {"tests/test ü.py": "", "tests/test_ü x.py": test}).fail_to_pass) == {
        f"tests/test_ü x.py::test_new[{x}]" for x in ids
    }


def test_bytes_links_and_export_ignore_survive(repo, mined, options):
    source = b"# coding: latin-1\r\n# \xe9\r\ndef f():\r\n    return 1\r\n"
    (repo.path / "link").symlink_to("lib/m.py")
    repo.commit("Start", START | {"lib/m.py": source, ".gitattributes": "tests export-ignore\n"})
    claim = r"f() == 2 and open('tests/d.bin', 'rb').read() == b'\xff\0' and b'\xe9\r\n' in open('link', 'rb').read()"
    repo.commit(
        "Fix",
        {
            "lib/m.py": ("return 1", "return 2"),
            "tests/d.bin": b"\xff\0",
            "tests/test_new.py": check("lib.m", "test_new", claim),
        },
    )
    task = mined().tasks[0]
    assert to_changes(task.fix)["lib/m.py"].data == source.replace(b"return 1", b"return 2")
    assert run_task(task, "builtin/gold", **options).passed


@pytest.mark.parametrize(
    "bug",
    [
        "while True: pass",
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
    tests = check("lib.g", "test_g", "g()") + "def test_h():\n    assert g()\ndef test_i():\n    pass\n"
    fix = {"lib/g.py": "def g():\n    return 1\n", "tests/test_a.py": tests}
    task = one(fix, {"lib/g.py": "import time\ndef g():\n    time.sleep(99)\n"}, test_timeout=3)
    assert task.fail_to_pass == ["tests/test_a.py::test_g", "tests/test_a.py::test_h"]
    assert ("tests/test_a.py::test_i" in task.pass_to_pass, task.test_timeout, limits) == (True, 3, [3, 2, 2])


def test_limits_are_stored_longer_where_the_fix_needs_it_and_hanging_tests_are_left_out(one):
    slow = "import time\ndef test_slow():\n    time.sleep(0.7)\ndef test_stuck():\n    time.sleep(99)\n"
    task = one(FIX | NEW, {"tests/test_slow.py": slow}, test_timeout=0.6)
    assert task.test_timeout >= 2.1
    assert "tests/test_slow.py::test_slow" in task.pass_to_pass
    assert task.left_out == ["tests/test_slow.py::test_stuck"]


def test_unstable_functions_are_dropped_whole(one):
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
    assert one(FIX | NEW, {"tests/test_u.py": unstable}).pass_to_pass == [
        "tests/test_old.py::test_old",
        "tests/test_u.py::test_order",
    ]


def test_the_projects_selection_stays_and_its_early_exit_goes(one):
    start = {
        "pytest.ini": "[pytest]\naddopts = -x -m 'not stress'\nmarkers = stress\n",
        "tests/test_a.py": (
            "import pytest\ndef test_always_fails(): assert 0\n@pytest.mark.stress\ndef test_stress(): pass\n"
        ),
    }
    assert one(FIX | NEW, start).pass_to_pass == ["tests/test_old.py::test_old"]


def test_test_args_say_what_the_suite_is(one):
    task = one(FIX | NEW, {"tests/test_more.py": "def test_more(): pass\n"}, test_args="-k 'not old'")
    assert task.pass_to_pass == ["tests/test_more.py::test_more"]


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
    padding = "".join(
        f"def test_{n}():\n    assert lib.m.f() == 2, 'a long line of padding, number {n}'\n" for n in range(200)
    )
    test = f"import lib.m\n{padding}def test_odd():\n    lib.m.unguessable()\n{padding.replace('test_', 'test_b')}"
    assert (
        "hidden_name"
        in one({"lib/m.py": "def f():\n    return 2\ndef unguessable(): pass\n", "tests/test_new.py": test}).labels
    )


def test_files_that_cannot_be_loaded_are_left_out_and_named(one):
    start = {"tests/test_sub.py": "open('vendor/absent')\n", "tests/test_exit.py": "import os\nos._exit(3)\n"}
    assert one(FIX | NEW, start).left_out == ["tests/test_exit.py", "tests/test_sub.py"]


def test_a_fix_may_lie_in_a_template(one):
    fix = {
        "lib/mail.txt": "Dear user\n",
        "tests/test_new.py": check("os", "test_new", "'Dear' in __builtins__['open']('lib/mail.txt').read()"),
    }
    assert list(to_changes(one(fix, {"lib/mail.txt": "Daer user\n"}).fix)) == ["lib/mail.txt"]


def test_a_shipped_testing_package_is_source(one):
    start = {"lib/testing/__init__.py": "VALUE = 1\n"}
    task = one(
        {
            "lib/testing/__init__.py": "VALUE = 2\n",
            "tests/test_new.py": check("lib.testing", "test_new", "VALUE == 2"),
        },
        start,
    )
    assert list(to_changes(task.fix)) == ["lib/testing/__init__.py"]


def test_doctests_in_source_are_not_scored(one):
    start = {"pytest.ini": "[pytest]\naddopts = --doctest-modules\n", "lib/d.py": '"""\n>>> 1\n1\n"""\n'}
    assert one(FIX | NEW, start).pass_to_pass == ["tests/test_old.py::test_old"]


def test_setup_and_test_env_are_stored_and_used(one, options):
    test = "import os\n" + check(
        "lib.made", "test_new", "__import__('lib.m').m.f() == N and os.environ['MODE'] == 'a=b c'"
    )
    task = one(FIX | {"tests/test_new.py": test}, setup="echo N = 2 > lib/made.py", test_env={"MODE": "a=b c"})
    assert run_task(task, "builtin/gold", **options).passed
    assert dataclasses.asdict(task.environment.recipe)["test_env"] == {"MODE": "a=b c"}


def test_a_service_is_fresh_for_each_stage(one):
    service = (
        "mkdir /tmp/www && (python -m http.server -d /tmp/www 8123 >/dev/null 2>&1 &); "
        "until (: </dev/tcp/127.0.0.1/8123); do sleep .02; done"
    )
    test = "from urllib.request import urlopen\n" + check(
        "lib.m", "test_new", "urlopen('http://127.0.0.1:8123') and f() == 2"
    )
    assert one(FIX | {"tests/test_new.py": test}, services=[service]).fail_to_pass
