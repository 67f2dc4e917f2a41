"""Describe how each outside agent is installed and started. The commands read the variables that `harness.py` sets."""

from __future__ import annotations

import functools
import tomllib
from dataclasses import dataclass
from importlib import resources
from typing import Literal

COMMAND = "command"
RESPONSES_OPTIONS = {"mini-swe-agent": "--model-class litellm_response"}
"""What switches an agent to OpenAI's Responses API. It follows from the model, so it is not in the harness's hash."""
TRUST_OPTIONS = {"codex": "--trust --dangerously-bypass-hook-trust"}
"""What an agent needs to load a project's hooks and MCP servers, which it gets with `agent-files`."""


@dataclass(frozen=True)
class Program:
    """An outside agent's program: the commands that start and install it, its version and its API format.

    The order of the fields is part of stored hashes.
    """

    command: str
    install: str = ""
    version: str = ""
    speaks: Literal["any", "anthropic", "openai"] = "any"
    is_native: bool = False
    """Once installed, it needs no Node.js."""


@functools.cache
def known() -> dict[str, Program]:
    """Return the programs of the agents that are built in, by harness name, from `programs.toml`."""
    table = tomllib.loads(resources.files(__package__).joinpath("programs.toml").read_text("utf-8"))
    return {name: Program(**fields) for name, fields in table.items()}
