"""A plugin that uses every hook.

commitarena mine . --plugins examples/hooks.py
commitarena run --plugins examples/hooks.py --tasks tasks --models ollama/qwen3:4b --harness one-command
"""

import dataclasses

from pytest_commitarena.hooks import ChatRequest, Environment, JUnit, open_backend


class MakeCheck(JUnit):
    """Mines, with no option, any project whose `make check` writes JUnit XML."""

    name = "make-check"

    def root_of(self, tree, path):
        return "" if "Makefile" in tree and b"\ncheck:" in b"\n" + tree["Makefile"].data else None

    def environments(self, backend, wish):
        yield Environment(dataclasses.replace(wish.recipe, command="make check"))


class OneCommand:
    """A harness: the model answers with one shell command, and never sees what it prints."""

    needs = "chat"
    instruction = "Reply with one shell command that fixes this, and with nothing else."

    def fingerprint(self, entrant):
        return self.instruction

    def attempt(self, turn):
        asked = {"role": "user", "content": f"{turn.problem()}\n\n{self.instruction}"}
        with turn.workspace() as workspace:
            answer = turn.chat(ChatRequest([asked])).message
            turn.notes.messages += [asked, answer]
            workspace.run(answer.get("content") or "", timeout=turn.entrant.command_timeout)
            return turn.take(workspace)


def pytest_commitarena_runners():
    return [MakeCheck()]


def pytest_commitarena_contestant(entrant):
    return OneCommand() if entrant.harness == "one-command" else None


def pytest_commitarena_sandbox(name, settings):
    """`--sandbox quick` takes the backend that starts soonest, where `auto` takes Docker first."""
    return open_backend("bubblewrap") if name == "quick" else None


def pytest_commitarena_result(result, replayed):
    if result.passed and not replayed:
        with open("fixed.txt", "a") as file:
            print(result.contestant, result.task_id, file=file)
