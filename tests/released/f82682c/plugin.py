"""A harness from a plugin, whose fingerprint is not plain JSON."""

import dataclasses

from pytest_commitarena.hooks import ChatRequest


@dataclasses.dataclass
class Style:
    tone: str = "brief"


class Asking:
    needs = "chat"

    def fingerprint(self, spec):
        return Style()

    def attempt(self, ctx):
        ctx.chat(ChatRequest([{"role": "user", "content": "Hello."}]))
        return {}


def pytest_commitarena_contestant(spec):
    return Asking() if spec.harness == "asking" else None
