"""The one-shot harness: one call, one unified diff. It suits models that cannot call tools."""

from __future__ import annotations

import re

from pytest_commitarena import trees
from pytest_commitarena.contestants import excerpts, patches
from pytest_commitarena.contestants.base import Entrant, Needs, Turn, prompt, templates
from pytest_commitarena.contestants.conversation import Conversation, prompt_room
from pytest_commitarena.errors import PatchFailed
from pytest_commitarena.scoring.runner import unit_of
from pytest_commitarena.trees import Changes

MAX_CODE = 80_000
"""Characters. A larger window is not filled, so that all but the smallest models see the same code."""
_CHARACTERS_PER_TOKEN = 2.8


class OneShot:
    needs: Needs = "chat"

    def fingerprint(self, entrant: Entrant) -> object:
        return templates("diff", "code"), MAX_CODE

    def attempt(self, turn: Turn) -> Changes:
        system, problem = prompt("diff"), turn.problem()
        tokens = prompt_room(turn.entrant.window, turn.entrant.max_tokens) or MAX_CODE
        room = min(int(tokens * _CHARACTERS_PER_TOKEN) - len(system) - len(problem), MAX_CODE)
        conversation = Conversation(
            turn, system, prompt("code", problem=problem, code=_code(turn, problem, max(room, 1500)))
        )
        reply = conversation.ask()
        conversation.add_reply({"role": "assistant", **reply.message}, reply)
        try:
            changes, turn.notes.repaired = patches.apply(
                str(reply.message.get("content") or ""), turn.bench.tree, turn.bench.task.root
            )
        except PatchFailed as error:
            if reply.kind == "cut off":
                turn.notes.stop_reason = "cut_off"
            raise PatchFailed(f"{error}{' The reply was cut off.' * (reply.kind == 'cut off')}") from None
        return changes


def _code(turn: Turn, problem: str, room: int) -> str:
    """The split is the stored one, as `Bench.is_test` would give away which files the fix changes."""
    bench, context = turn.bench, turn.entrant.context
    tree, split = trees.apply(bench.tree, turn.context_changes), bench.task.split
    failing = [] if turn.entrant.prompt == "issue" else bench.task.fail_to_pass
    named = {bench.source.path(unit_of(test)) for test in failing} | set(re.findall(r"[\w./-]+", problem))
    tests = {path: file for path, file in tree.items() if path in named and split.is_test(path)}
    source = {
        path: file for path, file in tree.items() if not split.is_test(path) and path not in bench.prepared.generated
    }
    notes = (
        f"File: {context.name}\n```\n{context.text}\n```\n\n"
        if context and context.in_repo and not context.in_prompt
        else ""
    )
    return notes + excerpts.choose(source, tests, problem, room - len(notes))
