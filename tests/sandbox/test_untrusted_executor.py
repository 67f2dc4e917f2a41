"""Whatever an executor sends, the host answers with a result or a `SandboxError`, in bounded time."""

import json
import queue
from contextlib import closing, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_commitarena.errors import SandboxError
from pytest_commitarena.sandbox.client import Client, Launch
from pytest_commitarena.sandbox.connection import Connection
from pytest_commitarena.sandbox.executor import frames
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import File

HELLO = frames.frame(frames.DATA, 1, b"{}") + frames.frame(frames.CLOSE, 1, b"{}")
KEYS = st.sampled_from(["exit_code", "cut", "limit", "ended", "error", "changed", "deleted", "complete"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["../x", "/etc", "a", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=10,
)
PAYLOADS = (
    st.binary(max_size=30)
    | JSON.map(lambda value: json.dumps(value).encode())
    | st.sampled_from([b"[" * 50_000, b"{}", trees.pack({"../x": File(b"")})])
)
FRAMES = st.builds(frames.frame, st.integers(0, 4), st.sampled_from([3, 3, 3, 2, 9]), PAYLOADS)
ANSWERS = st.builds(lambda a, b: frames.frame(frames.DATA, 3, a) + frames.frame(frames.CLOSE, 3, b), PAYLOADS, PAYLOADS)
STREAMS = st.lists(FRAMES | ANSWERS | st.binary(max_size=20), max_size=4).map(b"".join)


class Scripted:
    """Answers the greeting rightly, and the first request with `stream`."""

    def __init__(self, stream, then_ends):
        self._answers, self._output = (
            [[HELLO], [stream] * bool(stream) + [b""] * then_ends],
            queue.SimpleQueue(),
        )

    def write(self, data):
        if data[0] == frames.CLOSE and self._answers:
            for chunk in self._answers.pop(0):
                self._output.put(chunk)

    def read(self):
        return self._output.get()

    def close(self):
        self._output.put(b"")

    def last_words(self):
        return b""


def client_of(connection):
    client = Client(connection, Launch(), grace_s=30)
    client._grace_s = 0.02
    return client


@settings(max_examples=300)
@given(STREAMS, st.booleans(), st.sampled_from(["run", "get", "compare", "last_change", "listen"]))
def test_no_byte_stream_crashes_or_hangs_the_host(stream, then_ends, operation):
    with closing(Connection(Scripted(stream, then_ends), b"greeting")) as connection, suppress(SandboxError):
        client = client_of(connection)
        if operation == "run":
            assert isinstance(client.run("true", timeout=0).exit_code, int)
        elif operation == "get":
            assert set(client.get("/", ["a"], 100)) <= {"a"}
        elif operation == "compare":
            listing = client.compare("/", {"a": File(b"")}, [])
            assert all(map(trees.is_safe_path, [*listing.deleted, *(path for path, _ in listing.changed)]))
        elif operation == "listen":
            assert isinstance(client.listen(lambda caller: caller.write(caller.read())), int)
        else:
            assert isinstance(client.last_change("/", []), int)


@pytest.mark.parametrize(
    "stream", [frames.HEADER.pack(frames.DATA, 3, 1 << 31), frames.frame(frames.DATA, 3, bytes(1 << 20)) * 3]
)
def test_an_oversized_frame_or_answer_is_refused(stream):
    with (
        closing(Connection(Scripted(stream, False), b"greeting")) as connection,
        pytest.raises(SandboxError, match="protocol"),
    ):
        Client(connection, Launch()).run("true", timeout=30)
