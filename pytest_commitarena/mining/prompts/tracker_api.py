"""What GitHub's and GitLab's APIs share: a bearer token, pages in a Link header, and rate limits."""

from __future__ import annotations

import functools
import ssl
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar

import httpx

from pytest_commitarena.errors import InputError
from pytest_commitarena.util import records
from pytest_commitarena.util.text import duration, printable, redact
from pytest_commitarena.util.untrusted import retry_after_seconds

T = TypeVar("T")

_LONGEST_WAIT_S = 300
_FORBIDDEN = "the token has no permission for the linked issue's project (grant it, then add --retry)"
_MAX_PAGES, _TRIES = 20, 4
_MISSING = (401, 404, 409, 410, 422, 451)
"""Private (with no token), absent, an empty repository, deleted, a commit that was never pushed, and taken down."""
_RESUME_HINT = "The tasks, and the issues read so far, are kept: run the same command to go on."


class Api:
    """An HTTP client for GitHub's or GitLab's API. It retries, waits out rate limits and records refused requests."""

    def __init__(self, base: str, token: str | None, variable: str) -> None:
        """`variable` names the environment variable for the token, for use in messages."""
        self.base, self.has_token, self._variable = base, bool(token), variable
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._refusals: list[httpx.Response] = []
        self._can_read_project = False

    def start_search(self, path: str, project: str) -> None:
        """Forget earlier refusals. Raises `InputError`, with the remedy, unless the project at `path` can be read."""
        self._refusals.clear()
        self._can_read_project = self._can_read_project or self.get(path, dict[str, Any]) is not None
        if self._can_read_project:
            return
        if not self.has_token:
            remedy = f"If it is private, export {self._variable}"
        elif self._refusals:
            raise self._permission_error(self._refusals[-1])
        else:
            remedy = f"Check that {self._variable} may read it"
        raise InputError(f"{self.base} shows no project {project}. {remedy}, or correct `issues`. {_RESUME_HINT}")

    def refusal(self, *own_paths: str) -> str | None:
        """Return why no issue was found, if a request got HTTP 403 since `start_search`.

        Raises `InputError` if the token may not read under `own_paths`, the project's own. The user can fix that,
        and it says nothing about the commit, so there is no reason to store.
        """
        if not self._refusals:
            return None
        if not self.has_token:
            return f"access was refused without a token (export {self._variable})"
        own = tuple(f"{self.base}{path}/".lower() for path in own_paths)
        for response in self._refusals:
            before_redirects = response.history[0] if response.history else response
            if str(before_redirects.url).lower().startswith(own):
                raise self._permission_error(response)
        return _FORBIDDEN

    def get(self, path: str, kind: type[T]) -> T | None:
        """Return the JSON at `path` as `kind`, or None if it is missing or private: the APIs answer both alike."""
        response = self._send("GET", self.base + path)
        return self._parse(response, kind) if response else None

    def post(self, url: str, body: object, kind: type[T]) -> T | None:
        response = self._send("POST", url, body)
        return self._parse(response, kind) if response else None

    def pages(self, path: str, kind: type[list[T]]) -> Iterator[list[T]]:
        """Yield each page of the list at `path`, or nothing if it is missing or private.

        A link to another host is not followed, so the token never goes there.
        """
        url = f"{self.base}{path}{'&' if '?' in path else '?'}per_page=100"
        for _ in range(_MAX_PAGES):
            if not (url.startswith(f"{self.base}/") and (response := self._send("GET", url))):
                return
            yield self._parse(response, kind)
            url = response.links.get("next", {}).get("url", "")

    def _send(self, method: str, url: str, body: object = None) -> httpx.Response | None:
        """Send a request, with retries. Return None if its target is missing or forbidden.

        Raises `InputError` for any other failure.
        """
        response = self._send_with_retries(method, url, body)
        if response.status_code == 401 and self.has_token:
            raise InputError(f"{self.base} refused the token. Check {self._variable}. {_RESUME_HINT}")
        if response.status_code == 403:
            self._refusals.append(response)
        elif not response.is_success and response.status_code not in _MISSING:
            raise InputError(
                f"{self.base} refused a request ({_error_summary(response)}). Check `issues`. {_RESUME_HINT}"
            )
        return response if response.is_success else None

    def _permission_error(self, response: httpx.Response) -> InputError:
        needs = response.headers.get("x-accepted-github-permissions") or _json_body(response).get("scope")
        remedy = "Let it read the project's issues and its pull or merge requests"
        if needs:
            remedy = f"Grant it one of: {printable(str(needs))[:200]}"
        problem = _error_summary(response)
        return InputError(
            f"{self._variable} has no permission for {response.url.path} ({problem}). {remedy}. {_RESUME_HINT}"
        )

    def _send_with_retries(self, method: str, url: str, body: object) -> httpx.Response:
        """Try again after a network error, a server error, or a rate limit that does not last too long."""
        for attempt in range(1, _TRIES + 1):
            wait = 0.25 * 2**attempt
            try:
                response = httpx.request(
                    method, url, json=body, headers=self._headers, timeout=30, follow_redirects=True, verify=_tls()
                )
            except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
                fault = redact(str(error))
            else:
                if (seconds := _rate_limit_wait(response)) is not None:
                    fault, wait = "its rate limit", seconds
                elif response.is_server_error:
                    fault = f"HTTP {response.status_code}"
                else:
                    return response
            if wait > _LONGEST_WAIT_S:
                more = "" if self.has_token else f" With {self._variable} set, the limit is higher."
                raise InputError(f"The rate limit of {self.base} lasts for {duration(wait)}.{more} {_RESUME_HINT}")
            if attempt < _TRIES:
                time.sleep(wait)
        raise InputError(f"{self.base} does not answer ({fault}). Check `issues` and the network. {_RESUME_HINT}")

    def _parse(self, response: httpx.Response, kind: type[T]) -> T:
        try:
            return records.loads(kind, response.content)
        except ValueError as error:
            problem = printable(str(error))[:200]
            raise InputError(f"{self.base} does not answer as its API should ({problem}). Check `issues`.") from None


@functools.cache
def _tls() -> ssl.SSLContext:
    """Loading the certificates takes longer than most requests."""
    return httpx.create_ssl_context()


def _rate_limit_wait(response: httpx.Response) -> float | None:
    """Return the seconds to wait if `response` reports a rate limit, or else None.

    GitHub may report one with HTTP 403, and asks for a minute where it names no time.
    """
    headers = response.headers
    is_spent = "0" in (headers.get("x-ratelimit-remaining"), headers.get("ratelimit-remaining"))
    mentions_limit = is_spent or "retry-after" in headers or "rate limit" in response.text[:1000].lower()
    is_in_graphql = response.url.path.endswith("/graphql") and _has_rate_limit_error(response)
    if not (response.status_code == 429 or (response.status_code == 403 and mentions_limit) or is_in_graphql):
        return None
    if (seconds := retry_after_seconds(headers)) is not None:
        return seconds
    with suppress(KeyError, ValueError):
        if is_spent:
            return max(float(headers.get("x-ratelimit-reset") or headers["ratelimit-reset"]) - time.time(), 0) + 1
    return 60


def _has_rate_limit_error(response: httpx.Response) -> bool:
    """Return whether a GraphQL response lists a rate limit among its errors.

    GraphQL reports its limit with HTTP 200, even while some of the limit remains. The type has had two names.
    """
    errors = _json_body(response).get("errors")
    return isinstance(errors, list) and any(
        error.get("type") in ("RATE_LIMIT", "RATE_LIMITED") or "rate limit" in str(error.get("message")).lower()
        for error in errors
        if isinstance(error, dict)
    )


def _error_summary(response: httpx.Response) -> str:
    """Return the status and the server's message as one short text, with no secrets in it."""
    body = _json_body(response)
    message = body.get("message") or body.get("error") or response.reason_phrase
    return f"HTTP {response.status_code}: {redact(printable(str(message)))[:300]}"


def _json_body(response: httpx.Response) -> dict[str, Any]:
    try:
        return records.loads(dict[str, Any], response.content)
    except ValueError:
        return {}
