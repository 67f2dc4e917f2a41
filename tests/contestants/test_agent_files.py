"""`agent-files`: what is read, what the model gets, and what the report says of it."""

import json
from pathlib import Path

import pytest

from pytest_commitarena.agent.conversation import Trajectory
from pytest_commitarena.contestants.agent_files import instructions, parts, reading
from pytest_commitarena.errors import InputError, TooLarge
from pytest_commitarena.util.trees import LINK, File
from tests.support import sample, setups
from tests.support.repos import Repo, write

OTHERS = {"src/a.py": "x = 1\n", ".claude/.credentials.json": "{}", ".claude/worktrees/new/src/a.py": "x = 2\n"}


def test_a_work_tree_and_its_revision_give_the_same_files_and_nothing_else(tmp_path):
    repo = Repo(tmp_path / "at@sign")
    files = setups.FILES | {"deep/er/AGENTS.md": "Déjà vu.\n"}
    repo.commit("notes", files | OTHERS | {".gitignore": "CLAUDE.local.md\n"})
    write(repo.path, {"CLAUDE.local.md": "Mine alone.", "deep/er/AGENTS.md": "\ufeffDéjà vu.\r\n".encode()})
    found = reading.read(repo.path)
    assert sorted(found) == sorted(files)
    assert found == reading.read(Path(f"{repo.path}@main")) == reading.read(Path(f"{repo.path}@HEAD@{{0}}"))
    assert (
        list(reading.read(Path(f"{repo.path}/deep@main"))) == list(reading.read(repo.path / "deep")) == ["er/AGENTS.md"]
    )


@pytest.mark.parametrize(("name", "message"), [("none", "takes a folder, or"), ("repo@gone", "no revision `gone`")])
def test_a_wrong_source_is_refused_with_the_remedy(tmp_path, name, message):
    Repo(tmp_path / "repo").commit("start")
    with pytest.raises(InputError, match=message):
        reading.read(tmp_path / name)


def test_too_many_files_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_FILES", 3)
    with pytest.raises(TooLarge, match="more than 3 files"):
        reading.read(write(tmp_path, setups.FILES))


def test_our_agent_gets_each_text_above_the_project_once_and_the_paths_of_those_below():
    texts = {
        "AGENTS.md": "top",
        "CLAUDE.md": "top",
        "api/AGENTS.md": "api",
        "api/db/CLAUDE.md": "db",
        "web/AGENTS.md": "w",
    }
    files = {path: File(text.encode()) for path, text in texts.items()} | {"api/CLAUDE.md": File(b"AGENTS.md", LINK)}
    assert instructions(files, "api") == ({"AGENTS.md": "top", "api/AGENTS.md": "api"}, ["db/CLAUDE.md"])


@pytest.mark.parametrize("text", ["", "[1]", '{"mcpServers": 3}', "[" * 9999])
def test_a_damaged_list_of_servers_has_none(text):
    assert parts.parts_of({".mcp.json": File(text.encode())}) == []


def test_a_part_that_is_only_mentioned_was_not_loaded():
    files = {path: File(text.encode()) for path, text in setups.FILES.items()}
    said = [
        {"role": "user", "content": "Use mcp__stock__level for boxes."},
        {"role": "assistant", "content": setups.NOTES},
    ]
    assert parts.usage(files, "agent", Trajectory(said)) == {}


def test_they_replace_the_snapshots_start_a_row_and_are_no_part_of_the_change(runs, server, tmp_path):
    write(tmp_path / "setup", {"AGENTS.md": setups.NOTES, ".claude/skills/boxes/SKILL.md": setups.SKILL, **OTHERS})
    server.scripts["m"] = [
        "cat CLAUDE.md src/a.py; ls -A .claude; echo 1 > .claude/log; echo 2 >> AGENTS.md",
        sample.FIX,
    ]
    for _ in ("made", "resumed"):
        runs(["m"], agent_files="setup")
    (result,) = runs.lines()
    prompt, seen = (server.requests[-1]["messages"][index]["content"] for index in (1, 3))
    assert (setups.NOTES in prompt, seen.count("No such file"), "skills" in seen) == (True, 2, True)
    assert (result["verdict"], result["loaded"]) == ("pass", {"AGENTS.md": 0})
    assert (runs.out / result["changes_file"]).read_text().count("+++") == 1

    write(tmp_path / "setup", {".claude/skills/boxes/SKILL.md": ("always", "mostly")})
    done = runs(["m"], agent_files="setup")
    assert "starts a new row, as its settings changed: agent-files" in done.text
    assert "AGENTS.md: loaded in 1 of 1 attempt. skill boxes: never loaded." in done.text
    assert "does not compete: it differs from another row only in skill boxes" in done.text
    assert len(json.loads((runs.out / "report.json").read_text())["recommendation"]["chances"]) == 1


@pytest.mark.parametrize("setting", ["agent_files", "context_file"])
def test_a_task_whose_fix_the_notes_quote_is_left_out_before_any_call(runs, server, tmp_path, setting):
    write(tmp_path / "setup", {"AGENTS.md": f"To clamp, write `{sample.HUMAN_FIX}`.\n"})
    done = runs(["m"], **{setting: "setup" if setting == "agent_files" else "setup/AGENTS.md"})
    assert (done.status, server.requests) == (4, [])
    assert "notes for the model quote the fix: 1 task" in done.text
