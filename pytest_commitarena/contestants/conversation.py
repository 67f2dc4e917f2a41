"""FORWARDER"""

from pytest_commitarena.agent.conversation import prompt_room as prompt_room
from pytest_commitarena.contestants.base import start_conversation as Conversation

__all__ = ["Conversation", "prompt_room"]
