"""What Maven or Gradle did in one build, and how it would run the tests. All paths are absolute, in the sandbox.

Our extension for Maven and our init script for Gradle write it as lines of JSON. Each line has one key, which is a
field of `BuildPlan`, and one item for that list.
"""

from __future__ import annotations

import functools
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from pytest_commitarena.tasks.conventions import any_of
from pytest_commitarena.util import records

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


@dataclass(frozen=True)
class Module:
    """One module of the project."""

    folder: str
    build: str
    """The folder of what is built from it."""
    group: str
    name: str
    version: str


@dataclass(frozen=True)
class Compilation:
    """One call of javac."""

    module: str
    is_test: bool
    options: list[str]
    sources: list[str]
    roots: list[str]
    """The folders in which a new file would be one of its sources, if the patterns select it."""
    includes: list[str]
    excludes: list[str]
    made: list[str]
    """The files and folders that it wrote."""
    error: str
    """Empty if it succeeded."""

    @functools.cached_property
    def output(self) -> str:
        """The folder of its classes."""
        return self.value_of("-d")

    @functools.cached_property
    def inputs(self) -> set[str]:
        """All paths that its options name, such as those on the class path."""
        return {path for option in self.options for path in re.split("[:=]", option) if path.startswith("/")}

    def with_release(self) -> list[str] | None:
        """Return the options with `--release` in place of `-source` and `-target`, or None if it has no `-target`."""
        if not (level := self.value_of("-target").removeprefix("1.")):
            return None
        pairs = zip(["", *self.options], self.options, strict=False)
        kept = [word for before, word in pairs if {before, word}.isdisjoint(["-source", "-target"])]
        return [*(word for word in kept if not word.startswith("-J")), "--release", level]

    def value_of(self, option: str) -> str:
        """Return the word after `option`, or none."""
        return self.options[self.options.index(option) + 1] if option in self.options[:-1] else ""


@dataclass(frozen=True)
class Resources:
    """A folder whose files are copied to the class path."""

    folder: str
    output: str
    includes: list[str]
    excludes: list[str]
    is_filtered: bool
    """Whether the files are changed on the way."""


@dataclass(frozen=True)
class OtherStep:
    """A step of the build that only the build tool can repeat."""

    name: str
    is_opaque: bool
    """Whether it may read or write code, so that any change needs it. Otherwise it may read only other files."""


@dataclass(frozen=True)
class Suite:
    """How the tests of one module are run."""

    module: str
    roots: list[str]
    """The folders of the tests' sources."""
    classes: list[str]
    """The folders of the tests' classes."""
    class_path: list[str]
    folder: str
    """The working directory."""
    includes: list[str]
    excludes: list[str]
    groups: list[str]
    """The tags, categories or groups to run. If there are none, all are run."""
    excluded_groups: list[str]
    suite_files: list[str]
    """TestNG's XML files."""
    is_isolated: bool
    """Whether each class gets a JVM of its own."""
    variables: dict[str, str]
    arguments: list[str] = field(default_factory=list)
    """The JVM's arguments."""
    argument_line: str = ""
    """More of them, quoted as for a shell."""
    properties: dict[str, str] = field(default_factory=dict)
    parameters: dict[str, str] = field(default_factory=dict)
    """The JUnit Platform's configuration parameters."""


@dataclass(frozen=True)
class Failure:
    """An error in a module's build, other than the compiler's."""

    module: str
    error: str


@dataclass(frozen=True)
class BuildPlan:
    """The records of one build."""

    modules: list[Module] = field(default_factory=list)
    compilations: list[Compilation] = field(default_factory=list)
    resources: list[Resources] = field(default_factory=list)
    other_steps: list[OtherStep] = field(default_factory=list)
    suites: list[Suite] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    downloads: list[str] = field(default_factory=list)
    """The files that Maven took from its local repository."""

    def module_of(self, path: str) -> Module | None:
        """Return the innermost module that holds `path`."""
        holders = (module for module in self.modules if is_below(path, module.folder))
        return max(holders, key=lambda module: len(module.folder), default=None)


def parse(text: str) -> BuildPlan:
    """Return the plan that the lines of `text` describe. Raises `ValueError` if they are damaged."""
    lists = defaultdict(list)
    for line in text.splitlines():
        for name, item in records.load(dict[str, object], json.loads(line)).items():
            lists[name].append(item)
    return records.load(BuildPlan, lists)


def is_below(path: str, folder: str) -> bool:
    """Return whether `path` is `folder` or lies in it."""
    return f"{path}/".startswith(f"{folder}/")


def stated_failure(output: str) -> str:
    """Return, on one line, why Maven or Gradle says that its build failed, or "" if its `output` does not say."""
    said = re.search(r"(?s)What went wrong:\s*(.*?)(?:\n\n|$)|\[(?:ERROR|FATAL)\] +(\w[^\n]*)", output)
    return " ".join("".join(said.groups("")).split()) if said else ""


def selects(path: str, includes: Sequence[str], excludes: Sequence[str]) -> bool:
    """Return whether Ant's patterns select `path`. With no `includes`, all that is not excluded is selected."""
    is_included = not includes or re.fullmatch(any_of(map(_ant_regex, includes)), path)
    return bool(is_included) and not re.fullmatch(any_of(map(_ant_regex, excludes)), path)


def class_regexes(includes: Sequence[str], excludes: Sequence[str]) -> tuple[str, str]:
    """Return the expressions for the class files that Surefire's or Gradle's patterns include, and that they exclude.

    Both Python and Java read them.
    A pattern that names a method includes its whole class, and excludes nothing.
    """
    wanted = [pattern.partition("#")[0] for pattern in includes if not pattern.startswith("!")]
    unwanted = [*excludes, *(pattern[1:] for pattern in includes if pattern.startswith("!"))]
    included = any_of(map(_class_regex, wanted)) if wanted else ".*"
    return included, any_of(_class_regex(pattern) for pattern in unwanted if "#" not in pattern)


def _class_regex(pattern: str) -> str:
    """Return the expression for a pattern such as `**/*Test.java`, `a.b.FooTest` or `%regex[.*Test.*]`."""
    if pattern.startswith("%regex["):
        return pattern.removeprefix("%regex[").removesuffix("]")
    stem = re.sub(r"\.(?:java|class|groovy|kt|\*)$", "", pattern) or "*"
    return _ant_regex("**/" + (stem if "/" in stem else stem.replace(".", "/"))) + r"\.class"


def _ant_regex(pattern: str) -> str:
    """Return the expression for one of Ant's patterns. One that ends in a slash stands for all below that folder."""
    pattern = pattern.replace("\\", "/").removeprefix("./").lstrip("/")
    parts = re.split(r"(\*\*/|\*\*|\*|\?)", f"{pattern}**" if pattern.endswith("/") else pattern)
    return "".join(_WILDCARDS.get(part) or re.escape(part) for part in parts)
