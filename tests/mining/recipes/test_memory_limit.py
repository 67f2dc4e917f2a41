"""A suite that does not fit into the sandbox's memory."""

from pytest_commitarena import run_task

SCRIPT = """head -c 80M /dev/zero > large && sh lib.sh || failure='<failure/>'
echo "<testsuite><testcase classname='a' name='large'>$failure</testcase></testsuite>" > tests/report.xml
"""
LARGE_TEST = """import time
from lib import TOP

def test_large():
    held = b"x" * (200 << 20)
    time.sleep(0.3)
    assert TOP == 2
"""


def test_mining_stores_the_memory_that_the_tests_need_and_scoring_uses_it(repo, mined, options):
    script = SCRIPT.replace("tests/report.xml", "/dev/null")
    repo.commit("Start", {"lib.sh": "exit 1\n", "tests/run.sh": script})
    repo.commit("Fix", {"lib.sh": "exit 0\n", "tests/run.sh": SCRIPT})
    (task,) = mined(memory="128m", test_command="sh tests/run.sh").tasks
    assert task.environment.recipe.memory == 256 << 20
    assert run_task(task, "builtin/gold", memory="128m", **options).verdict == "pass"


def test_pytests_suite_gets_more_memory_too(repo, mined):
    repo.commit("Start", {"lib.py": "TOP = 1\n", "tests/test_lib.py": "def test_small():\n    pass\n"})
    repo.commit("Fix", {"lib.py": "TOP = 2\n", "tests/test_large.py": LARGE_TEST})
    (task,) = mined(memory="192m").tasks
    assert (task.environment.recipe.memory, task.fail_to_pass) == (384 << 20, ["tests/test_large.py::test_large"])
