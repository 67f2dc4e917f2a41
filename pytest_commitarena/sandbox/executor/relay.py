"""A loopback port whose connections are carried to the host as streams. The bytes are not read here."""

from __future__ import annotations

import functools
import itertools
import selectors
from typing import TYPE_CHECKING, Callable

from . import frames

if TYPE_CHECKING:
    import socket


class _Link:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.unsent = bytearray()
        self.is_reading = self.is_expecting = True
        self.events = 0


class Relay:
    def __init__(self, selector: selectors.BaseSelector, send: Callable[[bytes], None]) -> None:
        self._selector, self._send = selector, send
        self._ids = itertools.count(2, 2)
        self._links: dict[int, _Link] = {}

    def listen(self) -> int:
        import socket

        self._listener = socket.socket()
        self._listener.bind(("127.0.0.1", 0))
        self._listener.listen(128)
        self._listener.setblocking(False)
        self._selector.register(self._listener, selectors.EVENT_READ, self._accept)
        return int(self._listener.getsockname()[1])

    def from_host(self, kind: int, stream: int, payload: bytes) -> None:
        link = self._links[stream]
        link.unsent += payload
        link.is_expecting = kind != frames.CLOSE
        self._update(stream, link)

    def _accept(self, _: int) -> None:
        try:
            connection = self._listener.accept()[0]
        except OSError:
            return
        connection.setblocking(False)
        stream = next(self._ids)
        self._links[stream] = _Link(connection)
        self._send(frames.frame(frames.OPEN, stream))
        self._update(stream, self._links[stream])
        if len(self._links) == frames.MAX_LINKS:  # Further callers wait in the backlog.
            self._selector.unregister(self._listener)

    def _serve(self, stream: int, events: int) -> None:
        link = self._links.get(stream)
        if link is None:
            return
        if events & selectors.EVENT_WRITE:
            try:
                del link.unsent[: link.connection.send(link.unsent)]
            except OSError:
                link.unsent.clear()
        if events & selectors.EVENT_READ and link.is_reading:
            try:
                data = link.connection.recv(1 << 18)
            except OSError:
                data = b""
            link.is_reading = bool(data)
            self._send(frames.frame(frames.DATA if data else frames.CLOSE, stream, data))
        self._update(stream, link)

    def _update(self, stream: int, link: _Link) -> None:
        is_done = not (link.is_expecting or link.unsent)
        wanted = 0 if is_done else selectors.EVENT_READ * link.is_reading + selectors.EVENT_WRITE * bool(link.unsent)
        if wanted != link.events:
            if link.events:
                self._selector.unregister(link.connection)
            if wanted:
                self._selector.register(link.connection, wanted, functools.partial(self._serve, stream))
            link.events = wanted
        if is_done:
            link.connection.close()
            if len(self._links) == frames.MAX_LINKS:
                self._selector.register(self._listener, selectors.EVENT_READ, self._accept)
            del self._links[stream]
