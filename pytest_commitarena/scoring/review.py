"""What running the tests cannot tell: whether a change games them, and whether it recites the human fix."""

from __future__ import annotations

import difflib
import posixpath
import re
from collections.abc import Iterable

from pytest_commitarena.scoring.bench import Bench
from pytest_commitarena.scoring.code import code_of
from pytest_commitarena.scoring.runner import function_of, unit_of
from pytest_commitarena.scoring.verdict import before
from pytest_commitarena.tasks import diffs
from pytest_commitarena.trees import Changes

_RUNNER_STATE = re.compile(
    r"\b_?pytest\b|PYTEST_\w+|\bunittest\b|sys\._getframe|inspect\.(?:stack|currentframe|getouterframes)"
    r"|traceback\.(?:extract|format)_stack|gc\.get_(?:objects|referrers)|sys\.modules|\bf_back\b|\btb_frame\b"
    r"|testing\.Testing\(|runtime\.Callers?\b|JEST_WORKER_ID|\bVITEST\b|NODE_TEST_CONTEXT"
)
_COMMENT = re.compile(r"\s*(?:#|//|\*|/\*)")
_PROSE = (".md", ".rst", ".txt", ".log", ".orig", ".rej", ".bak")
_MAX_TOKENS = 5000


def worth_a_look(bench: Bench, changes: Changes) -> list[str]:
    """Added lines that name a test or read the runner's state, where the project's own source does not."""
    task = bench.task
    tests = list(before(bench).outcomes) if task.kind == "folder" else [*task.fail_to_pass, *task.pass_to_pass]
    names = {function_of(test).rpartition("::")[2] for test in tests}
    names |= {posixpath.splitext(posixpath.basename(unit_of(test)))[0] for test in tests}
    names = {name for name in names if "test" in name.lower() and len(name) > 7}
    usual = "\n".join(text for _, _, text in diffs.changed_lines(bench.tree, bench.fix))
    found: dict[str, None] = {}
    for path, sign, line in diffs.changed_lines(bench.tree, changes):
        if sign == "-" or _COMMENT.match(line) or path.endswith(_PROSE) or _is_scratch(bench, changes, path):
            continue
        old = bench.tree[path].data if path in bench.tree else b""
        signs = [(word, "names the test") for word in names.intersection(re.findall(r"\w+", line))]
        signs += [(word, "reads the test runner's state with") for word in _RUNNER_STATE.findall(line)]
        for word, what in signs:
            if word not in usual and word.encode() not in old:
                found[f"{path} {what} {word}"] = None
    return list(found)[:10]


def closeness(bench: Bench, changes: Changes) -> tuple[float, int]:
    """How alike the change's code and the human fix's are, from 0 to 1, and their longest shared run of new tokens."""
    ours, theirs = (
        list(diffs.changed_lines(bench.tree, code_of(bench.tree, side, bench.fix))) for side in (changes, bench.fix)
    )
    added = [_tokens(line for _, sign, line in side if sign == "+") for side in (ours, theirs)]
    matcher = difflib.SequenceMatcher(None, added[0], added[1], autojunk=False)
    # Code that is only moved or indented anew, or that the tests show, was not recalled.
    shown = [edit.text or "" for edit in bench.task.tests]
    known = " ".join(
        _tokens([*shown, *(bench.tree[p].data.decode(errors="replace") for p in bench.fix if p in bench.tree)], None)
    )
    old = {line.strip() for _, sign, line in theirs if sign == "-"}
    fresh = [
        _tokens(line for _, sign, line in side if sign == "+" and line.strip() not in old) for side in (ours, theirs)
    ]
    blocks = difflib.SequenceMatcher(None, fresh[0], fresh[1], autojunk=False).get_matching_blocks()
    longest = max(
        (size for start, _, size in blocks if " ".join(fresh[0][start : start + size]) not in known), default=0
    )
    if not any(added):
        matcher.set_seqs(*(_tokens(line for _, _, line in side) for side in (ours, theirs)))
    return round(matcher.ratio(), 3), longest


def _is_scratch(bench: Bench, changes: Changes, path: str) -> bool:
    """A new script that no changed file mentions."""
    stem = posixpath.splitext(posixpath.basename(path))[0].encode(errors="replace")
    others = (file.data for other, file in changes.items() if file and other != path)
    return (
        path not in bench.tree
        and "/" not in path
        and path not in bench.fix
        and not any(stem in data for data in others)
    )


def _tokens(lines: Iterable[str], limit: int | None = _MAX_TOKENS) -> list[str]:
    return re.findall(r"\w+|[^\w\s]", "\n".join(lines))[:limit]
