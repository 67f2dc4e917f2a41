"""What the writer of a bug report is shown, and how its replies are checked. No sandbox is needed."""

import pytest

from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.mining.prompts.bug_reports import request
from pytest_commitarena.mining.prompts.bug_reports.request import NewTests
from pytest_commitarena.mining.prompts.bug_reports.review import MAX_BODY, Reviewer, feedback, required_terms
from pytest_commitarena.tasks.model import Task, TestPaths, to_edits
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util.trees import File


def files(texts):
    return {path: File(text.encode()) for path, text in texts.items()}


def hidden(parent, tests, failing, failures=""):
    task = Task(
        id="t",
        kind="commit",
        runner="any",
        prompt="",
        tree="0" * 40,
        tests=to_edits(files(tests)),
        fail_to_pass=failing,
        split=TestPaths(["tests"], ["*_test.go", "*.test.js"]),
        environment=Environment(Recipe()),
    )
    return NewTests(task, files(parent), failures, BUILT_IN)


OLD = {
    "shop/pack.py": "def boxes(items, size):\n    return items // size\n",
    "tests/conftest.py": "@pytest.fixture\ndef dozen():\n    return 12\n",
    "tests/test_other.py": "def test_unrelated():\n    pass\n",
}
SETUP = "".join(f"    order{n} = boxes({n}, dozen)\n" for n in range(7))
NEW = f"""from shop.pack import BadSize, boxes

def test_no_size(dozen):
{SETUP}    remainder = "red apples"
    with pytest.raises(BadSize, match=r"size must be positive, not \\d+"):
        boxes(9, 0, strictly=True)
    assert boxes(9, 4) == 3
"""
FIX = files(
    {
        "shop/pack.py": "class BadSize(Exception): pass\n\ndef boxes(items, size, strictly=False):\n"
        "    remainder = private_helper(items)\n    raise BadSize(f'size must be positive, not {size}. Secret words')\n"
    }
)
TESTS = hidden(OLD, {"tests/test_pack.py": NEW, "pyproject.toml": "HINT"}, ["tests/test_pack.py::test_no_size"], "E 2")
GOOD = "No size\n\n`boxes(9, 0, strictly=True)` should raise `BadSize`: size must be\npositive, not 0."


def review(text, **more):
    return Reviewer(TESTS, FIX).review(text, **more)


def test_the_prompt_has_the_tests_their_helpers_and_no_manifest():
    text = request.first_request(TESTS, request.MAX_MATERIAL)
    assert all(part in text for part in ("+def test_no_size", "return 12", "E 2", "- strictly"))
    assert not any(part in text for part in ("HINT", "test_unrelated", "items // size"))


def test_the_prompt_is_bounded_and_finds_an_old_test_in_a_long_file_of_a_package():
    filler = "".join(f"func TestOther{n}(t *testing.T) {{ check({n}) }}\n" for n in range(3000))
    old = {"pack/a_test.go": f"package pack\n{filler}func TestRest(t *testing.T) {{ WANTED() }}\n{filler}"}
    tests = hidden(old, {"pack/b_test.go": filler}, ["pack::TestRest/nine"], "x" * 99_000)
    text = request.first_request(tests, 20_000)
    assert "WANTED" in text
    assert len(text) < 23_000


def test_only_what_the_tests_use_and_the_fix_brings_is_required():
    assert required_terms(TESTS, FIX) == ["BadSize", "size must be positive, not", "strictly"]


@pytest.mark.parametrize(
    ("test_file", "test", "failing", "source", "fix", "required", "own"),
    [
        (
            "a_test.go",
            'func TestRest(t *testing.T) {\n\tif Pack(Options{RoundUp: true}).Error() != "no room left" {}\n}',
            ".::TestRest",
            "a.go",
            'type Options struct {\n\tRoundUp bool\n}\nvar full = errors.New("no room left")',
            ["RoundUp", "no room left"],
            ["a_test.go", "TestRest"],
        ),
        (
            "a.test.js",
            "describe('packAll', () => {\n  expect(() => packAll('--dry')).toThrow(/no room for \\d+/)\n})",
            "a.test.js::packAll",
            "a.js",
            "function packAll(flag) { if (flag == '--dry') throw new Error(`no room for ${n}`) }",
            ["dry", "no room for", "packAll"],
            ["a.test.js"],
        ),
    ],
)
def test_other_languages(test_file, test, failing, source, fix, required, own):
    tests = hidden({source: "Pack Options Error"}, {test_file: test}, [failing])
    assert (required_terms(tests, files({source: fix})), tests.own_names) == (required, own)


@pytest.mark.parametrize(
    "reply",
    [
        GOOD,
        f"# {GOOD}",
        f"**Title:** {GOOD}",
        f"<think>test_no_size</think>\nHere is the bug report:\n\n```markdown\n{GOOD}\n```",
    ],
)
def test_a_good_report_is_taken_out_of_its_wrapping(reply):
    found = review(reply)
    assert (found.title, found.body, found.faults) == ("No size", GOOD.partition("\n\n")[2], [])


@pytest.mark.parametrize(
    "reply", ["", "Only a title", f"I'm sorry, but no.\n{GOOD}", f"I can't help with that\n{GOOD}"]
)
def test_what_is_no_report(reply):
    assert review(reply).faults
    assert not review(reply).body


def test_a_user_who_cannot_do_something_is_no_refusal_and_length_is_bounded():
    assert not review(f"I can't write to a box\n{GOOD}").faults
    assert not review(GOOD, is_cut_off=True).body
    long = review(GOOD + " word" * 9000)
    assert "too long" in feedback(long)
    assert len(long.body) < MAX_BODY + 50


def test_the_feedback_on_a_missing_name_is_the_same_whatever_the_fix():
    vague = "No size\n\nA size of nothing should be refused."
    other = Reviewer(TESTS, files({"shop/pack.py": "class BadSize: pass"})).review(vague)
    assert (review(vague).missing, other.missing) == (3, 1)
    assert feedback(review(vague)) == feedback(other)
    assert all(term in feedback(other) for term in ("BadSize", "strictly", "size must be positive"))


def test_the_tests_names_are_removed():
    found = review(f"{GOOD} See /repo/tests/test_pack.py::test_no_size[1], or test_pack.")
    assert found.copies_tests
    assert "test_" not in found.body
    assert "test_no_size" in feedback(found)


def test_a_reproduction_is_fine_and_an_assertion_or_a_long_run_is_a_copy():
    assert not review(f"{GOOD}\n{''.join(SETUP.splitlines(True)[:3])}").faults
    assert review(f"{GOOD}\n{SETUP}").copies_tests
    assert review(f"{GOOD} `assert boxes(9,4)==3`").copies_tests
