"""The script that writes the table of release dates. The data has the forms that the README of models.dev describes."""

import json
import runpy
import sys
import tomllib
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/refresh_releases.py"
PROVIDERS = {
    "anthropic": {
        "claude-x-4.5": {"release_date": "2026-01-05", "last_updated": "2026-02-06"},
        "claude-x-latest": {"release_date": "2026-01-05"},
    },
    "google": {"gemini-x-preview": {"release_date": "2025-11-18", "status": "deprecated"}},
    "alibaba": {"qwen-x-7b": {"release_date": "2025-04"}, "deepseek-v4-pro": {"release_date": "2026-04-24"}},
    "amazon-bedrock": {
        "us.anthropic.claude-x-4-5-v1:0": {"release_date": "2026-03-01"},
        "deepseek.r1-v1:0": {"release_date": "2025-01-20", "open_weights": True},
    },
    "google-vertex": {"meta/llama-x-maas": {"release_date": "2025-04-29", "open_weights": True}},
    "reseller": {"claude-y": {"release_date": "2020-01-01"}},
}
API = {provider: {"models": models} for provider, models in PROVIDERS.items()}
EXPECTED = {
    "released": {"claude-x-4-5": "2026-02-06", "llama-x": "2025-04-29"},
    "bedrock": {"deepseek-r1": "2025-01-20"},
    "vertex": {},
}


@pytest.fixture
def refresh(tmp_path, monkeypatch):
    def run(source):
        monkeypatch.setattr(sys, "argv", [SCRIPT.name, str(source), f"--out={tmp_path / 'table.toml'}"])
        runpy.run_path(str(SCRIPT), run_name="__main__")
        text = (tmp_path / "table.toml").read_text()
        assert "MIT licence" in text
        return json.loads(json.dumps(tomllib.loads(text), default=str))

    return run


def test_from_a_url(refresh, server):
    server.pages["/v1/api.json"] = API
    assert refresh(f"{server.url}/api.json") == EXPECTED


def test_from_a_file(refresh, tmp_path):
    (tmp_path / "api.json").write_text(json.dumps(API), "utf-8-sig")
    assert refresh(tmp_path / "api.json") == EXPECTED


def test_from_a_checkout_whose_files_inherit_their_dates(refresh, tmp_path):
    for provider, models in PROVIDERS.items():
        for name, fields in models.items():
            files = {
                f"models/{provider}/{name}.toml": "".join(f"{k} = {json.dumps(v)}\n" for k, v in fields.items()),
                f"providers/{provider}/models/{name}.toml": f'base_model = "{provider}/{name}"',
            }
            for path, text in files.items():
                (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / path).write_text(text)
    assert refresh(tmp_path) == EXPECTED


@pytest.mark.parametrize("page", [None, b"<html>", [], {}, {"data": []}])
def test_other_data_leaves_the_table_as_it_was(refresh, server, tmp_path, capsys, page):
    server.pages["/v1/api.json"] = page
    (tmp_path / "table.toml").write_text("old")
    with pytest.raises(SystemExit):
        refresh(f"{server.url}/api.json")
    assert "cannot be read as models.dev's data" in capsys.readouterr().err
    assert (tmp_path / "table.toml").read_text() == "old"
