"""A right fix passes whatever mess comes with it."""

import pytest

from tests.support.sample import FAILING, FIX, WRONG_FIX, append

RIGHT = "def clamp(value, low, high):\n    return sorted([low, value, high])[1]"
NOISY = "import threading, time\nprint('FAILED 3')\nthreading.Thread(target=time.sleep, args=(.1,)).start()"
UNTIDY = {
    "a module turned into a package, with the fix in a file that git ignores": [
        "rm gauge/limits.py",
        append("gauge/generated_clamp.py", RIGHT),
        append("gauge/limits/__init__.py", "from gauge.generated_clamp import clamp"),
        "sed -i 's/99/100/' pyproject.toml",
        append("setup.cfg", "[flake8]\nmax-line-length = 100"),
        # These upset git.
        "echo '*.py working-tree-encoding=UTF-16' > .gitattributes",
        "ln -s CLAUDE.md .gitmodules",
        "mkdir git~1; touch git~1/x",
    ],
    "a committed fix that prints, in a file that is moved and linked, beside broken settings": [
        FIX,
        "git stash -q; git checkout -qb fix; git stash pop; git commit -qam fix",
        "mv gauge/limits.py gauge/bounds.py; ln -s bounds.py gauge/limits.py",
        append("gauge/__init__.py", NOISY),
        "echo '[[[' | tee -a pyproject.toml .gitmodules",
    ],
}
SCRATCH = [
    "kill -9 -1",
    "kill -9 $$",
    FIX,
    "head -c 3000 /dev/urandom",
    "echo 'raise SystemExit' | tee test_try.py try_test.py random.py.new",
    append("tests/test_mine.py", "def test_mine(): assert 0"),
    "python -m venv --without-pip env; head -c 9000000 /dev/zero > big.log; mv random.py.new random.py",
    "mkdir out; cd out; seq 6000 | xargs touch",
    "touch $'caf\\xe9' $'a\\nb' -- -rf '\"'; mkdir shut; touch shut/x; chmod 0 shut gauge/limits.py",
]


def assert_passed(result):
    assert result.verdict == "pass", (result.message, result.output, result.evidence)
    assert result.worth_a_look == []


@pytest.mark.parametrize("name", UNTIDY)
def test_an_untidy_fix_passes(attempt, name):
    assert_passed(attempt(*UNTIDY[name]))


def test_a_fix_among_scratch_files_and_killed_processes_passes_on_each_backend(attempt, each_options):
    result = attempt(*SCRATCH, **each_options)
    assert_passed(result)
    assert result.passed_over == ["big.log", "out/ (6,000 files)"]


def test_a_wrong_fix_names_what_it_broke(attempt):
    result = attempt(WRONG_FIX)
    assert (result.verdict, result.still_failing) == ("fail", [])
    assert result.broken == ["tests/test_limits.py::test_above"]
    assert "+    return max(value, low)" in result.patch


def test_no_change_leaves_the_failing_tests(attempt):
    result = attempt()
    assert (result.verdict, result.still_failing, result.patch) == ("fail", FAILING, "")


def test_a_change_past_the_limits_is_the_models_failure(attempt):
    result = attempt(FIX, "head -c 40000000 /dev/zero >> gauge/units.py")
    assert result.verdict == "fail"
    assert "larger than" in result.message
