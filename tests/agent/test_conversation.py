"""How a conversation is kept inside the model's window. The model is a function, so nothing is started."""

import json

import pytest

from pytest_commitarena.agent.conversation import ChatModel, Conversation, Trajectory, notice, prompt_room
from pytest_commitarena.errors import ProviderError
from pytest_commitarena.models.chat import Reply

ELIDED = notice("elided")
CUT = "characters cut"
WHOLE, OVERFLOW = Reply("whole"), Reply("overflow")
MAX_TOKENS = 1000


class Chat:
    """A conversation with a model that gives `replies` in order, and whole replies after them."""

    def __init__(self, *replies, window=None, problem="Fix it.", model="openai/m"):
        self.requests, self._replies = [], iter(replies)
        self.trajectory = Trajectory()
        model = ChatModel(self._answer, model, "m", MAX_TOKENS, window)
        self.conversation = Conversation(model, "You fix bugs.", problem, self.trajectory)

    def _answer(self, request):
        self.requests.append(request.messages)
        return next(self._replies, WHOLE)

    def add_steps(self, *outputs, **reply_fields):
        """Add a reply of the model and a command's output, for each of `outputs`."""
        for output in outputs:
            self.conversation.add_reply({"role": "assistant", "content": "Next.", **reply_fields}, WHOLE)
            self.conversation.add({"role": "tool", "content": output})

    def ask(self):
        return self.conversation.ask().kind

    def sent(self, role="tool", request=-1):
        return contents(self.requests[request], role)


def contents(messages, role):
    return [message["content"] for message in messages if message["role"] == role]


def long_outputs(number):
    """Return distinct outputs of about 1,000 tokens each."""
    return [letter * 3000 for letter in "abcdefghijklmnopqrstuvwxyz"[:number]]


@pytest.mark.parametrize(("window", "room"), [(None, None), (11_000, 9500), (1200, 570)])
def test_a_prompt_leaves_room_for_the_reply_but_gets_about_half_the_window_at_least(window, room):
    assert prompt_room(window, MAX_TOKENS) == room


@pytest.mark.parametrize(("window", "steps"), [(11_000, 9), (None, 26)])
def test_what_fits_or_has_no_known_window_is_sent_whole(window, steps):
    chat = Chat(window=window)
    chat.add_steps(*long_outputs(steps))
    assert chat.ask() == "whole"
    assert chat.sent() == long_outputs(steps)


def test_the_oldest_long_output_is_elided_first_and_makes_room_for_several_steps():
    chat = Chat(window=11_000)
    chat.add_steps("short", *long_outputs(10))
    chat.ask()
    assert chat.sent() == ["short", *[ELIDED] * 5, *long_outputs(10)[5:]]
    chat.add_steps(*long_outputs(3))
    chat.ask()
    first, second = chat.requests
    assert second[: len(first)] == first


def test_the_newest_output_is_shortened_in_its_middle_only_if_eliding_is_not_enough():
    chat = Chat(window=11_000)
    chat.add_steps(*long_outputs(1), f"START{'x' * 40_000}END")
    chat.ask()
    old, newest = chat.sent()
    assert (old, newest[:5], CUT in newest, newest[-3:]) == (ELIDED, "START", True, "END")
    assert 9000 < len(json.dumps(chat.requests[-1])) / 3 <= 9500


@pytest.mark.parametrize(("size", "is_cut"), [(20_000, False), (40_000, True)])
def test_the_problem_is_shortened_last(size, is_cut):
    chat = Chat(window=11_000, problem="p" * size)
    chat.add_steps("x" * 20_000)
    chat.ask()
    assert CUT in chat.sent()[0]
    assert (CUT in chat.sent("user")[0]) == is_cut
    assert chat.sent("system") == ["You fix bugs."]


def test_the_providers_token_count_corrects_the_estimate():
    chat = Chat(Reply("whole", tokens_in=15_000), window=11_000)
    chat.add_steps(*long_outputs(5))
    chat.ask()
    chat.ask()
    assert (chat.sent(request=0).count(ELIDED), chat.sent(request=1).count(ELIDED)) == (0, 4)


def test_an_overflow_that_names_no_window_elides_and_asks_again():
    chat = Chat(OVERFLOW)
    chat.add_steps(*long_outputs(10))
    assert chat.ask() == "whole"
    assert [contents(request, "tool").count(ELIDED) for request in chat.requests] == [0, 5]


def test_a_window_that_an_overflow_names_is_kept_for_later_steps():
    chat = Chat(Reply("overflow", window=11_000))
    chat.add_steps(*long_outputs(20))
    assert chat.ask() == "whole"
    assert chat.sent().count(ELIDED) == 16
    chat.add_steps(*long_outputs(10))
    chat.ask()
    assert len(chat.requests) == 3
    assert chat.sent().count(ELIDED) > 16


def test_a_newly_named_window_is_tried_before_the_problem_is_shortened():
    """The gateway now asks for a shorter reply, which may be enough."""
    overflow = Reply("overflow", window=11_000)
    chat = Chat(overflow, overflow, problem="p" * 20_000)
    assert chat.ask() == "whole"
    assert [CUT in contents(request, "user")[0] for request in chat.requests] == [False, False, True]


def test_an_overflow_with_nothing_left_to_elide_is_returned_without_asking_again():
    chat = Chat(OVERFLOW)
    chat.add_steps("short")
    assert (chat.ask(), len(chat.requests)) == ("overflow", 1)


def test_asking_again_after_overflows_is_bounded():
    chat = Chat(*[OVERFLOW] * 20)
    chat.add_steps(*long_outputs(26))
    assert (chat.ask(), len(chat.requests)) == ("overflow", 4)


def test_a_first_prompt_that_does_not_fit_is_not_the_models_failure():
    with pytest.raises(ProviderError, match="Not even the first prompt fits"):
        Chat(OVERFLOW).ask()


@pytest.mark.parametrize(("model", "kept"), [("anthropic/claude-sonnet-5-5", 1), ("openai/m", 10)])
def test_thinking_after_elided_output_is_dropped_only_for_a_model_that_would_refuse_it(model, kept):
    chat = Chat(window=11_000, model=model)
    chat.add_steps(*long_outputs(10), thinking_blocks=["Hmm."])
    chat.ask()
    assert sum("thinking_blocks" in message for message in chat.requests[-1]) == kept
    assert sum("thinking_blocks" in message for message in chat.trajectory.messages) == 10


def test_the_trajectory_keeps_what_was_elided_or_shortened():
    problem, outputs = "p" * 40_000, [*long_outputs(3), "x" * 40_000]
    chat = Chat(window=11_000, problem=problem)
    chat.add_steps(*outputs)
    chat.ask()
    assert set(outputs).isdisjoint(chat.sent())
    assert chat.sent("user") != [problem]
    assert contents(chat.trajectory.messages, "tool") == outputs
    assert contents(chat.trajectory.messages, "user") == [problem]


def test_the_trajectory_gets_the_time_of_every_call_and_usage_that_is_never_sent():
    chat = Chat(Reply("overflow", seconds=1), Reply("whole", seconds=2, tokens_out=7, cost_usd=0.5))
    chat.add_steps(*long_outputs(3))
    message = {"role": "assistant", "content": "Done."}
    chat.conversation.add_reply(message, chat.conversation.ask())
    chat.ask()
    usage = chat.trajectory.messages[-1]["call"]
    assert (chat.trajectory.seconds, usage["tokens_out"], usage["cost_usd"]) == (3, 7, 0.5)
    assert chat.requests[-1][-1] == {"role": "assistant", "content": "Done."}
