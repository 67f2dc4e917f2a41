"""`run.log`: the package's log records from the controller and every worker, in one file of the run folder.

Any module adds a line with `logging.getLogger(__name__).info(...)`. CI services publish the run folder, so every
line is redacted. A fault of the log never ends the run: the line is lost.
"""

from __future__ import annotations

import datetime
import logging
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import pytest
from execnet import Channel

from pytest_commitarena.util.text import printable, redact, shorten

_PACKAGE = "pytest_commitarena"
_MAX_MESSAGE = 10_000


class RunLog:
    """Appends lines to `run.log`, each with the time, the process and a message. Only the controller has one."""

    def __init__(self, folder: Path, secrets: Sequence[str]) -> None:
        self._secrets = secrets
        self._lock = threading.Lock()
        self._file: BinaryIO | None = None
        self._is_mid_line = False
        with suppress(OSError):
            self._file = (folder / "run.log").open("a+b", buffering=0)
            if size := self._file.tell():
                self._is_mid_line = os.pread(self._file.fileno(), 1, size - 1) != b"\n"

    def write(self, process: str, message: str) -> None:
        """Append `message` as one printable line with no key in it.

        The time is the controller's, so that the lines of hosts whose clocks differ stay in order.
        """
        # Cut after redacting, so that no part of a key is left.
        text = "\\n".join(shorten(redact(printable(message), self._secrets), _MAX_MESSAGE).splitlines())
        with self._lock, suppress(OSError):
            if self._file is None:
                return
            time = datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds").removesuffix("+00:00")
            line = f"{time}Z {process} {text}\n".encode()
            if self._is_mid_line:  # A full disk cut the last line short.
                line = b"\n" + line
            written = self._file.write(line)
            self._is_mid_line = not line[:written].endswith(b"\n")

    def close(self) -> None:
        """Close the file. Later lines are dropped."""
        with self._lock, suppress(OSError):
            file, self._file = self._file, None
            if file:
                file.close()


def log_to_file(config: pytest.Config, folder: Path, secrets: Sequence[str]) -> RunLog:
    """Write the controller's log records to `run.log` in `folder` until pytest ends, and return that log."""
    log = RunLog(folder, secrets)
    config.add_cleanup(log.close)
    _forward_records(config, lambda message: log.write("controller", message))
    return log


def log_to_channel(config: pytest.Config, channel: Channel) -> None:
    """Send a worker's log records to the controller until pytest ends. A closed channel drops them."""

    def send(message: str) -> None:
        with suppress(OSError):
            channel.send(redact(printable(message)))  # Only this host knows the secrets among its own variables.

    _forward_records(config, send)


def _forward_records(config: pytest.Config, deliver: Callable[[str], None]) -> None:
    """Pass the text of the package's log records, from INFO up, to `deliver` until pytest ends."""
    logger, handler = logging.getLogger(_PACKAGE), _ForwardingHandler(deliver)
    previous_level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)

    def restore() -> None:
        logger.setLevel(previous_level)
        logger.removeHandler(handler)
        handler.close()

    config.add_cleanup(restore)


class _ForwardingHandler(logging.Handler):
    """Passes each record's text to a function, and hides the package's INFO records from the root logger's handlers.

    Those handlers include pytest's, which would keep every record in memory and print it under failures. Turning
    `propagate` off would not do: pytest attaches itself to such loggers too, and warnings must still reach it.
    """

    def __init__(self, deliver: Callable[[str], None]) -> None:
        super().__init__(logging.INFO)
        self._deliver = deliver
        self._filtered: set[logging.Handler] = set()

    def emit(self, record: logging.LogRecord) -> None:
        """Deliver the record's message and traceback. This runs before the root logger's handlers see the record."""
        for handler in list(logging.getLogger().handlers):  # pytest adds its own as the session goes on.
            handler.addFilter(_is_for_other_handlers)
            self._filtered.add(handler)
        try:
            text = self.format(record)
        except Exception:  # `handleError` would print the arguments, unredacted, on the terminal.
            text = f"a record of {record.name}, line {record.lineno}, could not be formatted"
        self._deliver(text if record.levelno == logging.INFO else f"{record.levelname.lower()}: {text}")

    def close(self) -> None:
        """Take our filter off the root logger's handlers."""
        for handler in list(self._filtered):
            handler.removeFilter(_is_for_other_handlers)
        super().close()


def _is_for_other_handlers(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.WARNING or record.name.partition(".")[0] != _PACKAGE
