"""FORWARDER"""

from pytest_commitarena.environments.services.declared import mkdir_command as command

__all__ = ["command"]
