"""Which limits a contestant gets, and which changes start a new row."""

import dataclasses
import json
import os
import subprocess
import sys

import pytest

from pytest_commitarena import settings as settings_module
from pytest_commitarena.contestants import base
from pytest_commitarena.errors import InputError
from pytest_commitarena.registry import Registry
from pytest_commitarena.runs import identity, resolution
from pytest_commitarena.runs.manifest import Manifest
from pytest_commitarena.settings import loader, values
from pytest_commitarena.settings.loader import ContestantConfig
from tests.support.sample import FIX

LOCAL = "http://localhost:1/v1"


def resolve(model="openai/m", *, after=(), entry=(), **keywords):
    """Resolve an entry, in a folder that has the rows of `after`."""
    earlier = Manifest(contestants=[resolved.stored_row for resolved in after]) if after else None
    settings = resolution.with_stored_limits(loader.from_keywords(keywords), earlier)
    chosen = ContestantConfig(model, **{"api_base": LOCAL, **dict(entry)})
    return resolution.resolve_contestant(
        chosen, settings, Registry(settings).contestant, connect=False, earlier=earlier
    )


def test_hashes_are_pinned():
    """Users' folders hold such hashes. If one changes here, they pay again."""
    entry = {"params": {"top_p": 0.5}, "context_window": 64_000}
    row = resolve(entry=entry, max_steps=9, max_tokens=99, max_time=999, temperature=0).stored_row
    assert row.identity == {
        "max_steps": 9,
        "max_tokens": 99,
        "max_time": 999,
        "command_timeout": 120,
        "temperature": 0,
        "cpus": 2,
        "memory": 2 << 30,
        "api_base": LOCAL,
        "params": "ad20c7932939",
        "context_window": 64_000,
        "harness": "agent",
        "prompt": "tests",
    }
    assert (identity.harness_hash(row.identity, "prompts"), row.params_hash) == ("b7b0d2ffe74a", "c534fbafe4a0")
    assert resolve("builtin/gold").stored_row.harness_hash == "3c4d5303b1bf"


def test_a_plugins_fingerprint_is_the_same_in_every_process():
    program = """
import re, string
from pytest_commitarena.runs.identity import short_hash
class Settings:
    def __init__(self):
        self.words, self.check = {"a", "b", "c", "d"}, lambda: 0
print(short_hash(Settings(), object(), re.compile("x"), string.Template("t"), {frozenset("xyz"): b"1"}))
"""
    printed = {
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(printed) == 1


def test_a_fingerprint_follows_values_and_not_names():
    old, new = dataclasses.make_dataclass("Old", ["tone"]), dataclasses.make_dataclass("New", ["style"])
    assert identity.short_hash(old("brief")) == identity.short_hash(new("brief")) != identity.short_hash(new("long"))


@pytest.mark.parametrize(
    ("model", "entry", "tokens"),
    [
        ("openai/o3", {}, 32_000),
        ("openai/unlisted", {}, 32_000),
        ("openai/gpt-4.1", {}, 8192),
        ("openai/unlisted", {"context_window": 16_000}, 8000),
    ],
)
def test_the_default_reply_has_room_to_reason_within_the_models_limits(model, entry, tokens):
    spec = resolve(model, entry=entry).spec
    assert (spec.max_tokens, spec.max_steps, spec.temperature) == (tokens, 150, None)


def test_a_default_reply_that_the_cap_cannot_pay_for_is_lowered_once():
    costly = {"price": (100, 100)}
    first = resolve(entry=costly)
    assert first.spec.max_tokens == first.stored_row.limits["max_tokens"] == 5000
    assert "lowered from 32,000 to 5,000" in first.stored_row.note
    again = resolve(entry=costly, after=[first], max_cost=50)
    assert again.stored_row == first.stored_row
    assert resolve(entry=costly, max_tokens=32_000).spec.max_tokens == 32_000
    assert {resolve(entry=costly, max_cost=3, shard=f"{n}/3").spec.max_tokens for n in (1, 2, 3)} == {5000}


def test_a_folder_keeps_its_latest_limits_until_one_is_set():
    first = resolve(max_steps=20, temperature=0.5)
    assert resolve(after=[first]).stored_row == first.stored_row
    assert resolve(after=[first]).kept_limits == ["max-steps 20", "temperature 0.5"]
    second = resolve(after=[first], max_steps=40, temperature="unset")
    assert second.changes == ["max-steps from 20 to 40", "temperature from 0.5 to unset"]
    assert resolve(after=[first, second]).stored_row == second.stored_row
    assert resolve(after=[first, second], max_steps=20, temperature=0.5).stored_row == first.stored_row


@pytest.mark.parametrize(
    ("entry", "change"),
    [
        ({"params": {"reasoning_effort": "high"}}, "params"),
        ({"api_base": "http://localhost:2/v1"}, f"api_base from {LOCAL} to http://localhost:2/v1"),
        ({"overrides": {"memory": 4 << 30}}, "memory from 2g to 4g"),
        ({"overrides": {"harness": "diff"}}, "harness from agent to diff"),
    ],
)
def test_a_change_starts_a_new_row_and_is_named(entry, change):
    first = resolve()
    second = resolve(after=[first], entry=entry)
    assert second.changes == [change]
    assert second.spec.harness_hash != first.spec.harness_hash


def test_a_new_key_a_timeout_or_another_spelling_of_the_address_starts_no_row():
    def params(key):
        return {"thinking": {"budget_tokens": 9}, "aws_secret_access_key": key, "extra_headers": {"X-Team": "blue"}}

    first = resolve(entry={"params": params("one")})
    second = resolve(
        after=[first], entry={"params": params("two") | {"timeout": 9}, "api_base": "http://me:pw@LOCALHOST:1/v1/"}
    )
    assert (second.changes, second.stored_row.key) == ([], first.stored_row.key)
    assert first.stored_row.params == params("[hidden]") | {"extra_headers": {"X-Team": "[hidden]"}}


def test_a_new_prompt_joins_a_stored_row_but_gives_a_new_folder_another_hash(monkeypatch):
    first = resolve()
    monkeypatch.setattr(base, "_read_template", lambda name: f"A later release's {name}.")
    resumed = resolve(after=[first]).spec
    assert resumed.harness_hash == first.spec.harness_hash != resolve().spec.harness_hash
    assert resumed.prompt_hash != first.spec.prompt_hash


def test_a_folder_keeps_the_version_of_an_outside_agent():
    first = resolve(harness="codex", agent_version="0.1.0")
    assert resolve(after=[first], harness="codex").stored_row == first.stored_row


def test_a_name_cannot_pass_to_another_model():
    with pytest.raises(InputError, match="a is openai/m, not openai/n"):
        resolve("openai/n", entry={"alias": "a"}, after=[resolve(entry={"alias": "a"})])


def test_every_limit_can_be_set_for_one_entry(runs, server):
    (runs.cwd / "commitarena.yaml").write_text("""
models:
  - {model: openai/m, alias: usual}
  - {model: openai/m, alias: own, max-steps: 1, max-tokens: 77, max-time: 50, command-timeout: 9, temperature: 1,
     cpus: 1, memory: 256m}
""")
    server.scripts["m"] = ["python -c 'x = b\"x\" * (400 << 20); import time; time.sleep(2)'", FIX]
    runs([], "--commitarena-models=usual,own", config="commitarena.yaml")
    found = {line["contestant"]: line for line in runs.lines()}
    sent = [(found[name]["stop_reason"], found[name]["temperature"]) for name in ("usual", "own")]
    assert sent == [("done", None), ("max_steps", 1)]
    assert {request["max_tokens"] for request in server.requests} == {32_000, 77}
    told = {name: (runs.out / line["trajectory_file"]).read_text() for name, line in found.items()}
    assert "memory limit" in told["own"]
    assert "memory limit" not in told["usual"]
    assert "after 9 seconds" in told["own"]
    assert json.loads((runs.out / "run.json").read_text())["contestants"][1]["limits"]["max_time"] == 50


def test_a_new_setting_needs_only_its_declaration(monkeypatch, tmp_path):
    def row(entry):
        (tmp_path / "settings.yaml").write_text(f"models: [{{model: openai/m, api-base: '{LOCAL}', {entry}}}]")
        settings, (chosen,) = loader.load({"config": tmp_path / "settings.yaml"})
        return resolution.resolve_contestant(chosen, settings, Registry(settings).contestant, connect=False).stored_row

    before = row("")
    declared = settings_module._model(None, "LEVEL", values.name, "a new one", per_contestant=True, identity="value")
    extended = dataclasses.make_dataclass("Settings", [("effort", str, declared)], bases=(settings_module.Settings,))
    monkeypatch.setitem(settings_module.OPTIONS, "effort", declared.metadata["option"])
    monkeypatch.setattr(loader, "Settings", extended)

    assert row("") == before
    changed = row("effort: High")
    assert changed.harness_hash != before.harness_hash
    assert identity.between_rows(before, changed) == ["effort from unset to high"]
