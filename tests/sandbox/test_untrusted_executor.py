"""Whatever an executor sends, the host answers with a result or a `SandboxError`, in bounded time."""

import json
import queue
from contextlib import closing, contextmanager

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from pytest_commitarena.errors import SandboxError
from pytest_commitarena.sandbox.base import Completed, Listing
from pytest_commitarena.sandbox.client import Client, Connection, Launch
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
OPERATIONS = {
    "run": lambda client: client.run("true", timeout=0),
    "get": lambda client: client.get("/", ["a"], 100),
    "compare": lambda client: client.compare("/", {"a": File(b"")}, []),
    "last_change": lambda client: client.last_change("/", []),
    "listen": lambda client: client.listen(lambda connection: connection.write(connection.read())),
}
TIMED_OUT = "did not answer"


class ScriptedPipes:
    """A fake executor. It answers `hello` correctly and the next request with `stream`, then ends or stays silent."""

    def __init__(self, stream, then_ends):
        chunks = [stream] if stream else []
        if then_ends:
            chunks.append(b"")
        self._answers = [[HELLO], chunks]
        self._output = queue.SimpleQueue()

    def write(self, data):
        if data[0] == frames.CLOSE and self._answers:
            for chunk in self._answers.pop(0):
                self._output.put(chunk)

    def read(self):
        return self._output.get()

    def close(self):
        self._output.put(b"")

    def error_output(self):
        return b""


@contextmanager
def scripted_client(stream, *, then_ends, grace_s=10):
    with closing(Connection(ScriptedPipes(stream, then_ends), b"boot message")) as connection:
        client = Client(connection, Launch())
        client._grace_s = grace_s  # Only now, so that a short one does not apply to `hello`.
        yield client


def answer(data, result):
    return frames.frame(frames.DATA, 3, data) + frames.frame(frames.CLOSE, 3, json.dumps(result).encode())


# A failing case waits for the whole grace period, so shrinking it would take many minutes.
@settings(max_examples=300, phases=[Phase.generate], report_multiple_bugs=False)
@given(STREAMS, st.booleans(), st.sampled_from(list(OPERATIONS)))
def test_no_byte_stream_crashes_or_hangs_the_host(stream, then_ends, operation):
    """Only an executor that stays silent may cause a timeout. Once its output ends, the host must notice."""
    with scripted_client(stream, then_ends=then_ends, grace_s=10 if then_ends else 0.005) as client:
        try:
            result = OPERATIONS[operation](client)
        except SandboxError as error:
            if then_ends and TIMED_OUT in str(error):
                pytest.fail("The host kept waiting for an executor that had ended.")
            return
    if operation == "run":
        assert isinstance(result.exit_code, int)
    elif operation == "get":
        assert set(result) <= {"a"}
    elif operation == "compare":
        assert all(map(trees.is_safe_path, [*result.deleted, *(path for path, _ in result.changed)]))
    else:
        assert isinstance(result, int)


UNSAFE_LISTING = {"changed": [["b", 1], ["../x", 1], ["/etc", 1], ["c", -1]], "deleted": ["a", "z"], "complete": True}


@pytest.mark.parametrize(
    ("operation", "data", "result", "expected"),
    [
        ("run", b"out", {"exit_code": 3, "cut": 0, "limit": None, "ended": 9}, Completed(3, b"out", 0, None, 9)),
        ("get", trees.pack({"a": File(b"1"), "../x": File(b"2")}), {}, {"a": File(b"1")}),
        ("compare", json.dumps(UNSAFE_LISTING).encode(), {}, Listing([("b", 1)], ["a"], True)),
        ("last_change", b"7", {}, 7),
        ("listen", b"8000", {}, 8000),
    ],
    ids=list(OPERATIONS),
)
def test_a_well_formed_answer_is_returned_without_unsafe_paths(operation, data, result, expected):
    with scripted_client(answer(data, result), then_ends=False) as client:
        assert OPERATIONS[operation](client) == expected


@pytest.mark.parametrize("stream", [b"", answer(b"7", {})[:-1]], ids=["nothing", "part of a frame"])
def test_a_silent_executor_times_out(stream):
    with scripted_client(stream, then_ends=False, grace_s=0.05) as client, pytest.raises(SandboxError, match=TIMED_OUT):
        client.last_change("/", [])


@pytest.mark.parametrize(
    "stream",
    [frames.HEADER.pack(frames.DATA, 3, 1 << 31), frames.frame(frames.DATA, 3, bytes(1 << 20)) * 3],
    ids=["frame", "answer"],
)
def test_an_oversized_frame_or_answer_is_refused(stream):
    with scripted_client(stream, then_ends=False) as client, pytest.raises(SandboxError, match="protocol"):
        client.run("true", timeout=30)
