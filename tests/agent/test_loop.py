"""When the loop asks again and when it gives up. The model is a script and the workspace a dict, so nothing starts."""

import itertools
import json
from types import SimpleNamespace

import pytest

from pytest_commitarena.agent import loop
from pytest_commitarena.agent.conversation import ChatModel, Conversation, Trajectory
from pytest_commitarena.errors import ProviderError
from pytest_commitarena.models.chat import Reply
from pytest_commitarena.sandbox.base import Completed
from pytest_commitarena.tasks.conventions import Conventions

EDIT = "write source fixed"
AS_TEXT = '<tool_call>{"name": "bash", "arguments": {"command": "ls"}}</tool_call>'
REPEATED = "ran this command before"


class FakeWorkspace:
    """Knows the commands `write PATH TEXT`, `append PATH TEXT`, `cat PATH` and `date`. Any other prints itself."""

    folder = "/repo"
    source = SimpleNamespace(tree={}, conventions=Conventions())

    def __init__(self):
        self.files, self.timeouts, self._clock, self._last_change = {}, [], itertools.count(1), 0
        self.sandbox = SimpleNamespace(
            python="python",
            run=lambda *_, **__: Completed(0, json.dumps(self.files).encode(), 0, None, 0),
            last_change=lambda *_: self._last_change,
        )

    def run(self, command, timeout, keep):
        self.timeouts.append(timeout)
        now, output = next(self._clock), command
        match command.split():
            case ["write" | "append" as verb, path, text]:
                self.files[path] = self.files.get(path, "") + text if verb == "append" else text
                self._last_change = now
            case ["cat", path]:
                output = self.files[path]
            case ["date"]:
                output = str(now)
        return Completed(0, output.encode(), 0, None, now)


def says(text, kind="whole", tokens_out=50):
    return Reply(kind, {"content": text}, tokens_out=tokens_out)


def calls(*arguments, name="bash", kind="whole", seconds=0):
    """Return a reply with one tool call for each raw text of arguments. They all have the same id."""
    made = [{"id": "same", "function": {"name": name, "arguments": text}} for text in arguments]
    return Reply(kind, {"content": None, "tool_calls": made}, seconds=seconds)


def runs(*commands, **more):
    return calls(*(json.dumps({"command": command}) for command in commands), **more)


class Run:
    """A finished loop. A step of `script` is a command or a reply, and after the last the model says it is done."""

    def __init__(self, *script, max_steps=99, max_time=100, workspace=None):
        replies = iter([runs(step) if isinstance(step, str) else step for step in script])
        model = ChatModel(lambda request: next(replies, says("Done.")), "openai/m", "m", max_tokens=77)
        self.trajectory, self.workspace = Trajectory(), workspace or FakeWorkspace()
        self.reason = loop.run_loop(
            Conversation(model, "System.", "Problem.", self.trajectory),
            self.workspace,
            loop.LoopLimits(max_steps, max_time, command_timeout=60),
            remind=lambda changed: None if "source" in changed else "Edit the source.",
        )
        self.steps = len(self.told("assistant"))

    def told(self, role="tool"):
        return [message["content"] for message in self.trajectory.messages if message["role"] == role]


@pytest.mark.parametrize(
    ("before", "reply", "reminder"),
    [
        ("ls", "I will open the file first.", "Edit the source."),
        ("write notes x", "Fixed.", "Edit the source."),
        (EDIT, " ", "reply was empty"),
        (EDIT, AS_TEXT, "written as text"),
    ],
)
def test_a_reply_that_is_no_answer_is_kept_and_asked_again(before, reply, reminder):
    run = Run(before, says(reply), "write source other")
    assert (run.reason, run.steps) == ("done", 4)
    assert run.told("assistant")[1] == (reply.strip() or "(no answer)")
    assert reminder in run.told("user")[1]


@pytest.mark.parametrize(("reply", "reason"), [("All is well.", "done"), (AS_TEXT, "no_progress"), ("", "no_progress")])
def test_asking_again_is_bounded(reply, reason):
    run = Run(*[says(reply)] * 20)
    assert (run.reason, run.steps) == (reason, loop.MAX_REMINDERS + 1)


def test_empty_replies_of_no_tokens_are_the_providers_fault():
    with pytest.raises(ProviderError, match="no tokens"):
        Run(*[says("", tokens_out=0)] * 20)


def test_files_that_cannot_be_read_cause_no_reminder_and_no_repeat():
    workspace = FakeWorkspace()
    workspace.files = None
    run = Run("ls", "ls", workspace=workspace)
    assert (run.reason, run.steps, run.trajectory.repeated_commands) == ("done", 3, 0)


@pytest.mark.parametrize(
    "cycle", [["date"], ["write notes same"], ["write notes one", "cat notes", "write notes two"], [calls("{broken")]]
)
def test_a_model_that_goes_in_circles_is_stopped(cycle):
    run = Run(EDIT, *cycle * 50)
    assert run.reason == "no_progress"
    assert loop.MAX_WITHOUT_PROGRESS < run.steps <= 1 + 2 * len(cycle) + loop.MAX_WITHOUT_PROGRESS


def test_editing_and_running_the_same_check_is_progress():
    run = Run(*["append source more", "check"] * 12)
    assert (run.reason, run.trajectory.repeated_commands) == ("done", 0)


@pytest.mark.parametrize("script", [["ls", "ls", EDIT, "ls"], ["write x a", "write x a", "append x a", "append x a"]])
def test_a_repeat_is_pointed_out_only_if_the_files_are_the_same(script):
    run = Run(*script)
    assert [REPEATED in told for told in run.told()] == [False, True, False, False]
    assert run.trajectory.repeated_commands == 1


@pytest.mark.parametrize("cut", [says("Let me think", "cut off"), calls('{"command": "ec', kind="cut off")])
def test_replies_that_are_all_cut_off_are_told_so_and_end_the_loop(cut):
    run = Run(EDIT, *[cut] * 20)
    assert (run.reason, run.steps) == ("cut_off", 1 + loop.MAX_CUT_OFF)
    assert "cut off at the limit of 77 tokens" in run.trajectory.messages[-1]["content"]


@pytest.mark.parametrize(
    "reply",
    [
        calls("{broken"),
        calls('"ls"', "[]", '{"command": 3}'),
        calls('{"command": "ls"}', name="python"),
        calls('{"command": "echo \\u0000"}'),
    ],
)
def test_each_malformed_call_gets_one_answer_in_a_form_that_providers_accept(reply):
    run = Run(reply, EDIT)
    *refusals, _ = run.told()
    assert (run.reason, len(run.workspace.timeouts)) == ("done", 1)
    assert ["That call was not run" in told for told in refusals] == [True] * len(reply.message["tool_calls"])
    sent = run.trajectory.messages[2]["tool_calls"]
    assert len({call["id"] for call in sent}) == len(sent)
    assert all(isinstance(json.loads(call["function"]["arguments"]), dict) for call in sent)


def test_parallel_calls_run_in_order_up_to_a_limit():
    told = Run(runs(EDIT, *["cat source"] * loop.MAX_CALLS)).told()
    assert told[1].startswith("fixed")
    assert ["not run" in one for one in told] == [False] * loop.MAX_CALLS + [True]


def test_a_command_gets_only_the_time_that_is_left():
    run = Run(runs("one", seconds=30), runs("two", seconds=30), runs("three", seconds=40))
    assert run.reason == "max_time"
    assert run.workspace.timeouts == [60, pytest.approx(41, abs=1)]
    assert "the time is up" in run.told()[-1]


def test_the_steps_and_the_window_end_the_loop():
    assert Run("one", "two", "three", max_steps=2).reason == "max_steps"
    assert Run("one", Reply("overflow")).reason == "context_overflow"
