"""Task folders as Windows, file managers and editors leave them, and resuming their runs."""

import dataclasses
import json
import shutil

import pytest

from pytest_commitarena import ArenaError, load_tasks, run_task
from pytest_commitarena.runs.folder import RunFolder
from pytest_commitarena.runs.manifest import Manifest
from pytest_commitarena.tasks import comparison
from pytest_commitarena.tasks.comparison import fingerprint
from pytest_commitarena.tasks.formats import folder_files, older
from pytest_commitarena.tasks.model import to_changes, to_edits
from pytest_commitarena.tasks.repos import disk, snapshots
from pytest_commitarena.util import cache, records
from pytest_commitarena.util.trees import File
from tests.support.driving import commitarena, flags
from tests.support.repos import write

DIFF = b"diff --git a/a.txt b/a.txt\n--- a/a.txt\n+++ b/a.txt\n@@ -1,2 +1,2 @@\n one\n-bad\n+good\n"
NEW_FILE = b"diff --git a/b.txt b/b.txt\nnew file mode 100644\n--- /dev/null\n+++ b/b.txt\n@@ -0,0 +1 @@\n+new\n"
HELPER = b"set -e\ncd repo_snapshot\ngrep -q good a.txt\n"
FILES = {
    "task.md": "It is bad.",
    "task.yaml": "python: current",
    "test.sh": "bash helper.sh\n",
    "helper.sh": HELPER,
    "fix.diff": DIFF,
    "repo_snapshot/a.txt": b"one\nbad\n",
}
JUNK = dict.fromkeys(
    ["Thumbs.db", "task.md~", ".test.sh.swp", "task.md.bak", "._task.md"]
    + [f"repo_snapshot/{name}" for name in ("Thumbs.db", "sub/desktop.ini", "a.txt~", ".DS_Store", "#a.txt#")],
    b"\xff junk",
)


def crlf(data):
    return data.replace(b"\n", b"\r\n")


@pytest.fixture
def read(tmp_path):
    return lambda files=(): load_tasks(write(tmp_path / "bug", FILES | dict(files)))[0]


def test_junk_and_a_helper_with_crlf_give_the_clean_task(read):
    assert read() == read(JUNK | {"helper.sh": b"\xef\xbb\xbf" + crlf(HELPER)})


def test_data_beside_the_check_keeps_its_bytes(read):
    assert to_changes(read({"expected.csv": b"a\r\n"}).check)["expected.csv"].data == b"a\r\n"


def test_a_test_script_of_the_snapshot_with_crlf_does_not_fail_the_right_fix(read, options):
    task = read({"test.sh": "bash repo_snapshot/tests/run.sh", "repo_snapshot/tests/run.sh": crlf(HELPER)})
    assert run_task(task, "builtin/gold", no_confirm=True, **options).passed


def test_a_source_script_with_crlf_is_kept_and_named(read, capsys):
    task = read({"test.sh": "bash repo_snapshot/tool.sh", "repo_snapshot/tool.sh": crlf(HELPER)})
    assert (task.tests, snapshots.read(task)["tool.sh"].data) == ([], crlf(HELPER))
    assert "cannot run repo_snapshot/tool.sh as saved, with CRLF" in capsys.readouterr().err


@pytest.mark.parametrize("source", [b"one\nbad\n", b"one\r\nbad\r\n"], ids=["lf", "crlf"])
@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda diff: diff, id="clean"),
        pytest.param(lambda diff: b"\xef\xbb\xbf" + crlf(diff).rstrip(), id="all"),
        pytest.param(lambda diff: crlf(diff).decode().encode("utf-16"), id="powershell"),
    ],
)
def test_a_fix_applies_however_it_was_saved_and_the_file_keeps_its_line_ends(read, source, save):
    task = read({"fix.diff": save(NEW_FILE + DIFF), "repo_snapshot/a.txt": source})
    assert to_changes(task.fix) == {"a.txt": File(source.replace(b"bad", b"good")), "b.txt": File(b"new\n")}


def test_a_fix_that_changes_line_ends_is_taken_as_it_is(read):
    diff = DIFF.replace(b" one\n-bad\n+good\n", b"-one\r\n-bad\r\n+one\n+bad\n")
    assert read({"fix.diff": diff, "repo_snapshot/a.txt": b"one\r\nbad\r\n"}).fix[0].text == "one\nbad\n"


@pytest.mark.parametrize("script", [b"", b" \r\n", b"#!/bin/sh\n# to do\n"])
def test_a_check_with_no_command_is_refused(read, script):
    with pytest.raises(ArenaError, match=r"test.sh has no command"):
        read({"test.sh": script})


def as_first_release(task, path):
    """The task with every file as it lies on disk, which is how the first release stored it."""
    tree = disk.read(path / "repo_snapshot", disk.walk(path / "repo_snapshot"))
    beside = disk.read(path, disk.walk(path, ["task.md", "task.yaml", "test.sh", "fix.diff", "repo_snapshot"]))
    return dataclasses.replace(
        task, tree=folder_files.snapshot_hash(tree), check=to_edits(to_changes(task.check) | beside)
    )


def test_a_run_of_the_first_release_with_junk_and_crlf_resumes_and_a_real_change_is_named(read, tmp_path, options):
    def run(models):
        words = ["run", "--tasks=bug", "--out=run", "--no-confirm", f"--models={models}", *flags(options)]
        return commitarena(*words, cwd=tmp_path)

    read()
    run("builtin/noop")
    old = as_first_release(read(JUNK | {"helper.sh": crlf(HELPER)}), tmp_path / "bug")
    (tmp_path / "run/tasks.json").write_text(records.dumps({"format": 2, "tasks": [old]}))

    done = run("builtin/noop,builtin/gold")
    assert "1 failed, 1 passed" in done.output
    assert "were scored with CRLF in helper.sh" in done.output
    assert (tmp_path / "run/results.jsonl").read_text().count("\n") == 2

    other_junk = read({"repo_snapshot/Thumbs.db": None, "repo_snapshot/b.txt~": "more"})
    assert comparison.differences(old, older.as_stored(other_junk, old)) == []
    changed = read({"task.md": "Other.", "repo_snapshot/a.txt": "other", "helper.sh": "false", "fix.diff": ""})
    assert comparison.differences(old, older.as_stored(changed, old)) == ["task.md", "repo_snapshot/a.txt", "helper.sh"]


def test_a_change_that_the_first_release_left_unscored_still_belongs_to_its_task(read, tmp_path):
    task = read({"Thumbs.db": "junk"})
    old = as_first_release(task, tmp_path / "bug")
    parts = [old.tree, old.prompt, old.fail_to_pass, old.pass_to_pass, records.dumps([old.tests, old.check])]
    write(
        tmp_path / "run",
        {
            "run.json": records.dumps(Manifest()),
            "tasks.json": records.dumps({"format": 2, "tasks": [old]}),
            "unscored/one.json": json.dumps({"task": cache.digest(json.dumps(parts))}),
        },
    )
    folder = RunFolder(tmp_path / "run")
    folder.open(Manifest(), [task])
    folder.close()
    assert fingerprint(old) == fingerprint(read({"Thumbs.db": None}))
    assert json.loads(folder.read("unscored/one.json"))["task"] == cache.digest(fingerprint(task))


def test_a_snapshot_that_the_first_release_stored_with_junk_is_found_again(read, tmp_path):
    old = as_first_release(read({"repo_snapshot/Thumbs.db": "only here"}), tmp_path / "bug")
    assert snapshots.read(old)["Thumbs.db"].data == b"only here"
    snapshots.path(old).unlink()
    shutil.rmtree(tmp_path / "bug")
    with pytest.raises(ArenaError, match="is gone"):
        snapshots.read(old)
