"""Start our helpers in a sandbox, each on a job, and tell their events from anything else on the channel."""

from __future__ import annotations

import shlex
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from pytest_commitarena.scoring.supervision import CommandResult, EventTimeouts, SupervisedSuite
from pytest_commitarena.scoring.supervisor import tampering
from pytest_commitarena.util.files import encode_path
from pytest_commitarena.util.trees import File

Job = Mapping[str, Iterable[str]]
"""Lists of texts by name, as `Job.java` reads them."""


def flag(is_set: bool) -> list[str]:
    """Return the list that stands for a truth value in a job."""
    return ["yes"] if is_set else []


def run(
    stream: SupervisedSuite, command: str, jobs: Iterable[Job], timeouts: EventTimeouts | None = None
) -> tuple[CommandResult, list[dict[str, Any]]]:
    """Run `command` with the files of `jobs` as its last arguments, and return its result and its events.

    The command can use the variables of `jvm.sh`. Lines without the job's token are recorded as tampering.
    """
    token = uuid.uuid4().hex
    files = {f"job{number}": _encode({**job, "token": [token]}) for number, job in enumerate(jobs)}
    arguments = shlex.join(f"{stream.home}/{name}" for name in files)
    script = f'. "$COMMITARENA_ENV/helpers/jvm.sh"\n{command} {arguments}\n'
    stream.workspace.sandbox.put(stream.home, files | {"job.sh": File(encode_path(script))})
    seen = stream.watch(f"exec sh {shlex.quote(stream.home)}/job.sh", timeouts)
    events = list(seen.events())
    own = [event for event in events if event.get("token") == token]
    if len(own) < len(events):
        stream.run.tampering[tampering.CHANNEL] = "something other than our launcher reported outcomes of tests"
    return seen, own


def _encode(job: Job) -> File:
    parts = (part.replace("\0", "") for name, texts in job.items() for text in texts for part in (name, text))
    return File("".join(f"{part}\0" for part in parts).encode(errors="replace"))
