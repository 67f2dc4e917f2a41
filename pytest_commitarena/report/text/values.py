"""Write the report's values as text, in the same way for every format."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

from pytest_commitarena.report.analysis.attempts import CAUTIONS
from pytest_commitarena.report.analysis.setups import PartUse
from pytest_commitarena.runs import identity
from pytest_commitarena.settings import flag
from pytest_commitarena.util.text import count


def rounded(number: float, decimals: int = 0) -> str:
    """Return a number with that many decimals. A half is rounded away from zero, and there is no "-0".

    `round` and format strings take a half to the even digit, or to where a float's error puts it.
    """
    without_float_error = Decimal(f"{number:.12g}")
    return f"{without_float_error.quantize(Decimal(1).scaleb(-decimals), ROUND_HALF_UP):zf}"


def points(difference: float) -> str:
    """Return a difference of two shares in whole percentage points, such as "13" or "-13"."""
    return rounded(100 * difference)


def percent(share: float | None) -> str:
    """Return a share as a whole percentage, or "-" for None. Nothing is rounded to 100% or to 0%."""
    if share is None:
        return "-"
    whole = int(points(share))
    if share not in (0, 1):
        whole = min(max(whole, 1), 99)
    return f"{whole}%"


def chance_text(chance: float) -> str:
    """Return a chance as a percentage. Draws from a posterior never show that something is certain."""
    if chance < 0.005:
        return "under 1%"
    return "over 99%" if chance > 0.995 else percent(chance)


def describe_ratio(ends: tuple[float, float], less: str, more: str) -> str:
    """Return a ratio's range in words, such as "38% cheaper (25% to 49%)". The estimate is its geometric middle."""

    def size(ratio: float) -> str:
        return f"{int(points(ratio - 1)):,}%" if ratio > 1 else percent(1 - ratio)

    low, high = ends
    middle = math.sqrt(low * high)
    text = f"{size(middle)} {less if middle < 1 else more}"
    if low < 1 < high:
        return f"{text} ({size(low)} {less} to {size(high)} {more})"
    first, second = (size(high), size(low)) if middle < 1 else (size(low), size(high))
    return text if first == second else f"{text} ({first} to {second})"


def describe_use(title: str, use: PartUse, attempts: int) -> str:
    """Return words such as "loaded in 30 of 30 attempts, and used in 4"."""
    if not use.loaded:
        return "never loaded"
    if title.startswith("settings "):
        return "given to the agent, though requests do not show whether its hooks ran"
    text = f"loaded in {use.loaded:,} of {count(attempts, 'attempt')}"
    return f"{text}, and used in {use.used:,}" if title.startswith(("skill ", "MCP server ")) else text


def count_passes(number: int) -> str:
    return f"{number:,} {'pass' if number == 1 else 'passes'}"


def describe_params(params: Mapping[str, Any]) -> str:
    """Return a model's parameters as one line, such as "reasoning_effort=high"."""
    return ", ".join(f"{name}={one if isinstance(one, str) else json.dumps(one)}" for name, one in params.items())


def describe_limits(limits: Mapping[str, Any]) -> str:
    """Return a row's limits as a user would set them, such as "max-steps=150, memory=2g"."""
    return ", ".join(f"{flag(name)}={identity.show(name, value)}" for name, value in limits.items())


def describe_cautions(counts: Mapping[str, int]) -> list[str]:
    """Return a phrase for each caution in `counts`, such as "2 errors"."""
    return [
        f"{times:,} {caution.singular if times == 1 else caution.plural}"
        for caution in CAUTIONS
        if (times := counts.get(caution.key))
    ]
