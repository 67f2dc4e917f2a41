"""Count how each row's `agent-files` were used, and find the rows whose own part of them never reached the model."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pytest_commitarena.runs.manifest import StoredRow
from pytest_commitarena.runs.result import Result


@dataclass(frozen=True)
class PartUse:
    """In how many attempts one part of a set-up was loaded, and used by a tool call. These are keys in report.json."""

    loaded: int
    used: int


def use_of_parts(titles: Mapping[str, str] | None, results: Sequence[Result]) -> dict[str, PartUse]:
    return {
        title: PartUse(sum(title in one.loaded for one in results), sum(bool(one.loaded.get(title)) for one in results))
        for title in titles or ()
    }


def changed_parts(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """Return the titles of the parts that were added, removed or edited. Each side maps titles to digests."""
    return [title for title in {**new, **old} if old.get(title) != new.get(title)]


def was_any_loaded(titles: Sequence[str], results: Sequence[Result]) -> bool:
    return any(title in result.loaded for title in titles for result in results)


def never_loaded(rows: Mapping[str, StoredRow], results: Mapping[str, Sequence[Result]]) -> dict[str, list[str]]:
    """Return the rows that only seem to try a set-up, each with the parts at fault.

    Such a row differs from another only in its `agent-files`, and none of what differs was loaded. Of two that both
    have that setting, it is the one with the part that the other lacks, or else the later.
    """
    found = {}
    for old, new in itertools.combinations(sorted(results, key=lambda name: len(rows[name].parts or ())), 2):
        settings = [{**rows[name].identity, "agent_files": None, "model": rows[name].model} for name in (old, new)]
        changed = changed_parts(rows[old].parts or {}, rows[new].parts or {})
        if changed and settings[0] == settings[1] and not was_any_loaded(changed, [*results[old], *results[new]]):
            found[new] = changed
    return found
