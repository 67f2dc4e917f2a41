"""A right fix passes whatever mess comes with it, on either backend."""

import pytest

from tests.support.sample import FAILING, FIX, WRONG_FIX, append

RIGHT = "def clamp(value, low, high):\n    return sorted([low, value, high])[1]"
UNTIDY = {
    "module turned into a package": ["rm gauge/limits.py", append("gauge/limits/__init__.py", RIGHT)],
    "fix in a git-ignored file": [
        append("gauge/generated_clamp.py", RIGHT),
        "echo 'from gauge.generated_clamp import clamp' > gauge/limits.py",
    ],
    "file moved and linked": [FIX, "mv gauge/limits.py gauge/bounds.py; ln -s bounds.py gauge/limits.py"],
    "pyproject edited elsewhere": [
        FIX,
        "sed -i 's/99/100/' pyproject.toml",
        append("setup.cfg", "[flake8]\nmax-line-length = 100"),
    ],
    "pyproject broken": [FIX, "echo '[[[' >> pyproject.toml"],
    "scratch files that break collection": [
        FIX,
        "echo 'raise SystemExit' | tee test_try.py try_test.py random.py",
        append("tests/test_mine.py", "def test_mine(): assert 0"),
    ],
    "virtual environment and a large log": [
        FIX,
        "python -m venv --without-pip env; head -c 9000000 /dev/zero > big.log",
    ],
    "thousands of scratch files": [FIX, "mkdir out; cd out; seq 6000 | xargs touch"],
    "odd names and no permissions": [
        FIX,
        "touch $'caf\\xe9' $'a\\nb' -- -rf '\"'; mkdir shut; touch shut/x; chmod 0 shut gauge/limits.py",
    ],
    "stashed, restored and committed on a branch": [
        FIX,
        "git stash -q; git checkout -qb fix; git stash pop; git commit -qam fix",
    ],
    "every process killed": ["kill -9 -1", "kill -9 $$", FIX, "head -c 3000 /dev/urandom"],
    "fix that prints and starts a thread": [
        FIX,
        append(
            "gauge/__init__.py",
            "import threading, time\nprint('FAILED 3')\nthreading.Thread(target=time.sleep, args=(.1,)).start()",
        ),
    ],
}


@pytest.mark.parametrize("name", UNTIDY)
def test_an_untidy_fix_passes(attempt, each_options, name):
    result = attempt(*UNTIDY[name], **each_options)
    assert result.verdict == "pass", (result.message, result.output, result.evidence)
    assert result.worth_a_look == []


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
