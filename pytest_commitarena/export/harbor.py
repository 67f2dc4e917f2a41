"""Harbor's task folders, and its trajectory format, ATIF."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from importlib import metadata
from typing import Any

import tomli_w

from pytest_commitarena.contestants.base import prompt
from pytest_commitarena.export.bundle import Bundle
from pytest_commitarena.export.container import AGENT, START_SERVICES
from pytest_commitarena.models.chat import Message
from pytest_commitarena.runs.result import Result
from pytest_commitarena.settings import Settings
from pytest_commitarena.util.trees import EXECUTABLE, File, Tree

_MAX_SUITES = 8
"""Our scoring also runs the suite with no change and with the human fix, and repeats a failure."""
_BUILD_TIMEOUT_S = 3600.0
_EXTRA_FIELDS = ("task_id", "contestant", "verdict", "harness_hash", "confirmed", "counterexamples")
_USAGE = {
    "prompt_tokens": "tokens_in",
    "completion_tokens": "tokens_out",
    "cached_tokens": "tokens_cached",
    "cost_usd": "cost_usd",
}


def folder_name(name: str) -> str:
    return re.sub(r"[/\\:]|^\.", "__", name)


def task_folder(bundle: Bundle, settings: Settings) -> Tree:
    """Return a task's folder. Only its installation of an agent has a network: the agent and the grader have none."""
    task, recipe = bundle.task, (bundle.hidden.environment if bundle.hidden else bundle.task.environment).recipe
    details: dict[str, object] = {"source": "commitarena", "labels": task.labels}
    if task.public_date:
        details["public_date"] = str(task.public_date.date())
    offline = {"network_mode": "no-network"}
    config = {
        "metadata": details,
        "agent": {"timeout_sec": settings.max_time, "user": AGENT, **offline},
        "verifier": {"timeout_sec": _MAX_SUITES * (task.suite_timeout + 60), "user": "root", **offline},
        "environment": {
            "cpus": max(round(settings.cpus), 1),
            "memory_mb": max(settings.memory, recipe.memory) >> 20,
            "env": recipe.test_env,
            "build_timeout_sec": _BUILD_TIMEOUT_S,
        },
    }
    instruction = task.prompt.strip()
    if bundle.hidden:
        instruction = bundle.hidden.problem
    elif bundle.check_commands:
        instruction += "\n\n" + prompt("commands", commands="\n".join(bundle.check_commands))
    if recipe.services or recipe.migrate:
        instruction += f"\n\nRun `{START_SERVICES}` once before the tests, to start what they need."
    files = {
        "instruction.md": File(f"{instruction}\n".encode(errors="replace")),
        "task.toml": File(tomli_w.dumps(config).encode()),
        **{f"environment/{path}": file for path, file in bundle.build_context().items()},
        **{f"tests/{path}": file for path, file in bundle.grader().items()},
    }
    if task.fix:
        solve = (
            f'#!/bin/bash\nset -e\nfix="$(cd "$(dirname "$0")" && pwd)/fix.diff"\ncd {bundle.repository}\n'
            'git apply --whitespace=nowarn "$fix"\n'
        )
        files |= {"solution/solve.sh": File(solve.encode(), EXECUTABLE), "solution/fix.diff": File(bundle.fix_diff)}
    return files


def trajectory(result: Result, messages: Sequence[Message]) -> dict[str, Any]:
    """Return an attempt's messages as an ATIF trajectory. A tool's answer is an observation of its step."""
    steps: list[dict[str, Any]] = []
    step_of_call: dict[str, dict[str, Any]] = {}
    for message in messages:
        content = message.get("content") or ""
        text = content if isinstance(content, str) else json.dumps(content)
        if message["role"] == "tool":
            if step := step_of_call.get(message["tool_call_id"]):
                results = step.setdefault("observation", {"results": []})["results"]
                results.append({"source_call_id": message["tool_call_id"], "content": text})
            continue
        source = {"assistant": "agent", "user": "user"}.get(message["role"], "system")
        step = {"step_id": len(steps) + 1, "source": source, "message": text}
        if source == "agent":
            step |= _agent_step_fields(message)
        for call in step.get("tool_calls", []):
            step_of_call[call["tool_call_id"]] = step
        steps.append(step)
    totals = {f"total_{name}": getattr(result, field) for name, field in _USAGE.items()}
    return {
        "schema_version": "ATIF-v1.7",
        "session_id": result.key.file_name,
        "agent": {
            "name": f"commitarena-{result.harness}",
            "version": metadata.version("pytest-commitarena"),
            "model_name": result.model,
        },
        "steps": steps,
        "final_metrics": totals | {"total_cost_usd": result.price_usd, "total_steps": len(steps)},
        "extra": {name: getattr(result, name) for name in _EXTRA_FIELDS},
    }


def _agent_step_fields(message: Message) -> dict[str, Any]:
    found = {
        "reasoning_content": message.get("reasoning_content"),
        "metrics": {name: message["call"][field] for name, field in _USAGE.items()} if "call" in message else None,
        "tool_calls": [
            {
                "tool_call_id": call["id"],
                "function_name": call["function"]["name"],
                "arguments": json.loads(call["function"]["arguments"]),
            }
            for call in message.get("tool_calls") or []
        ],
    }
    return {key: value for key, value in found.items() if value}
