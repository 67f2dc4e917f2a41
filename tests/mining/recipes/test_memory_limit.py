"""A suite that does not fit into the sandbox's memory."""

from pytest_commitarena import run_task

SCRIPT = """head -c 80M /dev/zero > large && sh lib.sh || failure='<failure/>'
echo "<testsuite><testcase classname='a' name='large'>$failure</testcase></testsuite>" > tests/report.xml
"""


def test_mining_stores_the_memory_that_the_tests_need_and_scoring_uses_it(repo, mined, options):
    script = SCRIPT.replace("tests/report.xml", "/dev/null")
    repo.commit("Start", {"lib.sh": "exit 1\n", "tests/run.sh": script})
    repo.commit("Fix", {"lib.sh": "exit 0\n", "tests/run.sh": SCRIPT})
    (task,) = mined(memory="128m", test_command="sh tests/run.sh").tasks
    assert task.environment.recipe.memory == 256 << 20
    assert run_task(task, "builtin/gold", memory="128m", **options).verdict == "pass"
