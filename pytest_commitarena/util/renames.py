"""Keep the released names of renamed arguments and attributes working."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type[Any])


def old_arguments(**new_names: str) -> Callable[[F], F]:
    """Let a function take keyword arguments under their old names too, as in `old_arguments(old="new")`."""

    def decorate(function: F) -> F:
        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            for old in new_names.keys() & keywords.keys():
                keywords[new_names[old]] = keywords.pop(old)
            return function(*arguments, **keywords)

        return cast(F, call)

    return decorate


def old_attributes(**new_names: str) -> Callable[[C], C]:
    """Let a class's attributes, methods and constructor arguments be used under their old names too."""

    def decorate(cls: C) -> C:
        for old, new in new_names.items():
            setattr(cls, old, _alias(new))
        cls.__init__ = old_arguments(**new_names)(cls.__init__)
        return cls

    return decorate


def _alias(name: str) -> property:
    """Return a property that reads and writes the attribute `name`."""
    return property(operator.attrgetter(name), lambda self, value: setattr(self, name, value), doc=f"Now `{name}`.")
