"""Tell from uv's log which dependency could not be resolved or built, and say so."""

from __future__ import annotations

import re

from packaging.utils import canonicalize_name

from pytest_commitarena.environments import build_errors
from pytest_commitarena.environments.failures import TransientError
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.python.environment.known import BUILD_PACKAGES

_NAME = r"([A-Za-z0-9][\w.-]*)"
_NOT_BUILT = re.compile(rf"Failed to (?:download and )?build `{_NAME}(==[^`]+| @ [^`]+)?`")
_NOT_FOUND = re.compile(rf"{_NAME} was not found in the package registry")
_NOT_FETCHED = re.compile(rf"Failed to download(?: and build)? `{_NAME} @ ")
_NOT_RESOLVED = (
    rf"there (?:is no version|are no versions) of {_NAME}",
    rf"\b{_NAME}[^\w\s]\S* (?:has no (?:usable )?wheels|was yanked|depends on Python)",
    rf"only {_NAME}\S* is available",
    rf"(?s).*you require {_NAME}",
)


def package(error: BuildError) -> str | None:
    """Return the name of the dependency that `error` is about, if there is one.

    Of the transient errors, only one at a dependency's own URL counts: the index may still be in reach.
    """
    regexes = [_NOT_FETCHED] if isinstance(error, TransientError) else [_NOT_BUILT, _NOT_FETCHED, _NOT_FOUND]
    found = next(filter(None, (regex.search(error.log) for regex in regexes)), None)
    if not (found or isinstance(error, TransientError)):
        found = next(
            filter(None, (re.search(regex, build_errors.conflict(error.log)) for regex in _NOT_RESOLVED)), None
        )
    return canonicalize_name(found[1]) if found else None


def unbuilt_pin(error: BuildError) -> str | None:
    """Return the package and version that could not be built, such as `lxml==4.0`, if that is what failed."""
    found = _NOT_BUILT.search(error.log)
    return f"{canonicalize_name(found[1])}{found[2] or ''}" if found else None


def is_regardless_of_date(error: BuildError) -> bool:
    """Return whether the dependency did not build or does not exist, so that a later cut-off date would not help."""
    return bool(_NOT_BUILT.search(error.log) or _NOT_FOUND.search(error.log) or _NOT_FETCHED.search(error.log))


def explained(error: BuildError) -> BuildError:
    """Return `error` with a message that names the dependency, the cause and the remedy, as far as they are known."""
    name, pin = package(error), unbuilt_pin(error)
    if isinstance(error, TransientError) or not name:
        return error
    if not pin:
        cause = build_errors.conflict(error.log)
        return BuildError(f"The dependency {name} could not be resolved. {cause}".strip(), error.log)
    if not error.lasting:  # It lacks a compiler, and the message says so.
        return BuildError(f"{pin} could not be built. {error}", error.log, lasting=False)
    if not (lacking := build_errors.lacking(error.log)):
        return BuildError(f"{pin} could not be built.", error.log)
    example = f", such as --system-packages {BUILD_PACKAGES[name]}" if name in BUILD_PACKAGES else ""
    remedy = f"Add the package that has it with `system-packages`{example}."
    return BuildError(f"{pin} could not be built without {lacking}. {remedy}", error.log, lasting=False)
