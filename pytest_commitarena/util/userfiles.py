"""Read the files that people write, in whichever encoding and line ends they were saved."""

from __future__ import annotations

from pathlib import Path

from webencodings import decode

from pytest_commitarena.errors import InputError, TooLarge

MAX_TEXT = 1 << 20


def read_bytes(path: Path, limit: int) -> bytes:
    """Return a file's content. Raise `TooLarge` above `limit` bytes, and `InputError` if it cannot be read."""
    try:
        with path.open("rb") as file:
            data = b"" if path.stat().st_size > limit else file.read(limit + 1)
        if max(len(data), path.stat().st_size) > limit:
            raise TooLarge(f"{path} is larger than the limit of {limit >> 20} MB. Split or shorten it.")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    return data


def read_text(path: Path, limit: int = MAX_TEXT) -> str:
    """Return a file's text, with LF line ends.

    A byte-order mark decides the encoding. Without one, the text is UTF-8 or else Windows-1252.
    """
    data = read_bytes(path, limit)
    try:
        text: str = decode(data, "utf-8", errors="strict")[0]
    except UnicodeDecodeError:
        text = decode(data, "windows-1252")[0]
    return text.replace("\r\n", "\n").replace("\r", "\n")
