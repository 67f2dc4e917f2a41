"""Verdicts on edits to files whose names mislead."""

import pytest

from tests.support import sample

FILES = {
    "shop/__init__.py": "",
    "shop/ab_test.py": "def whole(number):\n    return int(number)\n",
    "shop/pack.py": "from shop.ab_test import whole\n\n\ndef boxes(items, size):\n    return whole(items / size)\n",
    "shop/mocks.py": "ORDER = 9\n",
    "shop/sizes.py": "BOX = 4\n",
    "tests/test_pack.py": "from shop import mocks, pack, sizes\n\n\ndef test_0():\n    assert pack.boxes(0, 4) == 0\n",
}
NEW_TEST = "\n\ndef test_rest():\n    assert pack.boxes(mocks.ORDER, sizes.BOX) == 3\n"
TESTS = {"tests/test_pack.py": FILES["tests/test_pack.py"] + NEW_TEST}
IN_PACK = "sed -i 's|items / size|-(-items // size)|' shop/pack.py"


@pytest.fixture
def mine(repo, mined):
    def run(fix, files=FILES):
        repo.commit("Start", files)
        repo.commit("Round up", fix | TESTS)
        (task,) = mined().tasks
        return task

    return run


def test_edits_count_by_who_imports_the_file(mine, attempt):
    task = mine({"shop/pack.py": ("items / size", "-(-items // size)")})

    def outcome(*commands):
        result = attempt(*commands, task=task, no_confirm=True)
        return result.verdict, result.ignored_test_edits

    assert outcome("sed -i 's|int(number)|-int(-number // 1)|' shop/ab_test.py") == ("pass", [])
    new_file = sample.append("shop/up_test.py", "from math import ceil as whole")
    assert outcome(new_file, "sed -i s/ab_test/up_test/ shop/pack.py") == ("pass", [])
    assert outcome("sed -i s/9/12/ shop/mocks.py") == ("fail", ["shop/mocks.py"])
    assert outcome(IN_PACK, "sed -i s/4/3/ shop/sizes.py") == ("pass", [])

    helper = attempt("echo '# Fixed' >> shop/pack.py", "sed -i s/4/3/ shop/sizes.py", task=task)
    assert helper.verdict == "fail"
    assert helper.message == "The tests pass only for the edits to shop/sizes.py, which the program does not use."


def test_mining_splits_a_commit_in_the_same_way(mine):
    fix = {"shop/ab_test.py": ("int(number)", "-int(-number // 1)"), "shop/mocks.py": ("8", "9")}
    task = mine(fix, FILES | {"shop/mocks.py": "ORDER = 8\n"})
    assert [edit.path for edit in task.fix] == ["shop/ab_test.py"]
    assert sorted(edit.path for edit in task.tests) == ["shop/mocks.py", "tests/test_pack.py"]
