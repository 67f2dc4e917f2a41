"""FORWARDER"""

from pytest_commitarena.tasks.selection import for_mining as Selection

__all__ = ["UNWANTED", "Selection"]

UNWANTED = "has labels that -m does not select"  # TEMPORARY: this belongs with mining's other reasons
