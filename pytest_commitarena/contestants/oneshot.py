"""The one-shot harness: one call, one unified diff. It suits models that cannot call tools.

The code that it shows is chosen from the problem and its failing tests. The fix plays no part.
"""

from __future__ import annotations

import math
import posixpath
import re
from collections import Counter
from collections.abc import Mapping

from pytest_commitarena.agent.conversation import prompt_room
from pytest_commitarena.contestants import patches
from pytest_commitarena.contestants.base import (
    BUILT_IN_HARNESS,
    AttemptContext,
    ContestantSpec,
    Needs,
    prompt,
    start_conversation,
    templates,
)
from pytest_commitarena.errors import PatchFailed
from pytest_commitarena.scoring.runner import unit_of
from pytest_commitarena.tasks.conventions import Conventions, any_of
from pytest_commitarena.util import trees
from pytest_commitarena.util.text import printable
from pytest_commitarena.util.trees import Changes, Tree

MAX_CODE = 80_000
"""Characters. A larger window is not filled, so that all but the smallest models see the same code."""
_CHARACTERS_PER_TOKEN = 2.8
_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]{2,}")
_NOT_CODE = r"\.(?:md|rst|lock|svg|po)$|-lock\.|(?:^|/)(?:\.|docs?/|LICEN[SC]E|CHANGE|AUTHORS)"
_MAX_FILE, _MAX_FILES, _BLOCK = 1 << 20, 25, 30


class OneShot:
    """The harness that shows a model the problem and some code, and asks once for a unified diff."""

    needs: Needs = "chat"
    traits = BUILT_IN_HARNESS

    def fingerprint(self, spec: ContestantSpec) -> object:
        return templates("diff", "code"), MAX_CODE

    def attempt(self, ctx: AttemptContext) -> Changes:
        system, problem = prompt("diff"), ctx.problem()
        tokens = prompt_room(ctx.spec.window, ctx.spec.max_tokens) or MAX_CODE
        room = min(int(tokens * _CHARACTERS_PER_TOKEN) - len(system) - len(problem), MAX_CODE)
        code = _code_for_prompt(ctx, problem, max(room, 1500))
        conversation = start_conversation(ctx, system, prompt("code", problem=problem, code=code))
        reply = conversation.ask()
        conversation.add_reply({"role": "assistant", **reply.message}, reply)
        try:
            changes, ctx.trajectory.repaired = patches.apply(
                str(reply.message.get("content") or ""), _source_as_shown(ctx), ctx.task_env.task.root
            )
        except PatchFailed as error:
            if reply.kind == "cut off":
                ctx.trajectory.stop_reason = "cut_off"
                raise PatchFailed(f"{error} The reply was cut off.") from None
            raise
        return changes


def _source_as_shown(ctx: AttemptContext) -> Tree:
    """Return the task's files, without the hidden tests that stand inside its source files."""
    task_env = ctx.task_env
    return trees.apply(
        task_env.tree, {path: file for path, file in ctx.context_changes.items() if task_env.embeds_tests(path)}
    )


def _code_for_prompt(ctx: AttemptContext, problem: str, room: int) -> str:
    """Return the source and test code to show the model, in about `room` characters.

    The stored split tells tests from source, as `TaskEnv.is_test` would give away which files the fix changes.
    """
    task_env, context = ctx.task_env, ctx.spec.context
    tree, split = trees.apply(task_env.tree, ctx.context_changes), task_env.task.split
    failing = [] if ctx.spec.prompt == "issue" else task_env.task.fail_to_pass
    named = {task_env.source.path(unit_of(test)) for test in failing} | set(re.findall(r"[\w./-]+", problem))
    tests = {path: file for path, file in tree.items() if path in named and split.is_test(path)}
    source = {
        path: file for path, file in tree.items() if not split.is_test(path) and path not in task_env.built.generated
    }
    notes = ""
    if context and context.in_repo and not context.in_prompt:
        notes = f"File: {context.name}\n```\n{context.text}\n```\n\n"
    return notes + choose_code(source, tests, problem, room - len(notes), task_env.conventions)


def choose_code(source: Tree, tests: Tree, query: str, room: int, conventions: Conventions) -> str:
    """Return the code most relevant to `query`, formatted for a prompt, in about `room` characters.

    Files are shown whole while they fit. Of a long file, the blocks that share the most rare words with `query` are
    shown.
    """
    skipped = re.compile(f"{_NOT_CODE}|{any_of(conventions.excerpt_skipped_path_regexes)}")
    texts = {}
    for path, file in source.items():
        is_text = file.mode != trees.LINK and 0 < len(file.data) < _MAX_FILE and b"\0" not in file.data
        if is_text and not skipped.search(path):
            texts[path] = patches.decode(file.data)[0]
    test_texts = {path: patches.decode(file.data)[0] for path, file in tests.items()}
    import_line = re.compile(rf"\s*{any_of(conventions.excerpt_import_regexes)}")
    imports = [line for text in test_texts.values() for line in text.splitlines() if import_line.match(line)]
    wanted = f"{query}\n{' '.join(imports)}"

    words = {path: set(_WORD.findall(text)) for path, text in texts.items()}
    files_with = Counter(word for found in words.values() for word in found)
    weights = {word: math.log(1 + len(texts) / files_with[word]) for word in _WORD.findall(wanted) if files_with[word]}
    scores = {path: _relevance(path, texts[path], words[path], weights, wanted, conventions) for path in texts}
    ranked = sorted(texts, key=lambda path: (-scores[path], path))[:_MAX_FILES]

    unseen_tests = [(path, text) for path, text in test_texts.items() if f"+++ b/{path}" not in query]
    ordered = [(path, texts[path]) for path in ranked]
    parts = []
    for path, text in [*ordered[:3], *unseen_tests[:2], *ordered[3:]]:
        share = room if len(text) <= room // 2 or [path] == ranked[-1:] else room // (2 if path in source else 4)
        if shown := _excerpt(text, weights, share - len(path) - 20):
            parts.append(f"File: {path}\n```\n{shown}```")
            room -= len(parts[-1]) + 2
    return printable("\n\n".join(parts))


def _relevance(
    path: str, text: str, words: set[str], weights: Mapping[str, float], query: str, conventions: Conventions
) -> float:
    defined = conventions.defined_names(text)
    stem = posixpath.splitext(posixpath.basename(path))[0]
    mention = re.search(rf"(?:^|[\W_]){re.escape(stem)}(?:$|[\W_])", query)
    is_named = bool(mention) and stem not in conventions.excerpt_ignored_stems
    shared = sum(weight for word, weight in weights.items() if word in words) / math.log(10 + len(words))
    return 20 * (path in query) + 5 * is_named + 2 * sum(weights.get(word, 0) for word in defined) + shared


def _excerpt(text: str, weights: Mapping[str, float], room: int) -> str:
    """Return `text` if it fits in `room` characters, or else its most relevant blocks of lines, with line numbers."""
    text = text.removesuffix("\n") + "\n"
    if len(text) <= room:
        return text
    lines = text.splitlines(keepends=True)
    blocks = {start: "".join(lines[start : start + _BLOCK]) for start in range(0, len(lines), _BLOCK)}
    relevance = {
        start: sum(weights.get(word, 0) for word in set(_WORD.findall(block))) for start, block in blocks.items()
    }
    kept = []
    for start in sorted(blocks, key=lambda start: -relevance[start] - relevance.get(start - _BLOCK, 0) / 2):
        if len(blocks[start]) + 30 <= room:
            kept.append(start)
            room -= len(blocks[start]) + 30
    parts = []
    for start in sorted(kept):
        if start - _BLOCK not in kept:
            parts.append(f"[from line {start + 1}]\n")
        parts.append(blocks[start])
    return "".join(parts)
