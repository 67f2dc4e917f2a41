"""`commitarena report --anonymous` leaks no text, and changes no figure."""

import dataclasses
import datetime
import json
import types
import typing
from pathlib import Path

import pytest

import pytest_commitarena
from pytest_commitarena.models.cutoffs import GIVEN, Cutoff
from pytest_commitarena.plugin.output.replay import require_suitable_folder
from pytest_commitarena.report import gates
from pytest_commitarena.report.analysis.leaderboard import Leaderboard
from pytest_commitarena.report.anonymous import Anonymiser, is_model_name, names_with_a_repository
from pytest_commitarena.runs.folder import RunFolder
from pytest_commitarena.runs.manifest import Manifest, StoredRow
from pytest_commitarena.runs.result import Result
from pytest_commitarena.runs.stored import Selection, StoredRun
from pytest_commitarena.settings import OPTIONS
from pytest_commitarena.tasks.model import CHECK, Edit, Task
from tests.support.driving import finish, start
from tests.support.reports import report_json, unpacked
from tests.support.results import LIMITS, VERDICTS, make_task, write_run

MARKER, HASH = "zq7secret", "5ec7e7aa" * 5
PLUGIN = f"""
def pytest_html_report_title(report):
    report.title = "{MARKER}"

def pytest_html_results_summary(prefix, summary, postfix):
    for part in (prefix, summary, postfix):
        part.append("{MARKER}")

def pytest_sessionstart(session):
    from pytest_metadata.plugin import metadata_key
    session.config.stash[metadata_key]["host"] = "{MARKER}"
"""


def planted(kind, place, **given):
    """Return a value of the type `kind` in which every text has the marker, and says which field it is."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is Edit:
        return Edit(f"{MARKER}/{place}", "100644", text=MARKER)
    if dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind)
        return kind(
            **{name: planted(hint, f"{place}.{name}") for name, hint in hints.items() if name not in given}, **given
        )
    if origin in (types.UnionType, typing.Union):
        return planted(arguments[0], place)
    if origin is typing.Literal:
        return arguments[0]
    if origin is list:
        return [planted(arguments[0], place)]
    if origin is dict:
        return {f"{MARKER}-key": planted(arguments[1], place)}
    time = datetime.datetime(2025, 2, 3, 4, 5, 6, tzinfo=datetime.UTC)
    others = {int: 1, float: 0.5, bool: True, datetime.date: time.date(), datetime.datetime: time}
    return f"{MARKER}-{place}" if kind in (str, typing.Any) else others[kind]


def write_planted_run(path, variant):
    """Write a run folder with the marker in every text. Those of two variants have the same tasks and labels."""
    tasks = [
        planted(Task, "task", id=f"{MARKER}{number % 2}-{HASH[:8]}{number}", tree=HASH, commit=HASH)
        for number in range(len(VERDICTS))
    ]
    tasks[0] = dataclasses.replace(tasks[0], kind="folder", check=[Edit(CHECK, "100755", text=MARKER)])
    tasks[1] = dataclasses.replace(tasks[1], repo=f"https://{MARKER}.example/{MARKER}.git")
    tasks = [dataclasses.replace(task, issue=dataclasses.replace(task.issue, body=variant)) for task in tasks]
    everything = dict.fromkeys([*OPTIONS, MARKER, "api_base"], f"{MARKER}-{variant}")
    rows = [
        planted(
            StoredRow,
            f"row-{variant}",
            label=label,
            model=model,
            limits={**LIMITS, MARKER: 1},
            identity={**everything, "memory": 1, "prompt": "issue"},
            params={"reasoning_effort": "high", "seed": MARKER, "extra_body": {MARKER: 1}, "api_base": MARKER},
        )
        for label, model in [("plain", f"huggingface/https://{MARKER}"), (f"predictions/{MARKER}.jsonl",) * 2]
    ]
    folder = RunFolder(path)
    machine = dict.fromkeys(["system", "machine", "cores", "python", MARKER], MARKER)
    settings = {**everything, "max_cost": 1}
    folder.open(
        planted(Manifest, "manifest", contestants=rows, settings=settings, hardware=machine, versions=machine), tasks
    )
    folder.write("t.json", json.dumps({"messages": [{"role": "user", "content": MARKER}]}).encode())
    for row in rows:
        for task, (letter, verdict) in zip(tasks, VERDICTS.items(), strict=True):
            own = {"task_id": task.id, "contestant": row.label, "model": row.model, "harness_hash": row.harness_hash}
            outcome = {"verdict": verdict, "passed": verdict == "pass", "confirmed": letter != "d"}
            folder.record(planted(Result, f"result-{variant}", **own, **outcome, trajectory_file="t.json"))
    folder.close()


def test_no_text_of_any_record_reaches_any_file(tmp_path):
    home = tmp_path / MARKER
    for variant in ("one", "two", "old"):
        write_planted_run(home / variant, variant)
    (home / "adds_to_the_page.py").write_text(PLUGIN)
    env = {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md"), "PYTEST_ADDOPTS": "-p adds_to_the_page"}
    package = Path(pytest_commitarena.__file__).parent
    env["PYTHONPATH"] = f"{home}:{package.parent}"
    words = [home / "one", home / "two", f"--baseline={home / 'old'}", "-k", MARKER, "-m", f"{MARKER}-task.labels"]
    done = finish(start("commitarena", "report", *words, "--anonymous", cwd=home, env=env))
    assert "Changed since the baseline" in done.text, done.output

    [out] = home.glob("runs/anonymous-*")
    texts = {path.name: unpacked(path.read_text()) for path in [*out.iterdir(), tmp_path / "summary.md"]}
    assert len(texts) == 6
    for name, text in {**texts, "terminal": done.output.partition("= leaderboard =")[2]}.items():
        for secret in (MARKER, HASH[:7], str(tmp_path), str(package), "04:05:06"):
            assert secret not in text.lower(), (name, text[max(text.lower().find(secret) - 100, 0) :][:300])
    for name in ("report.html", "report.md", "report.csv", "attempts.csv"):
        assert "reasoning" in texts[name]
    assert "This report is anonymous" in texts["report.md"]
    require_suitable_folder(out, is_selection=False, is_anonymous=True)  # It may be written again.


def figures(value):
    """Return the numbers in parsed JSON, in their order."""
    if isinstance(value, dict | list):
        return [one for inner in (value.values() if isinstance(value, dict) else value) for one in figures(inner)]
    return [] if isinstance(value, str | None) else [value]


def test_every_figure_equals_the_full_report(tmp_path):
    zone = datetime.timezone(datetime.timedelta(hours=-9))
    tasks = [
        dataclasses.replace(
            task, id=f"{'yx'[n % 2]}-{99 - n:08x}", repo="yx"[n % 2], public_date=task.date.astimezone(zone)
        )
        for n, task in enumerate(map(make_task, range(12)))
    ]
    outcomes = {
        "a": "ccdc+-cc-cep,cc-c--cdcc-t",
        "b": "c--d-c-s-c--",
        "ft:gpt:acme": "cccccc------",
        "builtin/gold": "c" * 12,
    }
    more = {"similarity": 0.9, "verbatim_tokens": 70, "changed_lines": 3, "human_changed_lines": 2, "tasks": tasks}
    write_run(tmp_path / "run", outcomes, cutoff="2025-02-04", **more)
    write_run(tmp_path / "run", {"b": "c-"}, row={"api_base": "http://localhost:1"}, stop_reason="max_steps", **more)
    write_run(tmp_path / "two", {"a": "---"}, patch="", still_failing_count=2, worth_a_look=["x"], **more)
    write_run(tmp_path / "old", dict.fromkeys(outcomes, "c" * 12), **more)
    run, baseline = StoredRun([tmp_path / "run", tmp_path / "two"]), StoredRun([tmp_path / "old"])
    cutoffs = {"ft:gpt:acme": Cutoff(datetime.date(2025, 1, 21), GIVEN)}

    def report(run, baseline, cutoffs):
        leaderboard = Leaderboard(run, cutoffs)
        return report_json(leaderboard, gates.check(leaderboard, 0.5, baseline))

    anonymiser = Anonymiser()
    full = report(run, baseline, cutoffs)
    anonymous = report(anonymiser.copy(run), anonymiser.copy(baseline), anonymiser.cutoffs(cutoffs, run))
    assert anonymous["provenance"].pop("is_anonymous") != full["provenance"].pop("is_anonymous")
    assert {key: figures(part) for key, part in anonymous.items()} == {key: figures(part) for key, part in full.items()}
    assert len(figures(full)) > 400
    assert len(anonymous["warnings"]) == len(full["warnings"])
    assert json.dumps(anonymous["finding"]).replace("hidden-model-1", "ft:gpt:acme") == json.dumps(full["finding"])


@pytest.mark.parametrize(
    "name",
    [
        *("gpt-4.1", "ollama/qwen3:4b", "openrouter/meta-llama/llama-3.1-8b:free", "vertex_ai/claude-3@20240620"),
        *(
            "bedrock/us.anthropic.claude-3-v1:0",
            "fireworks_ai/accounts/fireworks/models/x",
            "with notes",
            "builtin/gold",
        ),
    ],
)
def test_a_plain_model_name_stays(name):
    assert is_model_name(name)


@pytest.mark.parametrize(
    "name",
    [
        *("predictions/out.jsonl", "hosted_vllm//home/me/model", "openai/../model", "huggingface/https://a.example"),
        *("bedrock/arn:aws:bedrock:eu:123:profile/x", "openai/ft:gpt-4o:acme::1", "ollama/registry.acme.example/m"),
        *("vertex_ai/projects/acme/x", "ollama/gpu1:5000/m", "10.0.0.1", "fireworks_ai/accounts/acme/models/x"),
        *("openai/llm.acme.corp:8000", "hosted_vllm/home/me/ckpt", "me@acme.example", "openai/llm.acme.internal"),
        "openai/curie:ft-acme-2023",
    ],
)
def test_a_model_name_with_a_path_an_address_or_an_account_does_not(name):
    assert not is_model_name(name)


def test_a_model_named_after_a_repository_is_pointed_out(tmp_path):
    run = StoredRun([write_run(tmp_path, {"ollama/Demo-coder": "+", "demon": "+"})])
    assert names_with_a_repository(run) == ["ollama/Demo-coder"]


def test_a_selection_by_model_and_built_in_label_stays_readable(tmp_path):
    run = StoredRun([write_run(tmp_path, {"openai/big": "+", "small": "+"})])
    selection = Selection("not BIG", "not (feature or giveaway)", 2)
    assert Anonymiser().copy(run.select({run.attempts[1].result.key}, selection)).selection == selection


def test_a_new_field_or_limit_is_private_until_it_is_listed(tmp_path):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Later(Result):
        revenue: int = 987654

    limits = LIMITS | {"max_lines": 987654}
    run = StoredRun([write_run(tmp_path, {"a": "+"}, row={"limits": limits})])
    run.attempts[0] = dataclasses.replace(run.attempts[0], result=Later(**vars(run.attempts[0].result)))
    copy = Anonymiser().copy(run)
    assert "987654" in repr(run.attempts)
    assert "987654" not in repr([copy.attempts, copy.contestants, copy.manifests])
    assert copy.contestants["a"].limits == LIMITS
