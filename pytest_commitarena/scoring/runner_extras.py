"""TEMPORARY: callers must use `mixed_file`, `describe_environment` and `DescribingRunner` of `scoring/runner.py`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol, cast, runtime_checkable

from pytest_commitarena.scoring.runner import DescribingRunner as DescribingRunner
from pytest_commitarena.scoring.runner import MixedFile, Runner, mixed_file
from pytest_commitarena.scoring.runner import describe_environment as describe_environment
from pytest_commitarena.util.trees import File


@runtime_checkable
class EmbeddedTestsRunner(Protocol):
    """TEMPORARY: ask `mixed_file(runner, path).is_source` of the project's files."""

    has_embedded_tests: bool


class _Old:
    """TEMPORARY: the old names of the methods of `MixedFile`."""

    def __init__(self, mixed: MixedFile) -> None:
        self._mixed = mixed

    def embedded_tests(self, file: File | None) -> Sequence[object]:
        return self._mixed.tests_in(file)

    def with_tests_of(self, source: File, tests: File | None) -> File:
        return cast(File, self._mixed.with_tests_of(source, tests))

    def other_path(self, path: str) -> str:
        return self._mixed.other_path

    def without_tests(self, file: File) -> object:
        return self._mixed.without_tests(file)

    def with_test_settings_of(self, path: str, file: File, other: File | None) -> File | None:
        return self._mixed.with_tests_of(file, other)


def embedding_runner(runner: Runner, path: str) -> _Old | None:
    """TEMPORARY: use `mixed_file`, whose result has `is_source`."""
    return _Old(mixed) if (mixed := mixed_file(runner, path)) and mixed.is_source else None


def sharing_runner(runner: Runner, path: str) -> _Old | None:
    """TEMPORARY: use `mixed_file`, whose result lacks `is_source`."""
    return _Old(mixed) if (mixed := mixed_file(runner, path)) and not mixed.is_source else None


class FolderRunner(Runner, Protocol):
    """TEMPORARY: the registry needs no annotation on `FOLDER_RUNNER`."""

    def suggest_checks(self, changed_tests: Sequence[str]) -> list[str]:
        """Return shell commands to try as a new task folder's check, the best first."""
