"""The API formats in which outside agents call models. Workers import this too, so it needs no litellm."""

from __future__ import annotations

from pytest_commitarena.models.relay.formats.base import ApiFormat
from pytest_commitarena.models.relay.formats.chat import ChatFormat
from pytest_commitarena.models.relay.formats.messages import MessagesFormat
from pytest_commitarena.models.relay.formats.responses import ResponsesFormat

_FORMATS: tuple[ApiFormat, ...] = (MessagesFormat(), ResponsesFormat(), ChatFormat())
BY_PATH: dict[str, ApiFormat] = {f"/v1{api_format.path}": api_format for api_format in _FORMATS}
