"""Make text from repositories, models and providers safe to show and to store."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Collection, Iterable

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
# A shorter value, such as a database password "postgres", is also an ordinary word.
_SHORTEST_SECRET = 12


def printable(text: str | bytes) -> str:
    """Text that cannot steer a terminal or break XML: no escapes, controls or lone surrogates."""
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    return _CONTROLS.sub("\ufffd", _ESCAPES.sub("", text).replace("\r\n", "\n"))


def shorten(text: str, limit: int) -> str:
    """Keep the start and the end, and say how much went."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half:,} characters cut ...]\n{text[-half:]}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Iterable[str], limit: int = 3) -> str:
    names = list(names)
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def nearest(word: str, known: Collection[str], *, or_list: bool = True) -> str:
    if close := difflib.get_close_matches(word, known, 1, 0.5 if or_list else 0.8):
        return f"Did you mean `{close[0]}`?"
    return f"Known: {', '.join(sorted(known))}." if or_list else ""


def without_credentials(text: str) -> str:
    """Drop `user:password@` from every URL."""
    return _URL_CREDENTIALS.sub("", text)


def hide(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "[redacted]")
    return text


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    """Hide `secrets`, credentials in URLs, and the value of every variable that is named like a secret."""
    from_host = [value for name, value in os.environ.items() if _SECRET_NAME.search(name)]
    return hide(without_credentials(text), [*secrets, *from_host])


def usd(amount: float) -> str:
    """With as many digits as tell a small amount from nothing."""
    return f"${amount:,.{4 if 0 < amount < 0.01 else 3 if 0 < amount < 0.1 else 2}f}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.{1 if seconds < 10 else 0}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def compact(number: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.{number / size < 9.95:d}f}{suffix}"
    return f"{number:.0f}"
