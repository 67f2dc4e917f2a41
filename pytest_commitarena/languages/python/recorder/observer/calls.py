"""Record what the project's functions return to a test, and which messages they send. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import collections
import functools
import inspect
import os
import random
import re
import reprlib
import sys
import types
from collections.abc import Callable
from typing import Any

from . import values

_MAX_CALLS_AT_SITE, _MAX_PARTS = 50, 30_000
_PLAIN = (str, bytes, int, float, list, tuple, dict, set)
_short = reprlib.Repr()
_short.maxstring = _short.maxother = 80
EMAIL = "sends an e-mail"
_SENDING = re.compile(r"send|publish|notify|enqueue|delay$|apply_async$")


class CallObserver:
    """What the code from `rewriting` calls while one test runs. Its methods return the value that they are given."""

    def __init__(self, is_source: Callable[[str], bool]) -> None:
        self._is_source = is_source
        self.sites: dict[str, list[dict[str, Any]]] = {}
        """For each place in the tests, the calls that were made there."""
        self._random_states: dict[str, object] = {}
        self._operands: collections.deque[object] = collections.deque(maxlen=2)
        self._parts = 0

    def calling(self, site: str, function: object, code: str, variables: dict[str, object]) -> object:
        """Record the call that is about to be made at `site`, if `function` is the project's."""
        self._random_states.pop(site, None)
        has_room = self._parts < _MAX_PARTS and len(self.sites.get(site, ())) < _MAX_CALLS_AT_SITE
        if has_room and self._is_source(_file_of(function)):
            shown = {name: _short.repr(one) for name, one in variables.items() if type(one) in _PLAIN}
            self.sites.setdefault(site, []).append({"code": code, "variables": shown, "value": values.NO_RESULT})
            self._random_states[site] = random.getstate()
        return function

    def returned(self, site: str, result: object) -> object:
        """Add the `result` to the call that was recorded at `site`. It is unknown if the call drew a random number."""
        if site in self._random_states:
            describer = values.Describer(self._is_source)
            is_random = self._random_states.pop(site) != random.getstate()
            self.sites[site][-1]["value"] = values.UNKNOWN if is_random else describer.describe(result)
            self._parts += describer.parts
        return result

    @staticmethod
    def goes_on() -> bool:
        """Return whether the test continues after the exception that is being handled."""
        error = sys.exc_info()[1]
        return isinstance(error, Exception) or type(error).__name__ == "Failed"  # That of `pytest.fail`.

    def operand(self, value: object) -> object:
        """Remember one side of an asserted comparison."""
        self._operands.append(value)
        return value

    def comparison(self, operator: str) -> str:
        """Return the comparison that has just failed, with its values."""
        return f" {operator} ".join(map(_short.repr, self._operands))


def _file_of(function: Any) -> str:
    """Return the file that defines a function, a method or a callable object.

    It is "" for a class, because what a constructor stores is the object's own affair.
    """
    for _ in range(10):
        if type(function) is types.MethodType:
            function = function.__func__
        elif type(function) is functools.partial:
            function = function.func
        elif issubclass(type(function), type):
            return ""
        elif callable(inspect.getattr_static(function, "__wrapped__", None)):
            function = function.__wrapped__
        elif type(function) is types.FunctionType:
            return function.__code__.co_filename
        else:
            call = inspect.getattr_static(type(function), "__call__", None)
            return call.__code__.co_filename if type(call) is types.FunctionType else ""
    return ""


class Effects:
    """Collects the effects of the running test. One instance serves a whole process.

    Only sending counts as an effect. A right fix may well read a file less often, or write its rows in another way.
    """

    def __init__(self) -> None:
        self.seen: set[str] = set()
        """What the project has done, each as a phrase such as "sends an e-mail"."""
        self.opened: dict[str, None] = {}
        """The absolute paths of the files that were opened, in order."""
        if hasattr(sys, "addaudithook"):
            sys.addaudithook(self._audit)
        self._watched_mocks: set[type] = set()

    def start(self) -> None:
        """Forget the last test's effects, and watch the mocks of each library that has been imported."""
        self.seen, self.opened = set(), {}
        for name in ("unittest.mock", "mock.mock"):
            mixin = getattr(sys.modules.get(name), "CallableMixin", None)
            if mixin and mixin not in self._watched_mocks:
                self._watched_mocks.add(mixin)
                self._watch_calls(mixin)

    def read_outbox(self) -> None:
        """Note an e-mail that waits in the outbox which Django keeps during tests."""
        if getattr(sys.modules.get("django.core.mail"), "outbox", None):
            self.seen.add(EMAIL)

    def _audit(self, event: str, arguments: Any) -> None:
        if event == "smtplib.connect":
            self.seen.add(EMAIL)
        elif event == "open" and isinstance(arguments[0], (str, os.PathLike)):
            self.opened[os.path.abspath(arguments[0])] = None

    def _watch_calls(self, mixin: Any) -> None:
        """Note each call of a mock that stands in for a function that sends, such as `send_mail` or `task.delay`."""
        original = mixin._mock_call

        def noting(*arguments: Any, **keywords: Any) -> Any:
            if _SENDING.match(str(arguments[0]._mock_name or "")):
                self.seen.add("calls a mocked function that sends something")
            return original(*arguments, **keywords)

        mixin._mock_call = noting
