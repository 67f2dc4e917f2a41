"""The protocols in which outside agents call models. Workers import this too, so it needs no litellm."""

from __future__ import annotations

from pytest_commitarena.models.relay.formats.base import ApiFormat
from pytest_commitarena.models.relay.formats.chat import Chat
from pytest_commitarena.models.relay.formats.messages import Messages
from pytest_commitarena.models.relay.formats.responses import Responses

BY_PATH: dict[str, ApiFormat] = {
    f"/v1{api_format.path}": api_format for api_format in (Messages(), Responses(), Chat())
}
