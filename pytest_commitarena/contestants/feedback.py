"""The fixed feedback that the harness gives a model during an attempt. The texts are in `prompts/notices.toml`."""

from __future__ import annotations

import tomllib
from importlib import resources
from string import Template

TEXTS = tomllib.loads(resources.files(__package__).joinpath("prompts/notices.toml").read_text("utf-8"))


def feedback_text(name: str, **fields: object) -> str:
    """Return the feedback text called `name`, with `fields` filled in."""
    return Template(TEXTS.get(name) or TEXTS["limits"][name]).substitute(fields)
