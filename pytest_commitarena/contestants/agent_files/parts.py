"""Divide a set-up into its parts, and tell from an attempt's requests which were loaded and used."""

from __future__ import annotations

import json
import posixpath
import re
import tomllib
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from pytest_commitarena.agent.conversation import Trajectory
from pytest_commitarena.util import cache, trees
from pytest_commitarena.util.text import printable
from pytest_commitarena.util.trees import File, Tree

Kind = Literal["instructions", "skill", "MCP server", "settings"]
_SKILL = re.compile(r"(.*/skills/([^/]+))/.*")
_TOOL_FOLDER = re.compile(r"(?:^|/)(\.[a-z]+)/")
_DEFINITION = re.compile(r"/(?:agents|commands|prompts|output-styles)/")
_READERS = {".claude": "claude-code", ".codex": "codex"}
"""The harness that reads the settings and hooks in each folder."""
_SAMPLED_LINES, _SAMPLED_CHARACTERS = 20, 60


@dataclass(frozen=True)
class Part:
    """One part of a set-up. Hooks, and all else that no request shows, are one part of the kind `settings`."""

    kind: Kind
    name: str
    digest: str
    """Equal for equal content."""
    lines: tuple[str, ...] = ()
    """Of instructions, the starts of some lines. Most are in a request once they are loaded."""

    @property
    def title(self) -> str:
        """What results and reports call it, such as "AGENTS.md" or "skill boxes"."""
        return printable(self.name if self.kind == "instructions" else f"{self.kind} {self.name}")


def parts_of(files: Tree) -> list[Part]:
    grouped: dict[tuple[Kind, str], dict[str, File]] = defaultdict(dict)
    servers: dict[str, list[object]] = defaultdict(list)
    for path, file in sorted(files.items()):
        skill, folder = _SKILL.fullmatch(path), _TOOL_FOLDER.search(path)
        if skill:
            grouped["skill", skill[2]][path] = file
            continue
        own_servers, has_more = _servers_in(path, file)
        for name, settings in own_servers.items():
            servers[name].append(settings)
        is_prose = path.endswith((".md", ".mdc", "rules")) and not _DEFINITION.search(path)
        if is_prose and file.mode == trees.LINK:  # As where CLAUDE.md stands for AGENTS.md.
            target = posixpath.normpath(posixpath.join(posixpath.dirname(path), file.data.decode(errors="replace")))
            file = files.get(target, file)
        if is_prose:
            grouped["instructions", path][path] = file
        elif has_more and folder:
            grouped["settings", folder[1]][path] = file
    found = [Part("MCP server", name, cache.digest(settings)[:12]) for name, settings in servers.items()]
    for (kind, name), own in grouped.items():
        digest = cache.digest([(path, file.mode, file.data.hex()) for path, file in own.items()])[:12]
        found.append(Part(kind, name, digest, _sample(own[name]) if kind == "instructions" else ()))
    return sorted(found, key=lambda part: (part.kind != "instructions", part.title))


def _servers_in(path: str, file: File) -> tuple[Mapping[str, Any], bool]:
    """Return the MCP servers that a file defines, and whether it holds anything else. An agent skips a damaged one."""
    with suppress(ValueError, TypeError, AttributeError, RecursionError):
        if path.endswith(".mcp.json"):
            return dict(json.loads(file.data).get("mcpServers", {})), False
        if path.endswith(".codex/config.toml"):
            settings = tomllib.loads(file.data.decode())
            return dict(settings.pop("mcp_servers", {})), bool(settings)
    return {}, True


def _sample(file: File) -> tuple[str, ...]:
    lines = filter(None, map(str.strip, file.data.decode(errors="replace").splitlines()))
    starts = [line[:_SAMPLED_CHARACTERS] for line in lines]
    return tuple(starts[:: len(starts) // _SAMPLED_LINES + 1])


def usage(files: Tree, harness: str, trajectory: Trajectory) -> dict[str, int]:
    """Return, for the title of each part that was loaded in an attempt, how many tool calls used it."""

    def text_of(*roles: str) -> str:
        return "\n".join(str(one.get("content") or "") for one in trajectory.messages if one["role"] in roles)

    offered = "\n".join([text_of("system", "user"), *trajectory.tools])
    shown = offered + text_of("tool")
    functions = [call["function"] for one in trajectory.messages for call in one.get("tool_calls") or ()]
    calls = [f"{function['name']} {function['arguments']}" for function in functions]
    found = {}
    for part in parts_of(files):
        is_loaded, uses = 2 * sum(line in shown for line in part.lines) > len(part.lines), 0
        if part.kind == "skill":
            name = re.escape(part.name)
            is_loaded = bool(re.search(rf"(?m)^- {name}(?::|$)|/{name}/SKILL\.md", offered))
            uses = sum(bool(re.search(rf'^Skill .*"/?{name}"|/{name}/SKILL\.md', call)) for call in calls)
        elif part.kind == "MCP server":
            prefix = "mcp__" + re.sub(r"[\W_]", ".", part.name) + r"(?:__|\b)"
            is_loaded = bool(re.search(f"(?m)^{prefix}", offered))
            uses = sum(bool(re.search(rf"(?:^|tools\.){prefix}", call)) for call in calls)
        elif part.kind == "settings":
            is_loaded = harness in (_READERS.get(part.name), "command")
        if is_loaded or uses:
            found[part.title] = uses
    return found
