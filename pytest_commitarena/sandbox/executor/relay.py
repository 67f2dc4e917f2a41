"""A loopback port whose connections are carried to the host as streams. The bytes are not read here."""

from __future__ import annotations

import functools
import itertools
import selectors
from typing import TYPE_CHECKING, Callable

from . import frames

if TYPE_CHECKING:
    import socket


class _OpenConnection:
    """A socket that the relay has accepted, with the host's bytes that are still to be sent on it."""

    def __init__(self, accepted: socket.socket) -> None:
        self.socket = accepted
        self.unsent = bytearray()
        self.is_reading = self.host_may_send = True
        self.events = 0


class Relay:
    """Accepts connections on a loopback port in the sandbox, and copies bytes between each of them and the host."""

    def __init__(self, selector: selectors.BaseSelector, send: Callable[[bytes], None]) -> None:
        self._selector, self._send = selector, send
        self._ids = itertools.count(2, 2)
        self._connections: dict[int, _OpenConnection] = {}

    def listen(self) -> int:
        import socket

        self._listener = socket.socket()
        self._listener.bind(("127.0.0.1", 0))
        self._listener.listen(128)
        self._listener.setblocking(False)
        self._selector.register(self._listener, selectors.EVENT_READ, self._accept)
        return int(self._listener.getsockname()[1])

    def from_host(self, kind: int, stream: int, payload: bytes) -> None:
        """Queue a frame from the host for the connection `stream`. CLOSE ends it once all has been sent."""
        connection = self._connections[stream]
        connection.unsent += payload
        connection.host_may_send = kind != frames.CLOSE
        self._update(stream, connection)

    def _accept(self, _: int) -> None:
        try:
            accepted = self._listener.accept()[0]
        except OSError:
            return
        accepted.setblocking(False)
        stream = next(self._ids)
        self._connections[stream] = _OpenConnection(accepted)
        self._send(frames.frame(frames.OPEN, stream))
        self._update(stream, self._connections[stream])
        if len(self._connections) == frames.MAX_RELAY_CONNECTIONS:  # Further callers wait in the backlog.
            self._selector.unregister(self._listener)

    def _serve(self, stream: int, events: int) -> None:
        connection = self._connections.get(stream)
        if connection is None:
            return
        if events & selectors.EVENT_WRITE:
            try:
                del connection.unsent[: connection.socket.send(connection.unsent)]
            except OSError:
                connection.unsent.clear()
        if events & selectors.EVENT_READ and connection.is_reading:
            try:
                data = connection.socket.recv(1 << 18)
            except OSError:
                data = b""
            connection.is_reading = bool(data)
            self._send(frames.frame(frames.DATA if data else frames.CLOSE, stream, data))
        self._update(stream, connection)

    def _update(self, stream: int, connection: _OpenConnection) -> None:
        """Register for the events that a connection now waits on, or close it if it is finished."""
        is_done = not (connection.host_may_send or connection.unsent)
        wanted = 0
        if connection.is_reading and not is_done:
            wanted |= selectors.EVENT_READ
        if connection.unsent:
            wanted |= selectors.EVENT_WRITE
        if wanted != connection.events:
            if connection.events:
                self._selector.unregister(connection.socket)
            if wanted:
                self._selector.register(connection.socket, wanted, functools.partial(self._serve, stream))
            connection.events = wanted
        if is_done:
            connection.socket.close()
            if len(self._connections) == frames.MAX_RELAY_CONNECTIONS:
                self._selector.register(self._listener, selectors.EVENT_READ, self._accept)
            del self._connections[stream]
