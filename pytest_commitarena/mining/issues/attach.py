"""FORWARDER"""

from pytest_commitarena.mining.prompts.issues import attach as attach
