"""`update` and `compare` add to one run folder, and pay for nothing twice."""

import json
from collections import Counter

import pytest

from tests.support import sample
from tests.support.driving import commitarena, flags
from tests.support.reports import unpacked
from tests.support.repos import check, write
from tests.support.server import KEY


@pytest.fixture
def repo(tmp_path):
    return sample.build(tmp_path / "gauge")


@pytest.fixture
def call(repo, server, options, tmp_path):
    """Return a function that runs a command in the repository. Each attempt is one call, which costs $0.05."""
    server.scripts |= {"old": [], "new": []}
    env = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": KEY, "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}
    write(repo.path, {".git/info/exclude": "runs\ntasks\n"})

    def run(command, models, *more):
        names = [f"openai/{name}" for name in models]
        own = [f"--models={','.join(names)}", *(f"--price={name}=0,1000" for name in names), "--max-tokens=50"]
        return commitarena(
            command, *own, "--max-steps=1", "--no-confirm", *flags(options), *more, cwd=repo.path, env=env
        )

    return run


def results(repo):
    return [json.loads(line) for line in (repo.path / "runs/benchmark/results.jsonl").read_text().splitlines()]


def test_two_months_with_new_commits_and_a_new_model(repo, server, call):
    call("update", ["old"], "--max-cost=0.16")
    assert len(server.requests) == 2
    path = repo.path / "runs/benchmark/results.jsonl"
    path.write_text(
        "".join(json.dumps(one | {"finished_at": "2026-01-07T10:00:00+00:00"}) + "\n" for one in results(repo))
    )

    half = {"gauge/half.py": "def half(n):\n    return n // 2\n"}
    repo.commit("Add halves", half)
    fix = {
        "gauge/half.py": ("n // 2", "n / 2"),
        "tests/test_half.py": check("gauge.half", "test_odd", "half(3) == 1.5"),
    }
    repo.commit("Keep the fraction", fix)
    for _ in ("the second month", "nothing is new"):
        done = call("update", ["old", "new"], "--max-cost=0.26")  # Less than both months cost together.
        assert Counter(request["model"] for request in server.requests) == {"old": 3, "new": 3}, done.output
    assert len({(one["task_id"], one["contestant"]) for one in results(repo)}) == len(results(repo)) == 6
    rows = json.loads((repo.path / "runs/benchmark/report.json").read_text())["leaderboard"]
    history = {row["contestant"]: [one["own"]["tasks"] for one in row["history"].values()] for row in rows}
    assert history == {"openai/old": [2, 1], "openai/new": [3]}
    assert ">2026-01-05</button>" in unpacked((repo.path / "runs/benchmark/report.html").read_text())


def test_a_pull_request_pays_only_for_its_own_set_up(repo, server, call, tmp_path):
    call("update", ["old"], "--agent-files=.")
    assert "is the same as in main" in call("compare", ["old"], "--tasks=tasks").text
    (tmp_path / "summary.md").unlink()

    repo.git("switch", "-qc", "change")
    repo.git("switch", "-q", "main")
    repo.commit("What the main branch did meanwhile", {"CLAUDE.md": "Later notes.\n"})
    repo.git("switch", "-q", "change")
    write(repo.path, {"CLAUDE.md": "Shorter notes.\n"})
    done = call("compare", ["old"], "--tasks=tasks", "--gate")
    assert ["Shorter notes" in str(request) for request in server.requests] == [False, False, True, True], done.output
    text = (repo.path / "runs/benchmark/comparison.md").read_text()
    assert (done.status, text) == (0, (tmp_path / "summary.md").read_text())
    assert text.startswith("## The changed set-up for agents: not enough evidence\n\nWith openai/old on 2 tasks, ")
    assert "- CLAUDE.md (edited): loaded in 2 of 2 attempts" in text
    assert r"This cost \$0.10, and \$0.00 for the base." in text

    repo.commit("Once merged, it is the next base")
    write(repo.path, {"CLAUDE.md": "Other notes.\n"})
    done = call("compare", ["old"], "--tasks=tasks", "--gate", "--base=change", "--max-cost=0")
    assert (done.status, len(server.requests), "No verdict on 2 attempts" in done.text) == (1, 4, True), done.output


@pytest.mark.parametrize(
    ("command", "models", "more", "message"),
    [
        ("compare", ["old", "new"], "--tasks=tasks", "takes one model"),
        ("compare", ["old"], "--base=--help", "shares no commit with `--help`"),
        ("update", ["old"], "--tasks=a,b", "in one place"),
    ],
)
def test_bad_input_is_refused_with_the_remedy(call, command, models, more, message):
    done = call(command, models, more)
    assert (done.status, message in done.text) == (1, True), done.output
