"""A harness from a plugin, whose fingerprint is not plain JSON."""

import dataclasses

from pytest_commitarena.hooks import ChatRequest


@dataclasses.dataclass
class Style:
    tone: str = "brief"


class Asking:
    needs = "chat"

    def fingerprint(self, entrant):
        return Style()

    def attempt(self, turn):
        turn.chat(ChatRequest([{"role": "user", "content": "Hello."}]))
        return {}


def pytest_commitarena_contestant(entrant):
    return Asking() if entrant.harness == "asking" else None
