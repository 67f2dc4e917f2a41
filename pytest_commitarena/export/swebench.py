"""SWE-bench's instances and predictions."""

from __future__ import annotations

import base64
import gzip
import json
import re
from typing import Any

from pytest_commitarena.environments.exporting import GRADER_HOME, archive
from pytest_commitarena.export.bundle import ExportBundle
from pytest_commitarena.runs.result import Result
from pytest_commitarena.tasks import diffs, git
from pytest_commitarena.tasks.model import Task, to_changes


def image_name(task: Task) -> str:
    """Return the name and tag of a task's Docker image."""
    return f"commitarena-task:{re.sub(r'[^A-Za-z0-9_.-]', '_', task.id)[-100:].lstrip('.-')}"


def instance(bundle: ExportBundle) -> dict[str, Any]:
    """Return a task as a SWE-bench instance. Its `eval_script` carries the whole grader."""
    task = bundle.task
    grader = base64.encodebytes(gzip.compress(archive(bundle.grader()), mtime=0)).decode()
    script = [
        "#!/bin/bash",
        "set -uxo pipefail",
        f"mkdir -p {GRADER_HOME} && base64 -d <<'GRADER' | tar -xzf - -C {GRADER_HOME}\n{grader}GRADER",
        ": '>>>>> Start Test Output'",
        f"bash {GRADER_HOME}/grade.sh",
        ": '>>>>> End Test Output'",
    ]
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
        "FAIL_TO_PASS": _ids(task.fail_to_pass),
        "PASS_TO_PASS": _ids(task.pass_to_pass),
        "image": image_name(task),
        "eval_script": "\n".join(script) + "\n",
        "log_parser": bundle.runner.swebench_log_parser,
        "eval_type": "pass_and_fail",
    }


def prediction(result: Result, diff: bytes) -> dict[str, str]:
    """Return an attempt's diff as a SWE-bench prediction."""
    return {"instance_id": result.task_id, "model_name_or_path": result.contestant, "model_patch": _text(diff)}


def _repo_name(repo: str) -> str:
    """Return `owner/name` for a URL, and only the last folder's name for a path, as the rest is private."""
    return "/".join(re.split(r"[/:]", repo.removesuffix(".git"))[-2 if git.is_url(repo) else -1 :])


def _ids(tests: list[str]) -> str:
    """Return test ids as a JSON list, with white space as %20, since SWE-bench's parser cuts an id there."""
    return json.dumps([re.sub(r"\s", "%20", test) for test in tests])


def _text(diff: bytes) -> str:
    """Return a diff as text, keeping bytes that are not UTF-8."""
    return diff.decode(errors="surrogateescape")
