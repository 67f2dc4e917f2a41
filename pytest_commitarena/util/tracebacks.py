"""FORWARDER"""

from pytest_commitarena.util.text import describe_error as describe

__all__ = ["describe"]
