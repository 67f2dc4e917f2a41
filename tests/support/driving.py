"""Run the installed programs as a user does."""

import functools
import json
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.server import KEY

BIN = Path(sys.executable).parent


@dataclass
class Done:
    """A finished program's exit status and output."""

    status: int
    output: str

    @property
    def text(self):
        """The output on one line, so that it does not matter where the terminal wrapped it."""
        return " ".join(self.output.split())


def _environment(more):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    # Our own development tools would only slow each run down.
    return clean | {"COLUMNS": "80", "PYTEST_ADDOPTS": "-p no:hypothesispytest"} | dict(more)


def _checked(status, output):
    """Return a `Done`, after asserting that the output has no traceback of ours."""
    assert "INTERNALERROR" not in output, output
    # A test that wants a traceback raises an exception of this name.
    assert "PlannedFault" in output or not re.search(r'File ".*pytest_commitarena/', output), output
    return Done(status, output)


def start(program, *arguments, cwd, env=(), **more):
    """Start an installed program in a process group of its own, and return its `Popen`."""
    return subprocess.Popen(
        [BIN / program, *map(str, arguments)],
        cwd=cwd,
        env=_environment(env),
        stdin=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
        # A shell makes its background jobs ignore Ctrl-C, and the tests may be one.
        preexec_fn=functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
        **{"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | more,
    )


def finish(process, timeout=600):
    """Wait for a process from `start`, and return its `Done`."""
    try:
        output = process.communicate(timeout=timeout)[0]
    finally:
        process.kill()
    return _checked(process.returncode, output)


def run(program, *arguments, cwd, env=()):
    """Run `pytest` or `commitarena` to its end, in a process that has the slow libraries loaded already."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.support.preloaded"])
    with tempfile.NamedTemporaryFile("r") as output:
        process = context.Process(
            target=_main, args=(program, list(map(str, arguments)), cwd, _environment(env), output.name)
        )
        process.start()
        process.join(600)
        process.kill()
        return _checked(process.exitcode, output.read())


def _main(*arguments):
    from tests.support import preloaded

    preloaded.main(*arguments)


def commitarena(*arguments, cwd, env=()):
    """Run the `commitarena` command, and return its `Done`."""
    return run("commitarena", *arguments, cwd=cwd, env=env)


def wait_for(condition, timeout=120):
    """Wait until `condition()` is true, or fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def sandbox_options(backend, base_image=None):
    """Return the settings that select `backend`."""
    return {"sandbox": backend.name} | ({"base_image": base_image} if base_image else {})


def flags(options, prefix="--"):
    """Return settings as command-line flags."""
    return [f"{prefix}{name.replace('_', '-')}={value}" for name, value in options.items()]


@dataclass
class Runs:
    """pytest runs of one tasks file against the scripted server, all into one run folder."""

    cwd: Path
    tasks: Path
    server: object
    options: dict
    env: dict = field(default_factory=dict)
    confirms: bool = False
    """Whether passes are compared with the human fix, which takes a second or two each."""

    @property
    def out(self):
        """The run folder."""
        return self.cwd / "run"

    def start(self, models, *more, **options):
        """Start a run of `models`, and return its process. `more` goes to pytest, and `options` are settings."""
        return self._launch(start, models, more, options)

    def __call__(self, models, *more, **options):
        """Like `start`, but wait for the run and return its `Done`."""
        return self._launch(run, models, more, options)

    def _launch(self, how, models, more, options):
        names = [name if "/" in name else f"openai/{name}" for name in models]
        chosen = {"tasks": self.tasks, "models": ",".join(names), "out": "run", **self.options, **options}
        chosen = {name: value for name, value in chosen.items() if value is not None}
        env = {"OPENAI_BASE_URL": self.server.url, "OPENAI_API_KEY": KEY, **self.env}
        more = more if self.confirms else ("--commitarena-no-confirm", *more)
        return how("pytest", *flags(chosen, "--commitarena-"), *more, cwd=self.cwd, env=env)

    def lines(self, name="results.jsonl"):
        """Return the complete lines of a JSON Lines file in the run folder, parsed."""
        path = self.out / name
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    def verdicts(self):
        """Return each contestant's last verdict."""
        return {line["contestant"].removeprefix("openai/"): line["verdict"] for line in self.lines()}
