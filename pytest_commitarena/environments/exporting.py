"""TEMPORARY: delete this module once hooks.py and the Python runner no longer import it."""

from typing import Any

ExportingRunner = ExportRequest = Any
