"""Parse a setting's value from text. Each parser raises `ValueError` with what it expected."""

from __future__ import annotations

import datetime
import math
import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path


def text(value: str) -> str:
    if not value.strip():
        raise ValueError("a value")
    return value.strip()


def path(value: str) -> Path:
    return Path(text(value)).expanduser()


def split_paths(value: str, folder: Path) -> list[str]:
    """Split at commas, except those in the name of a path that exists. Relative paths start at `folder`."""
    parts, found = value.split(","), []
    while parts:
        joined = (",".join(parts[:count]).strip() for count in range(len(parts), 1, -1))
        first = next((name for name in joined if os.path.exists(folder / os.path.expanduser(name))), parts[0])
        found.append(first)
        del parts[: first.count(",") + 1]
    return [name for name in found if name.strip()] or [value]


def number(low: float, high: float = math.inf) -> Callable[[str], float]:

    def parse(value: str) -> float:
        try:
            found = float(value)
        except ValueError:
            found = math.nan
        if not (math.isfinite(found) and low <= found <= high):
            raise ValueError(f"a number {_describe_range(low, high)}")
        return found

    return parse


def whole(low: int, high: float = math.inf) -> Callable[[str], int]:

    def parse(value: str) -> int:
        if not (re.fullmatch(r"[0-9]{1,12}", value.strip()) and low <= int(value) <= high):
            raise ValueError(f"a whole number {_describe_range(low, high)}")
        return int(value)

    return parse


def one_of(*choices: str) -> Callable[[str], str]:

    def parse(value: str) -> str:
        if value.strip().lower() not in choices:
            raise ValueError(" or ".join(choices))
        return value.strip().lower()

    return parse


def matching(pattern: str, expected: str) -> Callable[[str], str]:
    def parse(value: str) -> str:
        if not re.fullmatch(pattern, value.strip()):
            raise ValueError(expected)
        return value.strip()

    return parse


package = matching(r"[A-Za-z0-9][\w.+:=~-]*", "names of system packages, such as libpq-dev")
repository_name = matching(r"\w[\w.-]{0,99}", "a name of letters, digits, dots and dashes, such as billing-api")
"""It must do as a folder's name and as the start of a task's id."""


def name(value: str) -> str:
    return text(value).lower()


def switch(value: str) -> bool:
    return one_of("true", "false", "yes", "no", "on", "off")(value) in ("true", "yes", "on")


def date(value: str) -> datetime.date:
    """Parse a date. Only year-month-day is taken, because 03/04/2025 is two different days."""
    try:
        return datetime.datetime.strptime(value.strip(), "%Y-%m-%d").date()
    except ValueError:
        raise ValueError("a date written year-month-day, such as 2025-03-31") from None


def size(value: str) -> int:
    """Parse a size of memory, such as 512m or 2g, into bytes."""
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([mg])i?b?", value.strip().lower())
    amount = int(float(found[1]) * (1 << 20 if found[2] == "m" else 1 << 30)) if found else 0
    if amount < 128 << 20:
        raise ValueError("a size of 128m or more, such as 512m or 2g")
    return amount


def duration(value: str) -> float:
    """Parse a length of time, such as 600, 45s, 20m, 1.5h or 1h30m, into seconds."""
    amount = r"(\d{1,9}(?:\.\d+)?)"
    pattern = rf"(?:{amount}h(?:ours?)?)?(?:{amount}m(?:in(?:ute)?s?)?)?(?:{amount}(?:s(?:ec(?:ond)?s?)?))?"
    written = re.sub(r"(?<!\d)\s+|\s+(?!\d)", "", value.lower())
    found = re.fullmatch(pattern, f"{written}s" if re.fullmatch(amount, written) else written)
    hours, minutes, seconds = map(float, found.groups("0")) if found else (0, 0, 0)
    if not (total := 3600 * hours + 60 * minutes + seconds):
        raise ValueError("a length of time, such as 600 (seconds), 20m or 1h")
    return total


def price(value: str) -> tuple[float, ...]:
    try:
        found = tuple(map(number(0), value.replace("$", "").split(",")))
    except ValueError:
        found = ()
    if len(found) not in (2, 3):
        raise ValueError(
            "two prices in USD per million tokens, in and out, such as 0.3,0.9; a third is for cached tokens"
        )
    return found


def temperature(value: str) -> float | None:
    if value.strip().lower() in ("unset", "none"):
        return None
    try:
        return number(0, 2)(value)
    except ValueError:
        raise ValueError("a number from 0 to 2, or `unset`") from None


def rate(value: str) -> float:
    try:
        value = value.strip()
        return number(0, 100)(value[:-1]) / 100 if value.endswith("%") else number(0, 1)(value)
    except ValueError:
        raise ValueError("a share from 0 to 1, or a percentage such as 60%") from None


def shard(value: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,6}) */ *(\d{1,6})", value.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise ValueError("I/N with I from 1 to N, such as 2/4")
    return int(found[1]), int(found[2])


def python(value: str) -> str:
    found = re.fullmatch(r"(?:python)? *(3\.(\d\d?))(?:\.\d+)?|current", value.strip().lower())
    if not found or int(found[2] or 7) < 7:
        raise ValueError("a version from 3.7 on, such as 3.12, or `current`")
    return found[1] or "current"


def arguments(value: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(value))
    except ValueError:
        raise ValueError("arguments as a shell takes them, with every quote closed") from None


def folder(value: str) -> str:
    """Parse a relative path that stays inside the repository. Its top is the empty text."""
    parts = [part for part in value.strip().split("/") if part not in ("", ".")]
    if ".." in parts or value.strip().startswith("/"):
        raise ValueError("a folder inside the repository, such as backend or libs/core")
    return "/".join(parts)


def version(value: str) -> str:
    """Parse an exact version, such as 2.4.6. A leading `v` is dropped."""
    if not re.fullmatch(r"\d[\w.+-]*", found := value.strip().removeprefix("v")):
        raise ValueError("an exact version, such as 2.4.6")
    return found


def _describe_range(low: float, high: float) -> str:
    return f"of {low:g} or more" if high == math.inf else f"from {low:g} to {high:,.0f}"
