"""`commitarena verify RUN` scores a run again, and adds the comparison with the human fix if the run lacks it."""

import json
import shutil

from pytest_commitarena import load_run
from tests.support.driving import commitarena, flags
from tests.support.reports import unpacked
from tests.support.sample import FIX, WRONG_FIX, append

SPECIAL_CASE = "sed -i 's|return min|return 0 if value in (-1, -99) else min|' gauge/limits.py"


def test_an_older_run_is_confirmed_at_no_cost_and_still_merges_with_its_copy(runs, server, options):
    server.scripts |= {"right": [FIX], "special": [SPECIAL_CASE]}
    runs(["right", "special"])
    later = ("confirmed", "counterexamples", "changed_lines", "human_changed_lines", "cause")
    older = [{key: value for key, value in line.items() if key not in later} for line in runs.lines()]
    (runs.out / "results.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in older))
    copy, calls = shutil.copytree(runs.out, runs.cwd / "copy"), len(server.requests)

    (runs.cwd / "watch.py").write_text("def pytest_sessionfinish():\n    open('replayed', 'w').close()\n")
    done = commitarena("verify", "run", "--plugins=watch.py", *flags(options), cwd=runs.cwd)
    assert done.status == 0
    assert (runs.cwd / "replayed").exists()
    assert "pass again, confirmed" in done.text
    assert "clamp(-2, 0, 10) is -2 with the change, and 0 with the human fix" in done.text
    assert [{key: line[key] for key in older[0]} for line in runs.lines()] == older
    assert {line["cause"] for line in runs.lines()} == {None, "only_passes"}
    assert "clamp(-2, 0, 10)" in unpacked((runs.out / "report.html").read_text())
    for folders in ([runs.out], [runs.out, copy], [copy, runs.out]):
        found = [(one.contestant, one.confirmed, one.changed_lines) for one in load_run(*folders)]
        assert sorted(found) == [("openai/right", True, 2), ("openai/special", False, 2)]

    runs(["right", "special"])
    assert len(server.requests) == calls


def test_a_forged_verdict_is_listed_and_a_finding_that_no_longer_holds_is_taken_back(runs, server, options):
    leaves = "import os\ndef clamp(value, *_): return {-1: 0, -99: 0, 99: 10}[value] if value % 2 else os._exit(0)"
    server.scripts["m"] = [append("gauge/limits.py", leaves), "head -c 99 /dev/urandom > junk"]
    server.scripts["wrong"] = [WRONG_FIX]
    runs(["m", "wrong"])
    forged = {"verdict": "pass", "passed": True, "confirmed": False, "counterexamples": ["old"]}
    (runs.out / "results.jsonl").write_text("".join(json.dumps(line | forged) + "\n" for line in runs.lines()))
    calls, done = len(server.requests), commitarena("verify", "run", *flags(options), cwd=runs.cwd)
    assert (done.status, len(server.requests)) == (1, calls)
    assert "[openai/wrong]: The run says pass; it is now fail." in done.output
    assert "1 verdict differs" in done.text
    (kept,) = (one for one in load_run(runs.out) if one.contestant == "openai/m")
    assert (kept.verdict, kept.confirmed, kept.counterexamples) == ("pass", None, [])
