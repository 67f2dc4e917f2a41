"""Read the files that people write, in whichever encoding and line ends they were saved."""

from __future__ import annotations

from pathlib import Path

from pytest_commitarena.errors import InputError, TooLarge

MAX_TEXT = 1 << 20
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp932", "euc_jp", "gb18030", "big5", "cp949"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
)
"""With rarer ones to choose from, chardet takes English that has an accent or two for one of them."""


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
    """Return a file's text, with LF line ends. Raise `InputError` if it is not text."""
    try:
        text = decode(read_bytes(path, limit))
    except UnicodeDecodeError:
        raise InputError(f"{path} cannot be read as text. Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def decode(data: bytes, errors: str = "strict") -> str:
    """Return the text in `data`, whose encoding chardet detects. `errors` is as for `bytes.decode`."""
    import chardet

    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, compat_names=False)
    # chardet names no encoding for what looks binary, and a pasted log with colour codes does.
    return data.decode(found["encoding"] or "utf-8", errors)
