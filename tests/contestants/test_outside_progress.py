"""When an outside agent counts as stuck."""

import itertools
from types import SimpleNamespace

import pytest

from pytest_commitarena.agent.conversation import Trajectory
from pytest_commitarena.contestants.outside import harness
from pytest_commitarena.contestants.outside.proxy import StuckDetector
from pytest_commitarena.models.chat import Reply
from pytest_commitarena.models.relay.api_formats import ResponsesFormat, assistant, tool_result
from pytest_commitarena.sandbox.base import Completed


class Traffic:
    def __init__(self, ids=None):
        self.progress, self.history, self.ids = StuckDetector(), [], ids or itertools.count()

    def step(self, *calls, tool="bash", kind="whole"):
        """Each call is its arguments and its result. Returns the reason to stop before the next call."""
        made = [(next(self.ids), arguments, result) for arguments, result in calls]
        self.progress.add_reply(Reply(kind, assistant("", "", [(one, tool, arguments) for one, arguments, _ in made])))
        self.history += [tool_result(one, result) for one, _, result in made]
        self.progress.add_request(self.history)
        return self.progress.stop_reason


def run(command, result=""):
    return {"command": command}, result


def test_ten_repeats_stop_it_though_numbers_differ():
    traffic = Traffic()
    outputs = [f"Chunk ID: {0xABCDE5 + n:x}\n1 failed in {1.5 / 10**n}s" for n in range(11)]
    reasons = [traffic.step(run("pytest", output)) for output in outputs]
    assert reasons == [*[None] * 10, "no_progress"]


def test_a_cycle_of_old_calls_stops_it():
    traffic = Traffic()
    reasons = [traffic.step(run(f"cat {name}", name)) for name in ("abc" * 5)[:13]]
    assert reasons == [*[None] * 12, "no_progress"]


@pytest.mark.parametrize("ids", [itertools.count, lambda: itertools.repeat("call_0")], ids=["new ids", "one id"])
def test_editing_and_rerunning_the_tests_is_progress(ids):
    traffic = Traffic(ids())
    steps = [call for n in range(15) for call in (run(f"sed -i s/x/{n}/ a.py"), run("pytest", "1 failed"))]
    assert not any(traffic.step(call) for call in steps)


@pytest.mark.parametrize(
    ("tool", "calls"),
    [
        pytest.param("bash", lambda n: [run("pytest", "x" * n)], id="a new result"),
        pytest.param("bash", lambda n: [run("pytest"), run(f"sed -n {n}p a.py")], id="one new call of two"),
        pytest.param("bash", lambda n: [run("sleep 20; tail log", "running")], id="sleeping"),
        pytest.param("write_stdin", lambda n: [({"session_id": 1}, "still running")], id="polling"),
        pytest.param("bash", lambda n: [], id="no tools"),
    ],
)
def test_what_is_no_loop_goes_on(tool, calls):
    traffic = Traffic()
    assert not any(traffic.step(*calls(n), tool=tool) for n in range(25))


def test_a_new_conversation_may_read_the_same_files_again():
    traffic = Traffic()
    for _ in range(2):
        assert not any(traffic.step(run(f"cat {n}.py", "text")) for n in range(12))
        traffic.history.clear()


@pytest.mark.parametrize("calls", [[], [('{"command": "cat > a', "bad JSON")], [({}, "no command")]])
def test_four_cut_replies_with_no_complete_call_stop_it(calls):
    traffic = Traffic()
    assert [traffic.step(*calls, kind="cut off") for _ in range(4)] == [None, None, None, "cut_off"]


@pytest.mark.parametrize("kind", ["whole", "cut off"])
def test_a_complete_call_restarts_the_count_of_cut_replies(kind):
    traffic = Traffic()
    for number in range(2):
        assert not any(traffic.step(kind="cut off") for _ in range(3))
        assert not traffic.step(run(f"echo {number}"), kind=kind)


@pytest.mark.parametrize("exit_code", [0, 1])
def test_a_program_that_exits_after_a_cut_reply_was_cut_off_unless_it_had_recovered(exit_code):
    traffic, done = Traffic(), Completed(exit_code, b"", 0, None, 0)
    proxy = SimpleNamespace(error=None, stop_reason=None, last=None, steps=1, progress=traffic.progress)
    ctx = SimpleNamespace(trajectory=Trajectory())
    traffic.step(kind="cut off")
    assert harness._why_it_stopped(ctx, proxy, done) == "cut_off"
    traffic.step(run("ls"))
    assert harness._why_it_stopped(ctx, proxy, done) == ("agent_failed" if exit_code else "done")


@pytest.mark.parametrize(("reason", "is_cut"), [("max_output_tokens", True), ("content_filter", False)])
def test_a_filtered_reply_was_not_cut_by_the_limit(reason, is_cut):
    """The reasons are those of `IncompleteDetails` in OpenAI's Python library."""
    assert (
        ResponsesFormat().parse_reply([{"status": "incomplete", "incomplete_details": {"reason": reason}}]).is_cut
        == is_cut
    )
