"""The one-shot harness, context files and predictions files."""

import dataclasses
import json

import pytest

from pytest_commitarena import ContextFile, run_task
from pytest_commitarena.contestants import predictions
from pytest_commitarena.contestants.oneshot import choose_code
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.tasks.model import Edit
from pytest_commitarena.util.trees import File
from tests.support.driving import commitarena
from tests.support.repos import write
from tests.support.sample import FIX, HUMAN_FIX
from tests.support.server import says

DIFF = "--- a/gauge/limits.py\n+++ b/gauge/limits.py\n@@ -1,2 +1,2 @@\n def clamp(value, low, high):\n"
DIFF += "-    return min(value, high)\n+    return sorted([low, value, high])[1]\n"


def test_one_call_with_the_code_and_no_tools_gives_a_verdict(attempt, server):
    result = attempt(says(f"Try:\n```diff\n{DIFF}```"), harness="diff")
    assert (result.verdict, result.steps, bool(result.repaired)) == ("pass", 1, True)
    assert "tools" not in server.requests[0]
    prompt = server.told("m", "user")[0]
    assert prompt.index("File: gauge/limits.py") < prompt.index("File: gauge/units.py")
    assert HUMAN_FIX not in prompt


def test_the_code_that_is_shown_does_not_depend_on_the_fix(attempt, server, task):
    other = dataclasses.replace(task, fix=[*task.fix, Edit("gauge/units.py", "100644", "to_metres = abs\n")])
    verdicts = [attempt(says("No idea."), harness="diff", task=one).verdict for one in (task, other)]
    assert verdicts == ["patch_failed"] * 2
    assert server.requests[0]["messages"] == server.requests[1]["messages"]


def test_of_a_long_file_the_part_that_matters_is_shown_within_the_room():
    filler = "".join(f"def other_{n}():\n    return {n}\n" for n in range(2000))
    source = {
        "big.py": File(f"{filler}def rounding_rule():\n    return 'here'\n{filler}".encode()),
        "x.py": File(b"x = 1\n" * 999),
    }
    shown = choose_code(source, {}, "assert rounding_rule() == 1", 3000, BUILT_IN)
    assert "return 'here'" in shown
    assert len(shown) <= 3000


@pytest.mark.parametrize(("in_repo", "in_prompt"), [(True, False), (False, True)])
def test_a_context_file_goes_where_it_is_asked_to_and_is_no_change(attempt, server, in_repo, in_prompt):
    context = ContextFile("USE-SORTED", in_repo=in_repo, in_prompt=in_prompt)
    result = attempt("cat *.md; git status --short", context=context, strip_context_files=True)
    assert ("USE-SORTED" in server.told("m")[0], "USE-SORTED" in server.told("m", "user")[0]) == (in_repo, in_prompt)
    assert "Old notes" not in server.told("m")[0]
    assert result.patch == ""


def test_one_run_compares_a_model_with_and_without_notes_and_under_both_harnesses(runs, server):
    def step(request):
        return (
            says(DIFF)
            if "tools" not in request
            else FIX
            if "Clamp é\n" in request["messages"][1]["content"]
            else "true"
        )

    server.scripts["m"] = [step]
    base = {"model": "openai/m", "api_base": server.url}
    entries = [
        base | {"alias": "bare"},
        base | {"alias": "notes", "context-file": "my notes.md"},
        base | {"alias": "diff", "harness": "diff"},
    ]
    config = {"models": entries, "tasks": str(runs.tasks), "out": "run", **runs.options}
    write(
        runs.cwd, {"commitarena.yaml": json.dumps(config), "my notes.md": "Clamp é\r\nboth ends.".encode("utf-8-sig")}
    )
    for _ in ("new", "replayed"):
        done = commitarena("run", "--json", "--no-confirm", cwd=runs.cwd)
        lines = [json.loads(line) for line in done.output.splitlines() if line.startswith("{")]
        assert {line["contestant"]: line["verdict"] for line in lines} == {
            "bare": "fail",
            "notes": "pass",
            "diff": "pass",
        }
    assert len({line["harness_hash"] for line in lines}) == 3
    assert len(json.loads((runs.out / "report.json").read_text())["comparisons"]) == 3


PREDICTION = {"instance_id": "t", "model_name_or_path": "tool", "model_patch": DIFF}


@pytest.mark.parametrize(
    "text",
    [
        f"{json.dumps(PREDICTION)}\r\n{json.dumps(PREDICTION | {'instance_id': 'other'})}\r\n",
        json.dumps([PREDICTION]),
        json.dumps({"t": PREDICTION}),
    ],
    ids=["lines", "list", "object"],
)
def test_a_predictions_file_may_have_any_of_three_shapes(tmp_path, text):
    (tmp_path / "p.jsonl").write_text(text, encoding="utf-8-sig")
    assert predictions.read(tmp_path / "p.jsonl")["t"] == DIFF


@pytest.mark.parametrize(("patch", "verdict"), [(DIFF, "pass"), (None, "patch_failed")], ids=["a patch", "none"])
def test_a_predictions_file_is_a_contestant(task, tmp_path, options, patch, verdict):
    (tmp_path / "p.jsonl").write_text(json.dumps({"instance_id": task.id, "model_patch": patch}))
    assert run_task(task, f"predictions/{tmp_path}/p.jsonl", no_confirm=True, **options).verdict == verdict
