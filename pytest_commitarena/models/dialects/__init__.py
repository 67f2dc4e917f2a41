"""The protocols in which outside agents call models. Workers import this too, so it needs no litellm."""

from __future__ import annotations

from pytest_commitarena.models.dialects.base import Dialect
from pytest_commitarena.models.dialects.chat import Chat
from pytest_commitarena.models.dialects.messages import Messages
from pytest_commitarena.models.dialects.responses import Responses

BY_PATH: dict[str, Dialect] = {f"/v1{dialect.path}": dialect for dialect in (Messages(), Responses(), Chat())}
