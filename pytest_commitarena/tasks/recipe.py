"""How a task's environment is built and its tests are run, as data."""

from __future__ import annotations

import datetime
import functools
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter, model_validator

from pytest_commitarena.settings import OPTIONS, Settings


@dataclass(frozen=True)
class Recipe:
    """Describes how to build a task's environment and run its tests, as the project and the user declared it.

    The fields are those that the user sets, that several languages fill, or that mining and scoring read. A runner
    fills in those that it needs, and keeps anything else in `runner_data`.
    """

    python: str = ""
    """The version of Python that the user or detection chose, such as 3.12. Empty if there is none."""
    requirements: list[str] = field(default_factory=list)
    """The packages that the tests need, as the project declares them, before they are resolved to pins."""
    sources: list[str] = field(default_factory=list)
    """The files from which the requirements were read. Only for display."""
    install: list[str] = field(default_factory=list)
    """The repository's folders whose projects are installed."""
    provides: list[str] = field(default_factory=list)
    """The package names of those projects. No index's copy of these is installed, as it might hold the fix."""
    tag: str | None = None
    """The last tag before the task, for builds that take their version from git."""
    build_tools: list[str] = field(default_factory=list)
    """The tools that compile the project's native code, if it has any. A sandbox then has a C compiler."""
    options: list[str] = field(default_factory=list)
    """Arguments for the runner that detection found necessary."""
    as_of: datetime.date | None = None
    """The last day whose releases were considered. None: the pins are undated."""
    setup: str | None = None
    """The user's shell command that runs once, with a network, after the detected packages are installed."""
    test_args: list[str] = field(default_factory=list)
    """The user's extra arguments for the test runner."""
    system_packages: list[str] = field(default_factory=list)
    """The operating system's packages that the tests need."""
    test_env: dict[str, str] = field(default_factory=dict)
    """Environment variables for the tests. Models can read them."""
    services: list[str] = field(default_factory=list)
    """Services that start in the sandbox before the tests: a known name, such as `redis`, or a command."""
    migrate: str = ""
    """A shell command that prepares the services' data. It runs in the project's folder once they have started."""
    leave_out: list[str] = field(default_factory=list)
    """Dependencies that are not installed: those that the user named, and those that could not be had."""
    given_requirements: list[str] = field(default_factory=list)
    """The user's requirements files and packages. If there are any, none is detected."""
    toolchain: str = ""
    """The version of the language's compiler or runtime, for runners that do not use `python`."""
    lock: str = ""
    """The lock file from which packages are installed, for runners that do not use `Environment.pins`."""
    before: str = ""
    """A shell command that builds what the tests import. It runs before each suite."""
    command: str = ""
    """What runs the tests: the user's shell command, or the program that a package's script names."""
    reports: list[str] = field(default_factory=list)
    """Patterns for the JUnit XML files that `command` writes."""
    memory: int = 0
    """The bytes of memory that a sandbox needs for these tests, if mining found the limit too low. Else 0."""
    check_commands: list[str] = field(default_factory=list)
    """The user's shell commands that must succeed with a change wherever they do with the human fix."""
    prepare: list[str] = field(default_factory=list)
    """Shell commands that add files to the code before the fix, such as unpacked test data. They have no network."""
    runner_data: dict[str, Any] = field(default_factory=dict)
    """What only the task's own runner understands, as plain JSON, such as the package indexes of a Python project."""
    image: str = ""
    """The team's own Docker image: its name, or the path of a Dockerfile or a devcontainer.json in the repository."""
    chosen: list[str] = field(default_factory=list)
    """The fields that detection would have filled, and that the user or a model chose instead."""
    setup_model: str = ""
    """The model that wrote a part of this recipe, if any. Its commands must then never get a network."""
    offline_env: dict[str, str] = field(default_factory=dict)
    """That model's variables for the tests. Unlike `test_env`, they reach no build."""

    @property
    def variables(self) -> dict[str, str]:
        """All variables for the tests."""
        return self.test_env | self.offline_env

    def to_json(self) -> dict[str, Any]:
        """Return the recipe as `tasks.json` stores it. An environment's hash is made from this too."""
        stored: dict[str, Any] = dict.fromkeys(_FIRST_KEYS) | vars(self) | vars(_FlatKeys())
        del stored["runner_data"]
        for key in ONLY_IF_SET:
            if not stored[key]:
                del stored[key]
        for key, value in self.runner_data.items():
            if key in _FlatKeys.__dataclass_fields__:
                stored[key] = value
            else:
                stored.setdefault("runner_data", {})[key] = value
        return stored

    @model_validator(mode="before")
    @classmethod
    def _from_json(cls, stored: Any) -> Any:
        if not isinstance(stored, dict) or not isinstance(data := stored.get("runner_data", {}), dict):
            return stored  # The check of the fields names the fault.
        flat = _flat_keys_adapter().validate_python(stored)
        return stored | {"runner_data": {key: value for key, value in vars(flat).items() if value} | data}


@dataclass(frozen=True)
class _FlatKeys:
    """The keys of `runner_data` that every stored recipe has beside its fields."""

    indexes: list[str] = field(default_factory=list)
    supplemental_indexes: list[str] = field(default_factory=list)
    package_indexes: dict[str, str] = field(default_factory=dict)


_FIRST_KEYS = ("python", "requirements", "sources", "indexes")
"""With the keys in this order, a file that is written again keeps its text."""
ONLY_IF_SET = ("image", "chosen", "setup_model", "offline_env")
"""Without these keys, the hash of a recipe that does not use them is the one that stored results have."""


@functools.cache
def _flat_keys_adapter() -> TypeAdapter[_FlatKeys]:
    return TypeAdapter(_FlatKeys)


@dataclass(frozen=True)
class Environment:
    """A task's recipe, with the exact package versions that it was resolved to."""

    recipe: Recipe
    """How the environment is built, and how the tests are run."""
    pins: list[str] = field(default_factory=list)
    """The resolved packages, each with its exact version."""
    platform: str = ""
    """Where the pins were resolved, such as linux-x86_64."""
    resolved_lock: str = field(default="", repr=False)
    """The lock file that mining made for a project with none, where `pins` alone do not say how to install them."""


def recipe_from(settings: Settings) -> Recipe:
    """Return the part of a recipe that the user set. Each setting's declaration names the field that it fills."""
    recipe = Recipe()
    for name, option in OPTIONS.items():
        value: Any = getattr(settings, name)
        if option.recipe and value is not None:
            value = list(value) if isinstance(value, tuple) else value
            recipe = replace(recipe, **{option.recipe: value})
    return recipe
