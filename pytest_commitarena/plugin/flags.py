"""Read our flags from pytest's options, and write them back as the words of a command line."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pytest

from pytest_commitarena.plugin import PREFIX
from pytest_commitarena.settings import OPTIONS, flag, read_flags


def flag_texts(config: pytest.Config) -> dict[str, list[str]]:
    """Return, for each setting, the text of every use of its flag."""
    return {field: getattr(config.option, f"commitarena_{field}") or [] for field in OPTIONS}


def flag_values(config: pytest.Config) -> dict[str, Any]:
    """Return the parsed value of each setting whose flag was given."""
    return read_flags(flag_texts(config), PREFIX)


def as_pytest_flags(texts: Mapping[str, Sequence[str] | None]) -> list[str]:
    """Return a `--commitarena-...` word for each text of each setting. Keys that name no setting are ignored."""
    words = []
    for field, option in OPTIONS.items():
        name = PREFIX + flag(field)
        for text in texts.get(field) or ():
            words.append(name if option.shape == "switch" else f"{name}={text}")
    return words
