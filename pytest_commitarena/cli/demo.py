"""`commitarena demo`: the whole job on a generated repository, with no key, no Docker and no download.

`demo.toml` has the repository's commits, and the steps that the scripted models take on each one's task.
"""

from __future__ import annotations

import argparse
import calendar
import functools
import json
import os
import shlex
import shutil
import threading
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import resources
from pathlib import Path
from typing import Any

import yaml
from rich.console import Console

from pytest_commitarena.cli import report
from pytest_commitarena.cli.common import run_pytest
from pytest_commitarena.errors import InputError, SandboxError
from pytest_commitarena.mining.console import mine_one
from pytest_commitarena.mining.miner import MiningRequest
from pytest_commitarena.models.library import litellm
from pytest_commitarena.registry import Registry
from pytest_commitarena.runs.stored import StoredRun
from pytest_commitarena.sandbox import open_backend
from pytest_commitarena.settings import Settings, read_flags
from pytest_commitarena.settings.loader import RepoConfig
from pytest_commitarena.tasks.repos.git import git
from pytest_commitarena.util import terminal

_MARKER_FILE = ".commitarena-demo"
_NOTE = "The models are scripted, and their prices and cutoffs are made up. This says nothing of any real model."
_MODELS = {
    "scripted-careful": ("5,25", "2024-09-30"),
    "scripted-cheap": ("0.5,2", "2024-08-31"),
    "scripted-recall": ("3,15", "2025-05-31"),
}
"""Each model's price and cutoff. Only the last can have seen any of the fixes."""
_CAP_USD = 100  # No money is spent. A cap below the estimate for real models would only bring a warning.
_HUMAN_FIX = "the human fix"
_EDIT_PROGRAM = (
    "import pathlib, sys; _, name, old, new = sys.argv; path = pathlib.Path(name); "
    "path.write_text(path.read_text().replace(old, new))"
)


def command(arguments: argparse.Namespace) -> int:
    console, flags = terminal.console(), read_flags(vars(arguments), "--")
    folder = _prepare_folder(flags.get("out", Path("commitarena-demo")))
    sandbox: dict[str, Any] = {
        "sandbox": flags.get("sandbox") or _choose_sandbox(console),
        "base_image": flags.get("base_image"),
    }
    threading.Thread(target=litellm, daemon=True).start()  # It takes seconds, and mining does not need it.

    console.rule("1. Mine a generated repository")
    _write_repository(folder / "shop")
    settings = Settings(repo=str(folder / "shop"), out=folder / "tasks", python="current", **sandbox)
    registry = Registry(settings)
    runners = registry.runners_for_mining()
    request = MiningRequest(
        RepoConfig(settings), runners, registry.sandbox_config, registry.runner, registry.conventions
    )
    mine_one(console, request, keep=True)

    console.print()
    console.rule("2. Run three scripted models")
    os.environ["COMMITARENA_DEMO_KEY"] = "none"
    os.environ["no_proxy"] = f"127.0.0.1,{os.environ.get('no_proxy', '')}"
    with _scripted_server() as address:
        entries = [
            {"model": f"openai/{name}", "alias": name, "api_base": address, "api_key_env": "COMMITARENA_DEMO_KEY"}
            | {"price": price, "cutoff": cutoff}
            for name, (price, cutoff) in _MODELS.items()
        ]
        content = {"tasks": "tasks", "out": "run", "max-cost": _CAP_USD, **sandbox, "models": entries}
        (folder / "commitarena.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
        options = [f"--commitarena-config={folder / 'commitarena.yaml'}", f"--commitarena-note={_NOTE}"]
        status = run_pytest([*options, "-n2", "--tb=no", "-rN", "--no-header", "-p", "no:cacheprovider"])
    if status not in (0, 1):
        return status
    if errors := [one.result for one in StoredRun([folder / "run"]).attempts if not one.result.is_finished]:
        console.print(f"The first error: {errors[0].message}", style="yellow")
    if arguments.open:
        report.open_in_browser(folder / "run")
    return 0


def _prepare_folder(folder: Path) -> Path:
    """Create the demo's folder, or clear one that an earlier demo made. Any other that holds files is refused."""
    if (folder / _MARKER_FILE).exists():
        for name in ("shop", "tasks", "run"):
            shutil.rmtree(folder / name, ignore_errors=True)
    elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not the demo's. Name a new folder with --out.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER_FILE).touch()
    return folder


def _choose_sandbox(console: Console) -> str:
    try:
        return open_backend("bubblewrap").name
    except SandboxError as error:
        console.print(f"{error}\nThe demo runs only code that ships with it, so it goes on unconfined.", style="yellow")
        return "unconfined"


@functools.cache
def _commits() -> list[dict[str, Any]]:
    return list(tomllib.loads(resources.files(__package__).joinpath("demo.toml").read_text("utf-8"))["commits"])


def _write_repository(folder: Path) -> None:
    folder.mkdir(parents=True)
    files: dict[str, str] = {}
    stream = []
    for commit in _commits():
        seconds = calendar.timegm(commit["date"].timetuple())
        stream.append(f"commit refs/heads/main\ncommitter demo <> {seconds} +0000\n{_data(commit['message'])}")
        for path, old, new in commit["edits"]:
            files[path] = files[path].replace(old, new) if old else files.get(path, "") + new
            stream.append(f"M 100644 inline {path}\n{_data(files[path])}")
    git(folder, "-c", "init.defaultBranch=main", "init", "--quiet", isolated=True)
    git(folder, "fast-import", "--quiet", stdin="".join(stream).encode(), isolated=True)
    git(folder, "checkout", "--quiet", "--force", "main", isolated=True)


def _data(text: str) -> str:
    """Return `text` as a `data` command of `git fast-import`."""
    return f"data {len(text.encode())}\n{text}\n"


@contextmanager
def _scripted_server() -> Iterator[str]:
    """Serve the scripted models on loopback, in OpenAI's protocol, and yield its base URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def _next_message(model: str, messages: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the scripted model's next command for the task in `messages`, or "Done." after the last."""
    commit = next(one for one in _commits() if f"::{one.get('test')}\n" in messages[1]["content"])
    commands = _commands(commit, model.removeprefix("scripted-"))
    step = sum(message["role"] == "assistant" for message in messages)
    if step >= len(commands):
        return {"role": "assistant", "content": "Done."}
    function = {"name": "bash", "arguments": json.dumps({"command": commands[step]})}
    return {
        "role": "assistant",
        "tool_calls": [{"id": f"call{step}", "type": "function", "function": function}],
    }


def _commands(commit: dict[str, Any], model: str) -> list[str]:
    steps = commit[model]
    if steps == _HUMAN_FIX:
        steps = [edit for edit in commit["edits"] if edit[0].startswith("shop/")]
    return [step if isinstance(step, str) else shlex.join(["python", "-c", _EDIT_PROGRAM, *step]) for step in steps]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(body)
        message = _next_message(request["model"], request["messages"])
        choice = {
            "index": 0,
            "message": message,
            "finish_reason": "tool_calls" if "tool_calls" in message else "stop",
        }
        usage = {"prompt_tokens": len(body) // 4, "completion_tokens": len(json.dumps(message)) // 4}
        reply = json.dumps({"id": "demo", "model": request["model"], "choices": [choice], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, format: str, *args: Any) -> None:
        """Print nothing for a request."""
