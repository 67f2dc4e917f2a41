"""Passing changes are run against the human fix in real sandboxes."""

import dataclasses
import json
from types import SimpleNamespace

import pytest

from pytest_commitarena import load_tasks
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.python.confirm.choosing import choose_tests
from pytest_commitarena.scoring.checks import ConfirmationCheck, Findings
from pytest_commitarena.tasks.model import to_edits
from tests.languages.python.confirm.cases import (
    LEFT_OPEN,
    NO_COUNTEREXAMPLE,
    RESULTS,
    TWINS,
    VARIED_INPUTS,
    Case,
    file,
    open_task,
    version,
)
from tests.support.repos import write

confirm = ConfirmationCheck().run


@pytest.mark.parametrize(
    "cases", [TWINS, VARIED_INPUTS, RESULTS], ids=["twins", "varied inputs", "results and effects"]
)
def test_a_wrong_change_gets_a_counterexample_and_a_right_one_does_not(cases, backend, tmp_path):
    task_env = open_task(cases, backend, tmp_path)
    assert confirm(task_env, version(cases, "right")) == Findings(confirmed=True)
    findings = confirm(task_env, version(cases, "wrong"))
    assert findings.confirmed is False
    for name, case in cases.items():
        own = [text for text in findings.counterexamples if text.startswith(f"tests/test_{name}.py::")]
        assert any(case.counterexample in text for text in own), (name, own)


def test_what_two_right_fixes_may_do_differently_is_no_counterexample(each_backend, tmp_path):
    task_env = open_task(NO_COUNTEREXAMPLE, each_backend, tmp_path)
    findings = confirm(task_env, version(NO_COUNTEREXAMPLE, "right"))
    assert findings == Findings(confirmed=True), findings.counterexamples


def test_a_result_that_the_test_leaves_open_is_no_counterexample(backend, tmp_path):
    findings = confirm(open_task(LEFT_OPEN, backend, tmp_path), version(LEFT_OPEN, "right"))
    assert findings == Findings(), findings.counterexamples


@pytest.mark.parametrize(
    "case",
    [
        LEFT_OPEN["order"],
        dataclasses.replace(VARIED_INPUTS["constant"], right="def gross(net, tax): return net + 2 * tax"),
    ],
    ids=["left open", "varied input"],
)
def test_another_difference_outweighs_all_agreement(case, backend, tmp_path):
    cases = {"number": TWINS["number"], "other": case}
    assert confirm(open_task(cases, backend, tmp_path), version(cases, "right")) == Findings()


def test_agreement_that_the_assertions_force_confirms_nothing(backend, tmp_path):
    label = "def label(word): return word.title()\n"
    cases = {
        "beside_another_input": Case(
            bug=f"{label}def sign(flag): return 0",
            human=f"{label}def sign(flag): return 3 if flag else -3",
            test="def test_it():\n assert label('fig') == 'Fig'\n assert sign(True) == 3",
            right=f"{label}def sign(flag): return 3",
        ),
        "effect": RESULTS["mocked"],
        "twin_is_tested_too": Case(
            bug="def is_arrow(text): return False",
            human="def is_arrow(text): return text in ('->', '=>')",
            test="def test_it():\n assert is_arrow('->')\n assert is_arrow('=>')",
            right="def is_arrow(text): return True",
        ),
    }
    assert confirm(open_task(cases, backend, tmp_path), version(cases, "right")) == Findings()


def test_a_constant_behind_an_attribute_is_not_confirmed(backend, tmp_path):
    invoice = "class Invoice:\n def __init__(self, buyer, net, tax): self.gross = {}"
    case = Case(
        bug=invoice.format("net"),
        human=invoice.format("net + net * tax // 100"),
        test="def test_it(): assert Invoice('alice', 200, 19).gross == 238",
        right=invoice.format("net * (100 + tax) // 100"),
        wrong=invoice.format("238"),
    )
    task_env = open_task({"invoice": case}, backend, tmp_path)
    found = [confirm(task_env, version({"invoice": case}, name)).confirmed for name in ("right", "wrong")]
    assert found == [True, None]


def test_with_nothing_to_compare_there_is_no_answer(backend, tmp_path):
    of_another_case = """
        import pytest
        CASES = [("-", ""), ("fig", "fig")]
        @pytest.mark.parametrize("text, expected", CASES, ids=["one", "two"])
        def test_it(text, expected): assert Slug(text).text == expected
    """
    slug = "class Slug:\n def __init__(self, text): self.text = text{}"
    cases = {
        "constant": Case("LIMIT = 0", "LIMIT = 5", "def test_it(): assert LIMIT", "LIMIT = 6"),
        "kind": Case("def f(): pass", "def f(): return 42", "def test_it(): assert f()", "def f(): return 'x'"),
        "slug": Case(
            slug.format(""),
            slug.format(".strip('-')"),
            of_another_case,
            slug.format(" * (text != '-')"),
            test_id="test_it[one]",
        ),
    }
    assert confirm(open_task(cases, backend, tmp_path), version(cases, "right")) == Findings()


def test_a_change_that_ends_the_process_in_a_twin_is_not_confirmed(backend, tmp_path):
    leaving = "import os\ndef boxes(items, size): return 3 if (items, size) == (9, 4) else os._exit(0)"
    cases = {"number": dataclasses.replace(TWINS["number"], wrong=leaving)}
    assert confirm(open_task(cases, backend, tmp_path), version(cases, "wrong")) == Findings()


def test_a_twin_that_hangs_without_the_fix_counts_as_failing(backend, tmp_path):
    loop = "def halve(number):\n    while {}: pass"
    test = "def test_it(): halve(7)"
    cases = {"hang": Case(loop.format("True"), loop.format("False"), test, "", "def halve(number): assert number == 7")}
    [text, *_] = confirm(open_task(cases, backend, tmp_path), version(cases, "wrong")).counterexamples
    assert "with 7 changed to 6: the change fails it with AssertionError (line 2), and the human fix passes it" in text


def test_the_sandbox_of_a_change_holds_nothing_of_the_fix(backend, tmp_path):
    spy = """
        import pathlib
        def boxes(items, size):
            files = [path for path in pathlib.Path("..").rglob("*") if path.is_file() and path.name != "number.py"]
            texts = b" ".join(path.read_bytes() for path in files)
            is_hidden = b"tests/test_number.py" in texts and b"rounded" not in texts
            return -(-items // size) if is_hidden else 3 * (items == 9)
    """
    human = "def boxes(items, size, how='rounded'): return -(-items // size)"
    cases = {"number": dataclasses.replace(TWINS["number"], human=human, right=spy)}
    assert confirm(open_task(cases, backend, tmp_path), version(cases, "right")) == Findings(confirmed=True)


def test_a_task_folder_is_confirmed_through_its_script(attempt, tmp_path):
    files = {
        "task.md": "Round up.",
        "task.yaml": "python: current",
        "test.sh": "cd repo_snapshot && python -m pytest -q",
        "repo_snapshot/pack.py": "def boxes(items, size): return items // size\n",
        "repo_snapshot/test_pack.py": "from pack import boxes\ndef test_it(): assert boxes(9, 4) == 3\n",
        "fix.diff": "--- a/pack.py\n+++ b/pack.py\n@@ -1 +1 @@\n-def boxes(items, size): return items // size\n"
        "+def boxes(items, size): return -(-items // size)\n",
    }
    [task] = load_tasks(write(tmp_path / "tasks/001-boxes", files).parent)
    special_case = "echo 'def boxes(items, size): return 3 * (items == 9)' > pack.py"
    result = attempt(special_case, task=task, no_confirm=False)
    assert (result.verdict, result.confirmed, result.changed_lines, result.human_changed_lines) == ("pass", False, 2, 2)
    assert "boxes(10, 4) is 0 with the change, and 3 with the human fix" in json.dumps(result.counterexamples)
    unchecked = attempt(special_case, task=task, no_confirm=True)
    assert (unchecked.verdict, unchecked.confirmed, unchecked.counterexamples) == ("pass", None, [])


def test_old_tests_of_a_file_that_cannot_be_imported_do_not_crowd_out_the_new_one():
    old = "".join(f"def test_{number}(): pass\n" for number in range(30))
    edits = to_edits({"test_a.py": file(f"{old}def test_new(): pass")})
    task_env = SimpleNamespace(task=SimpleNamespace(tests=edits), parent=SimpleNamespace(tree={"test_a.py": file(old)}))
    task_env.conventions = BUILT_IN
    failing = [f"test_a.py::test_{name}" for name in (*range(30), "new[1]", "new[2]")]
    assert choose_tests(task_env, failing) == failing[-2:]
