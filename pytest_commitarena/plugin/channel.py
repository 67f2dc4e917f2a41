"""The `ControllerAPI` over an execnet channel: each method's arguments and result travel as ASCII JSON."""

from __future__ import annotations

import functools
import itertools
import json
import queue
import threading
import typing
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from execnet import Channel

from pytest_commitarena import errors
from pytest_commitarena.errors import ArenaError
from pytest_commitarena.runs.controller_api import ControllerAPI
from pytest_commitarena.util import records
from pytest_commitarena.util.text import describe_error

if typing.TYPE_CHECKING:  # A worker has no use for the gateway that it imports.
    from pytest_commitarena.runs.service import AttemptService


def serve(channel: Channel, service: AttemptService, has_died: threading.Event) -> None:
    """Answer one worker's `ControllerAPI` calls with `service`, until `has_died` is set.

    Each request has a thread of its own, as the callback runs on execnet's only receiving thread.
    """

    def answer(number: int, method: str, text: str) -> None:
        reply: tuple[int, str | None, str | bytes]
        try:
            types = list(_type_hints(method).values())
            arguments = [records.load(*pair) for pair in zip(types, json.loads(text), strict=False)]
            if method == "begin":
                arguments.append(has_died)
            elif has_died.is_set():  # Its attempt may be another worker's by now.
                return
            value = getattr(service, method)(*arguments)
            reply = (number, None, value if isinstance(value, bytes) else records.dumps(value))
        except ArenaError as error:
            reply = (number, type(error).__name__, json.dumps(str(error)))
        except BaseException as error:  # Without a reply, the worker would wait for ever.
            reply = (number, "ArenaError", json.dumps(describe_error(error, service.gateway.secrets)))
        with suppress(OSError):  # The worker has died.
            channel.send(reply)

    channel.setcallback(lambda request: threading.Thread(target=answer, args=request, daemon=True).start())


class ControllerClient:
    """A worker's `ControllerAPI`: it sends each method call to the controller, and waits for the reply.

    `on_lost` is called when the channel closes.
    """

    def __init__(self, channel: Channel, on_lost: Callable[[], object]) -> None:
        self._channel, self._on_lost = channel, on_lost
        self._numbers = itertools.count()
        self._waiting: dict[int, queue.SimpleQueue[tuple[str | None, Any]]] = {}
        channel.setcallback(self._deliver, endmarker=None)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        """Return a function that calls the controller's `method`."""
        return functools.partial(self._call, method)

    def _call(self, method: str, *arguments: object) -> Any:
        number = next(self._numbers)
        inbox = self._waiting.setdefault(number, queue.SimpleQueue())
        self._channel.send((number, method, records.dumps(arguments)))
        error, value = inbox.get()
        if error:
            raise getattr(errors, error, ArenaError)(json.loads(value))
        return value if isinstance(value, bytes) else records.loads(_type_hints(method)["return"], value)

    def _deliver(self, reply: tuple[int, str | None, Any] | None) -> None:
        """Hand a reply to the thread that waits for it. None means that the channel has closed."""
        if reply is None:
            self._on_lost()
        else:
            self._waiting.pop(reply[0]).put(reply[1:])


@functools.cache
def _type_hints(method: str) -> dict[str, Any]:
    return typing.get_type_hints(vars(ControllerAPI)[method])
