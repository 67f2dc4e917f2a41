"""A team's files for agents: instructions, skills, hooks and MCP servers, which the setting `agent-files` names.

`reading.py` takes them from a folder or a revision, and `parts.py` tells which of them reached the model.
"""

from __future__ import annotations

import posixpath
import re

from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import Tree

_AGENT_FILE = re.compile(
    r"(?:^|/)(?:(?:AGENTS?|CLAUDE|GEMINI|QWEN|CONVENTIONS)(?:\.\w+)?\.md|\.(?:cursor|windsurf|cline)rules|\.mcp\.json"
    r"|copilot-instructions\.md|\.(?:agents|claude|cursor|codex|gemini|windsurf|clinerules)/.*"
    r"|\.github/instructions/.*)$"
)
_INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md")


def is_agent_file(path: str) -> bool:
    return bool(_AGENT_FILE.search(path))


def instructions(files: Tree, root: str) -> tuple[dict[str, str], list[str]]:
    """Return the texts of the instructions for the project in `root`, by path, and the paths of those for its parts.

    They are for an agent that does not read them by itself. A text that stands in two files is given once.
    """
    above = {"", root, *trees.parents(root)}
    texts: dict[str, str] = {}
    deeper = []
    for path, file in sorted(files.items(), key=lambda item: (item[0].count("/"), item[0])):
        folder, name = posixpath.split(path)
        text = file.data.decode(errors="replace").strip()
        if name not in _INSTRUCTIONS or file.mode == trees.LINK or not text or text in texts.values():
            continue
        if folder in above:
            texts[path] = text
        elif not root or path.startswith(f"{root}/"):
            deeper.append(posixpath.relpath(path, root or "."))
    return texts, deeper
