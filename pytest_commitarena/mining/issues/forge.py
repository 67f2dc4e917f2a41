"""What GitHub's and GitLab's APIs share: a bearer token, pages in a Link header, and rate limits."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt

from pytest_commitarena.errors import InputError
from pytest_commitarena.mining.issues.base import FORBIDDEN
from pytest_commitarena.util import records
from pytest_commitarena.util.text import duration, printable, redact

T = TypeVar("T")

LONGEST_WAIT_S = 300
_MAX_PAGES, _TRIES = 20, 4
_MISSING = (401, 404, 409, 410, 422, 451)
"""Private (with no token), absent, an empty repository, deleted, a commit that was never pushed, and taken down."""
_KEPT = "The tasks, and the issues read so far, are kept: run the same command to go on."


class _Later(Exception):
    def __init__(self, why: str, seconds: float | None = None) -> None:
        super().__init__(why)
        self.seconds = seconds


class Api:
    def __init__(self, base: str, token: str | None, variable: str) -> None:
        """`variable` is where the token is looked for."""
        self.base, self.has_token, self._variable = base, bool(token), variable
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._refusals: list[httpx.Response] = []

    def require(self, path: str, project: str) -> None:
        if self.get(path, dict[str, Any]) is None:
            if self._refusals and self.has_token:
                raise self._no_permission(self._refusals[-1])
            remedy = (
                f"Check that {self._variable} may read it"
                if self.has_token
                else f"If it is private, export {self._variable}"
            )
            raise InputError(f"{self.base} shows no project {project}. {remedy}, or correct `issues`. {_KEPT}")

    def forget_refusals(self) -> None:
        self._refusals.clear()

    def refusal(self, *own_paths: str) -> str | None:
        """Return why no issue was found, if a request got HTTP 403 since `forget_refusals`.

        Raises `InputError` if the token may not read under `own_paths`, the project's own. The user can fix that,
        and it says nothing about the commit, so there is no reason to store.
        """
        if not self._refusals:
            return None
        if not self.has_token:
            return f"access was refused without a token (export {self._variable})"
        own = tuple(f"{self.base}{path}/".lower() for path in own_paths)
        for response in self._refusals:
            if str([*response.history, response][0].url).lower().startswith(own):
                raise self._no_permission(response)
        return FORBIDDEN

    def get(self, path: str, kind: type[T]) -> T | None:
        """None if it is missing, or is not ours to see: neither forge tells the two apart."""
        response = self._send("GET", self.base + path)
        return self._read(response, kind) if response else None

    def post(self, url: str, body: object, kind: type[T]) -> T | None:
        response = self._send("POST", url, body)
        return self._read(response, kind) if response else None

    def pages(self, path: str, kind: type[list[T]]) -> Iterator[list[T]]:
        """Nothing, if the list is not ours to see. The token never follows a link to another host."""
        url = f"{self.base}{path}{'&' if '?' in path else '?'}per_page=100"
        for _ in range(_MAX_PAGES):
            if not (url.startswith(f"{self.base}/") and (response := self._send("GET", url))):
                return
            yield self._read(response, kind)
            url = response.links.get("next", {}).get("url", "")

    def _send(self, method: str, url: str, body: object = None) -> httpx.Response | None:
        retrying = Retrying(
            retry=retry_if_exception_type(_Later), stop=stop_after_attempt(_TRIES), wait=self._wait, reraise=True
        )
        try:
            response = retrying(self._once, method, url, body)
        except _Later as fault:
            raise InputError(
                f"{self.base} does not answer ({fault}). Check `issues` and the network. {_KEPT}"
            ) from None
        if response.status_code == 401 and self.has_token:
            raise InputError(f"{self.base} refused the token. Check {self._variable}. {_KEPT}")
        if response.status_code == 403:
            self._refusals.append(response)
        elif not response.is_success and response.status_code not in _MISSING:
            raise InputError(f"{self.base} refused a request ({_said(response)}). Check `issues`. {_KEPT}")
        return response if response.is_success else None

    def _no_permission(self, response: httpx.Response) -> InputError:
        needs = response.headers.get("x-accepted-github-permissions") or _body(response).get("scope")
        remedy = (
            f"Grant it one of: {printable(str(needs))[:200]}"
            if needs
            else "Let it read the project's issues and its pull or merge requests"
        )
        return InputError(
            f"{self._variable} has no permission for {response.url.path} ({_said(response)}). {remedy}. {_KEPT}"
        )

    def _once(self, method: str, url: str, body: object) -> httpx.Response:
        try:
            response = httpx.request(method, url, json=body, headers=self._headers, timeout=30, follow_redirects=True)
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise _Later(redact(str(error))) from None
        if (seconds := _rate_limit(response)) is not None:
            raise _Later("its rate limit", seconds)
        if response.is_server_error:
            raise _Later(f"HTTP {response.status_code}")
        return response

    def _wait(self, state: RetryCallState) -> float:
        fault = state.outcome and state.outcome.exception()
        assert isinstance(fault, _Later)
        if fault.seconds is None:
            return float(0.25 * 2**state.attempt_number)
        if fault.seconds > LONGEST_WAIT_S:
            more = "" if self.has_token else f" With {self._variable} set, the limit is higher."
            raise InputError(f"The rate limit of {self.base} lasts for {duration(fault.seconds)}.{more} {_KEPT}")
        return fault.seconds

    def _read(self, response: httpx.Response, kind: type[T]) -> T:
        try:
            return records.loads(kind, response.content)
        except ValueError as error:
            said = printable(str(error))[:200]
            raise InputError(f"{self.base} does not answer as its API should ({said}). Check `issues`.") from None


def _rate_limit(response: httpx.Response) -> float | None:
    """How long to wait. GitHub may answer 403 for it, and asks for a minute where it names no time."""
    headers = response.headers
    is_spent = "0" in (headers.get("x-ratelimit-remaining"), headers.get("ratelimit-remaining"))
    is_named = is_spent or "retry-after" in headers or "rate limit" in response.text[:1000].lower()
    is_in_graphql = response.url.path.endswith("/graphql") and _has_rate_limit_error(response)
    if not (response.status_code == 429 or (response.status_code == 403 and is_named) or is_in_graphql):
        return None
    with suppress(KeyError, ValueError):
        return max(float(headers["retry-after"]), 0)
    with suppress(KeyError, ValueError):
        if is_spent:
            return max(float(headers.get("x-ratelimit-reset") or headers["ratelimit-reset"]) - time.time(), 0) + 1
    return 60


def _has_rate_limit_error(response: httpx.Response) -> bool:
    """GraphQL reports its limit with HTTP 200, even while some of the limit remains. The type has had two names."""
    errors = _body(response).get("errors")
    return isinstance(errors, list) and any(
        error.get("type") in ("RATE_LIMIT", "RATE_LIMITED") or "rate limit" in str(error.get("message")).lower()
        for error in errors
        if isinstance(error, dict)
    )


def _said(response: httpx.Response) -> str:
    body = _body(response)
    message = body.get("message") or body.get("error") or response.reason_phrase
    return f"HTTP {response.status_code}: {redact(printable(str(message)))[:300]}"


def _body(response: httpx.Response) -> dict[str, Any]:
    try:
        return records.loads(dict[str, Any], response.content)
    except ValueError:
        return {}
