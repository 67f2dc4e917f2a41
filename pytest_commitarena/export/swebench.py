"""SWE-bench's instances and predictions."""

from __future__ import annotations

import base64
import gzip
import json
import re
from typing import Any

from pytest_commitarena.export.bundle import Bundle, archive
from pytest_commitarena.runs.result import Result
from pytest_commitarena.tasks import diffs
from pytest_commitarena.tasks.model import Task, to_changes
from pytest_commitarena.tasks.repos import git
from pytest_commitarena.util.text import without_credentials
from pytest_commitarena.util.trees import File

# SWE-bench reads an outcome for each listed test between the two marks, which `set -x` prints. Each test gets the
# change's verdict. With no verdict there are no marks, and `tr` keeps the code under test from printing one.
_EVAL_SCRIPT = """#!/bin/bash
set -uxo pipefail
exec 2>&1
chmod go= "$0"
mkdir -p /tests && base64 -d <<'GRADER' | tar -xzf - -C /tests
{grader}GRADER
bash /tests/test.sh 2>&1 | tr -s '>' || exit 1
if grep -qx 1 /logs/verifier/reward.txt; then outcome=PASSED; else outcome=FAILED; fi
: '>>>>> Start Test Output'
sed "s/^/$outcome /" /tests/listed.txt
: '>>>>> End Test Output'
"""


def image_name(task: Task) -> str:
    return f"commitarena-task:{re.sub(r'[^A-Za-z0-9_.-]', '_', task.id)[-100:].lstrip('.-')}"


def instance(bundle: Bundle, exact: Task) -> dict[str, Any]:
    """Return a task as a SWE-bench instance, with the lists of tests of `exact`. `eval_script` carries the grader."""
    task = bundle.task
    fail_to_pass, pass_to_pass = _ids(exact.fail_to_pass), _ids(exact.pass_to_pass)
    listed = "".join(f"{test}\n" for test in [*fail_to_pass, *pass_to_pass])
    grader = archive({**bundle.grader(), "listed.txt": File(listed.encode(errors="replace"))})
    return {
        "repo": _repo_name(task.repo or ""),
        "instance_id": task.id,
        "base_commit": task.parent,
        "patch": _text(bundle.fix_diff),
        "test_patch": _text(diffs.to_diff(bundle.parent, to_changes(task.tests))),
        "problem_statement": task.prompt,
        "hints_text": "",
        "created_at": task.public_date and task.public_date.strftime("%Y-%m-%dT%H:%M:%SZ"),
        "version": task.environment.recipe.tag or "0",
        "FAIL_TO_PASS": json.dumps(fail_to_pass),
        "PASS_TO_PASS": json.dumps(pass_to_pass),
        "image": image_name(task),
        "eval_script": _EVAL_SCRIPT.format(grader=base64.encodebytes(gzip.compress(grader, mtime=0)).decode()),
        "log_parser": "parse_log_pytest",
        "eval_type": "pass_and_fail",
    }


def prediction(result: Result, diff: bytes) -> dict[str, str]:
    return {"instance_id": result.task_id, "model_name_or_path": result.contestant, "model_patch": _text(diff)}


def _repo_name(repo: str) -> str:
    """Return `owner/name` for a URL, and only the last folder's name for a path, as the rest is private."""
    parts = re.split(r"[/:]", without_credentials(repo).removesuffix(".git"))
    return "/".join(parts[-2:]) if git.is_url(repo) else parts[-1]


def _ids(tests: list[str]) -> list[str]:
    """Return test ids with white space as %20, since SWE-bench's parser cuts an id there."""
    return [re.sub(r"\s", "%20", test) for test in tests]


def _text(diff: bytes) -> str:
    return diff.decode(errors="surrogateescape")
