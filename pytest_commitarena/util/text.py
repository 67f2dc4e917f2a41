"""Format numbers and lists for messages, and make untrusted text safe to show and to store."""

from __future__ import annotations

import difflib
import errno
import os
import re
import traceback
from collections.abc import Collection, Iterable, Sequence

from pytest_commitarena.errors import ArenaError, BuildError

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@(?:[^/@\s?#\"',]*@)*")  # A password may hold `@` too.
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
# A shorter value, such as a database password "postgres", is also an ordinary word.
_SHORTEST_SECRET = 12
_OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.ENOMEM, errno.EMFILE, errno.ENFILE)
_MAX_FRAMES = 40


def printable(text: str | bytes) -> str:
    """Return `text` as a string that is safe for a terminal and for XML.

    Escape sequences are removed. Control characters and lone surrogates become the replacement character.
    """
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    if text.isprintable():  # Most are, and this is much quicker.
        return text
    return _CONTROLS.sub("\ufffd", _ESCAPES.sub("", text).replace("\r\n", "\n"))


def shorten(text: str, limit: int) -> str:
    """Return `text`, with its middle replaced by a note of how much was cut if it is over `limit` characters."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half:,} characters cut ...]\n{text[-half:]}"


def fair_share(sizes: Iterable[int], room: int) -> int:
    """Return the length to which the longest of some texts must be cut, so that all fit into `room`."""
    ascending, share = sorted(sizes), room
    for number, size in enumerate(ascending):
        share = room // (len(ascending) - number)
        if size > share:
            break
        room -= size
    return share


def count(number: int, noun: str) -> str:
    """Return the number with its noun, in the plural where needed: "1 task", "1,200 tasks"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def joined(parts: Sequence[str]) -> str:
    """Return all of `parts` as a phrase: "a", "a and b" or "a, b and c"."""
    if len(parts) < 2:
        return "".join(parts)
    return f"{', '.join(parts[:-1])} and {parts[-1]}"


def some(names: Iterable[str], limit: int = 3) -> str:
    """Return the first `limit` names, joined by commas, and how many are left: "a, b, c and 2 more"."""
    names = list(names)
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def nearest(word: str, known: Collection[str], *, or_list: bool = True) -> str:
    """Return a sentence that suggests the one of `known` most like `word`: "Did you mean `x`?".

    If none is close, return "Known: a, b.". With `or_list=False`, return an empty string instead, and accept only a
    closer match.
    """
    if close := difflib.get_close_matches(word, known, 1, 0.5 if or_list else 0.8):
        return f"Did you mean `{close[0]}`?"
    return f"Known: {', '.join(sorted(known))}." if or_list else ""


def without_credentials(text: str) -> str:
    """Return `text` with `user:password@` removed from every URL."""
    return _URL_CREDENTIALS.sub("", text)


def hide(text: str, secrets: Iterable[str]) -> str:
    """Return `text` with each of `secrets` replaced by "[redacted]". Those under 12 characters are left as they are."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "[redacted]")
    return text


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    """Return `text` without `secrets`, credentials in URLs, or the values of variables named like secrets."""
    from_host = [value for name, value in os.environ.items() if _SECRET_NAME.search(name)]
    return hide(without_credentials(text), [*secrets, *from_host])


def describe_error(error: BaseException, secrets: Iterable[str] = ()) -> str:
    """Return the message of an expected error, or a summary line and the traceback of any other, with no key in it."""
    if isinstance(error, BuildError):
        return printable(f"{error}\n{shorten(error.log, 3000)}")
    if isinstance(error, ArenaError) or (isinstance(error, OSError) and error.errno in _OUT_OF_ROOM):
        return printable(str(error))
    summary = "".join(traceback.format_exception_only(error)).strip().partition("\n")[0]
    trace = "".join(traceback.format_exception(error, limit=-_MAX_FRAMES))
    return printable(redact(f"Unexpected {summary}\n{trace}", secrets))


def usd(amount: float) -> str:
    """Return an amount in dollars, with more decimals if it is small: "$1,234.50", "$0.052", "$0.0004"."""
    if 0 < amount < 0.00995:
        return f"${amount:.4f}"
    if 0 < amount < 0.0995:
        return f"${amount:.3f}"
    return f"${amount:,.2f}"


def duration(seconds: float) -> str:
    """Return a length of time in a unit that suits it: "2.5 s", "45 s", "12 min", "1.5 h"."""
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def compact(number: float) -> str:
    """Return a number rounded and abbreviated with k, M or G: "950", "1.2k", "35M"."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:
            scaled = number / size
            decimals = 1 if scaled < 9.95 else 0
            return f"{scaled:.{decimals}f}{suffix}"
    return f"{number:.0f}"
