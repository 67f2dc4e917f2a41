"""Tell pytest's settings from the rest of a pyproject.toml, setup.cfg or tox.ini.

The settings are the sections, or the tables under `tool`, with "pytest" in their name. That takes in those of plugins.
"""

from __future__ import annotations

import contextlib
import tomllib
from typing import Any

import iniconfig

from pytest_commitarena.util.trees import LINK, File

_UNREADABLE = (ValueError, RecursionError, iniconfig.ParseError)


def test_settings(path: str, file: File | None) -> object:
    """Return pytest's part of a file, in a form that can be compared.

    For a file that pytest could not parse, return the whole file: it would stop the run, so it must compare as changed.
    """
    try:
        return _split(path, _text(path, file))[0]
    except _UNREADABLE:
        return file


def with_test_settings_of(path: str, file: File, other: File | None) -> File | None:
    """Return `file` with the pytest settings of `other`. If they differ in nothing else, or cannot be read, `other`."""
    if file.mode == LINK or (other and other.mode == LINK):
        return other
    try:
        text, other_text = _text(path, file), _text(path, other)
        if _split(path, text)[1] == _split(path, other_text)[1]:
            return other
        merged = _merge_toml(text, other_text) if path.endswith(".toml") else _merge_ini(text, other_text)
    except _UNREADABLE:
        return other
    return File(merged.encode(errors="surrogateescape"), file.mode)


def _text(path: str, file: File | None) -> str:
    data = file.data if file else b""
    return data.decode() if path.endswith(".toml") else data.decode("utf-8-sig", errors="surrogateescape")


def _split(path: str, text: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Parse `text`, and return pytest's settings and all the rest."""
    if not path.endswith(".toml"):
        rest: dict[str, Any] = dict(iniconfig.IniConfig(path, text).sections)
        return _take_settings(rest), rest
    rest = tomllib.loads(text)
    tools = rest.setdefault("tool", {})
    if not isinstance(tools, dict):
        raise ValueError("`tool` is no table")
    return _take_settings(tools), rest


def _take_settings(sections: dict[str, Any]) -> dict[str, Any]:
    return {name: sections.pop(name) for name in list(sections) if "pytest" in name}


def _merge_toml(text: str, other_text: str) -> str:
    """Return `text` with the settings of `other_text`, and with its comments and layout if those can be kept."""
    import tomlkit

    settings, rest = _split(".toml", other_text)[0], _split(".toml", text)[1]
    with contextlib.suppress(ValueError, KeyError, tomlkit.exceptions.TOMLKitError):
        document, other = tomlkit.parse(text), tomlkit.parse(other_text)
        tools = document.setdefault("tool", tomlkit.table(is_super_table=True))
        for name in _split(".toml", text)[0].keys() - settings.keys():
            del tools[name]
        for name in settings:
            tools[name] = other.get("tool", {})[name]
        # A table cannot be moved as it is written between some layouts, such as into an inline table.
        if _split(".toml", document.as_string()) == (settings, rest):
            return document.as_string()
    rest["tool"].update(settings)
    return tomlkit.dumps(rest)


def _merge_ini(text: str, other_text: str) -> str:
    """Return `text` with the settings of `other_text`, and with its comments and layout."""
    sections, settings = _section_texts(text), _take_settings(_section_texts(other_text))
    kept = {name: lines for name, lines in sections.items() if "pytest" not in name or name in settings}
    return "".join((kept | settings).values())


def _section_texts(text: str) -> dict[str, str]:
    """Return the text of each section of an INI file, by its name. What comes before the first has the name ""."""
    config = iniconfig.IniConfig("", text)
    starts = {config.lineof(name): name for name in config.sections}
    name, sections = "", {"": ""}
    for number, line in enumerate(text.splitlines(), start=1):
        name = starts.get(number, name)
        sections[name] = f"{sections.get(name, '')}{line}\n"
    return sections
