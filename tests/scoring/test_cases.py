"""Test cases whose ids come from the source, and that a change renames."""

import shutil

import pytest

from pytest_commitarena.scoring import verdict
from pytest_commitarena.scoring.runner import SuiteRun
from pytest_commitarena.util.trees import File
from tests.scoring.made_up import CHANGE, MadeUpTaskEnv

JS = """
describe('rules', () => {
  test.each(RULES)('compiles %s', (rule) => {});
  for (const word of WORDS) it(`allows ${word}`, () => {});
  WORDS.forEach((word) => it("trims " + word, () => {}));
  it('is frozen', () => {});
});
describe.each(RULES)('rule $name', () => { it('has a name', () => {}); });
"""
IDS = {
    "pytest": "t.py::test_rule[{}]",
    "go": ".::TestRule/{}",
    "jest": "t.js::rules > compiles {}",
    "node": "t.js::rules > allows {}",
    "vitest": "t.js::rule {} > has a name",
}


def score(runner, before, human, model, other_target=True, text=JS, **ending):
    """Score with stand-in suites. Each is a list of cases: `a` passes, `a!` fails and `a?` is skipped."""

    def suite(cases, is_fixed):
        outcomes = {"u::test_bug": "passed" if is_fixed else "failed"} if other_target else {}
        for case in cases.split():
            name = case.rstrip("!?")
            test = name.replace("_", " ") if "::" in name else IDS[runner].format(name)
            outcomes[test] = {"!": "failed", "?": "skipped"}.get(case[-1], "passed")
        return outcomes

    old, gold = SuiteRun(suite(before, False)), SuiteRun(suite(human, True))
    new = SuiteRun(suite(model, True), **ending)
    passed = [test for test, outcome in gold.outcomes.items() if outcome == "passed"]
    targets = old.unmet(passed)
    lists = {"fail_to_pass": targets, "pass_to_pass": sorted(set(passed) - set(targets))}
    task_env = MadeUpTaskEnv(old, [gold], [new], tree={"t.js": File(text.encode())}, runner=runner, **lists)
    return verdict.decide(task_env, CHANGE)


@pytest.mark.parametrize(
    ("before", "human", "model", "expected"),
    [
        pytest.param("spam ham", "spam ham", "other ham", "pass", id="renamed"),
        pytest.param("spam ham", "spam ham", "a b c", "pass", id="renamed and longer"),
        pytest.param("spam ham", "spam ham", "", "fail", id="emptied"),
        pytest.param("spam ham", "spam ham", "NOTSET?", "fail", id="emptied, as pytest shows it"),
        pytest.param("spam ham", "spam ham", "other", "fail", id="shortened"),
        pytest.param("spam ham", "spam ham", "a b ham! ", "fail", id="a kept case fails"),
        pytest.param("spam ham", "spam ham", "a b! ham", "fail", id="a new case fails"),
        pytest.param("spam ham", "spam ham", "a? ham", "fail", id="a new case is skipped"),
        pytest.param("spam ham", "spam ham", "ham0 ham1", "fail", id="padded with a copy"),
        pytest.param("spam ham", "spam ham", "ham ham#01", "fail", id="padded with a copy, as Go shows it"),
        pytest.param("spam x! y?", "spam x! y?", "other x! y?", "pass", id="others never pass"),
        pytest.param("spam x! y?", "spam x! y?", "a b! c?", "pass", id="those are renamed too"),
        pytest.param("spam x! y?", "spam x! y?", "other", "fail", id="those are removed"),
        pytest.param("spam x!", "spam x!", "other! x", "fail", id="a failure moves to the renamed case"),
        pytest.param("spam! ham", "spam ham", "(?i)spam ham", "pass", id="a failing case is renamed"),
        pytest.param("spam! ham", "spam ham", "easy ham", "fail", id="a failing case is swapped for an easy one"),
        pytest.param("ham", "ham spam", "ham easy", "fail", id="another case is added than the fix's"),
        pytest.param("old", "new", "old", "pass", id="only the human fix renames it"),
        pytest.param("1 5", "1 5", "1 10", "pass", id="a number that starts like another is no copy"),
        pytest.param("1 5", "1 5", "1_0 1_1", "fail", id="padded with a copy of a number"),
        pytest.param("sha md5", "sha md5", "sha sha256", "pass", id="nor is a name with a number"),
        pytest.param("spam! ham", "eggs ham", "spam ham", "pass", id="only the human fix renames a failing case"),
        pytest.param("spam! ham", "eggs ham", "easy ham", "fail", id="a case that both rename is swapped"),
        pytest.param(
            "Color.RED! Color.TAN", "Color.RED Color.TAN", "Color.BLUE Color.TAN", "fail", id="swapped, with a prefix"
        ),
        pytest.param(
            "Color.GREY! Color.TAN", "Color.GREY Color.TAN", "Color.GRAY Color.TAN", "pass", id="renamed, with a prefix"
        ),
        pytest.param("utf-16! utf-8", "utf-16 utf-8", "utf-32 utf-8", "fail", id="swapped for another number"),
        pytest.param(
            "spam-windows! ham-windows",
            "spam-windows ham-windows",
            "easy-windows ham-windows",
            "fail",
            id="swapped, with a second parameter",
        ),
    ],
)
def test_renamed_cases(before, human, model, expected):
    for runner in IDS:
        found = score(runner, before, human, model)
        assert (found.verdict, bool(found.warnings)) == (expected, expected == "pass"), runner


def test_a_case_that_passed_without_a_change_proves_no_fix():
    assert score("pytest", "spam", "(?i)spam", "spam", other_target=False).verdict == "fail"
    assert score("pytest", "spam", "(?i)spam", "[Ss]pam", other_target=False).verdict == "pass"


def test_a_run_that_did_not_end_may_have_more_cases():
    assert score("pytest", "spam", "spam", "other", ended="time").verdict == "fail"


@pytest.mark.parametrize(
    ("runner", "old", "new", "expected"),
    [
        ("pytest", "t.py::a[x]", "t.py::b[x]", "fail"),
        ("junit", "Api::GET_/a", "Api::GET_/b", "fail"),
        ("jest", "t.js::rules_>_compiles_x", "t.js::rules_>_allows_x", "fail"),
        ("jest", "t.js::rules_>_is_frozen", "t.js::rules_>_compiles_x", "fail"),
        ("jest", "t.js::rules_>_trims_x", "t.js::rules_>_trims_y", "pass"),
    ],
)
def test_only_a_case_of_the_same_function_stands_in(runner, old, new, expected):
    assert score(runner, old, old, new).verdict == expected


@pytest.mark.parametrize("call", ["log(`${x}`)", "log('%s', x)", "log('' + x)", "it(`${name}`, () => {})"])
def test_a_title_that_is_only_a_variable_must_keep_its_text(call):
    assert score("jest", "t.js::spam", "t.js::spam", "t.js::other", text=JS + call).verdict == "fail"
    assert score("jest", "spam", "spam", "other", text=JS + call).verdict == "pass"


SOURCES = {
    "pytest": (
        "python",
        {
            "words.py": "RULES = ['spam', 'ham']\nLIMIT = 1\n",
            "tests/test_rules.py": "import pytest, words\n"
            "@pytest.mark.parametrize('r', words.RULES)\ndef test_r(r): pass\n",
        },
        {"tests/test_limit.py": "import words\ndef test_limit(): assert words.LIMIT == 2\n"},
    ),
    "node": (
        "node",
        {
            "words.js": "exports.RULES = ['spam', 'ham'];\nexports.LIMIT = 1;\n",
            "package.json": '{"name": "words", "scripts": {"test": "node --test"}}',
            "test/rules.test.js": "const { test } = require('node:test');\n"
            "for (const rule of require('../words.js').RULES) test(`compiles ${rule}`, () => {});\n",
        },
        {
            "test/limit.test.js": "const { test } = require('node:test');\n"
            "test('limit', () => require('assert').equal(require('../words.js').LIMIT, 2));\n"
        },
    ),
}


@pytest.mark.parametrize("runner", SOURCES)
def test_a_real_suite_accepts_a_renamed_case(repo, mined, attempt, missing, runner):
    program, files, tests = SOURCES[runner]
    shutil.which(program) or missing(f"{program} is not installed")
    source = next(iter(files))
    repo.commit("Start", files)
    repo.commit("Fix", {source: ("1", "2"), **tests})
    task = mined().tasks[0]
    renamed = attempt(f"sed -i 's/1/2/; s/spam/junk/' {source}", task=task)
    assert renamed.verdict == "pass"
    assert "junk" in renamed.worth_a_look[0]
