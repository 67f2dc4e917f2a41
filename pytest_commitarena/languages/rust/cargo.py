"""The arguments and variables with which Cargo is called. They are the same everywhere, so that nothing is rebuilt."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.languages.rust import manifests
from pytest_commitarena.sandbox.base import ROOT
from pytest_commitarena.tasks.recipe import Recipe

WRAPPER = "rustc-wrapper"


def variables(source: ProjectTree, root: str = ROOT) -> dict[str, str]:
    """Return the variables for building offline, in a sandbox whose writable folder is `root`."""
    found = {
        "CARGO_HOME": f"{root}/cargo",
        "CARGO_TARGET_DIR": f"{root}/target",
        "CARGO_NET_OFFLINE": "true",
        "RUSTC_WRAPPER": WRAPPER,
        # Debugging information would be most of a build's size, and the build folder lives in memory.
        "CARGO_PROFILE_DEV_DEBUG": "0",
        "CARGO_PROFILE_TEST_DEBUG": "0",
    }
    if manifests.channel(source).startswith("nightly"):
        found["RUSTC_BOOTSTRAP"] = "1"
    return found


def selection(recipe: Recipe) -> list[str]:
    """Return the arguments that choose packages and features: those that mining chose, and the user's before `--`."""
    words = [*recipe.options, *_split(recipe.test_args)[0]]
    return words if any(word.startswith(("-p", "--package")) for word in words) else ["--workspace", *words]


def test_arguments(recipe: Recipe) -> list[str]:
    """Return the user's arguments after `--`, which are for the test programs."""
    return _split(recipe.test_args)[1]


def build_all_tests(recipe: Recipe, more: Sequence[str] = ()) -> list[str]:
    """Return a command that builds every test program that compiles, as `cargo test` cannot."""
    chosen = selection(recipe)
    profile = [] if any(word.startswith(("--release", "--profile")) for word in chosen) else ["--profile=test"]
    return ["cargo", "build", "--tests", "--keep-going", *profile, *chosen, *more]


def plain_flags(recipe: Recipe, has_library: bool) -> list[str]:
    """Return the flags that also build the code as it is shipped, where a dependency of the tests is not there."""
    return ["--bins", *(["--lib"] if has_library and "--workspace" in selection(recipe) else [])]


def example_flags(source: ProjectTree) -> list[str]:
    """Return the flag that builds the examples, if an integration test may run them."""
    tests = (path for path in source.tree if path.endswith(".rs") and "tests" in posixpath.dirname(path).split("/"))
    return ["--examples"] if any(b"examples" in source.tree[path].data for path in tests) else []


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    """Return the words before and after `--`."""
    end = words.index("--") if "--" in words else len(words)
    return words[:end], words[end + 1 :]
