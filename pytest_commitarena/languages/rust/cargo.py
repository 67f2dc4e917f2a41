"""How Cargo is called. The arguments and variables are the same in every build and run, so that nothing is rebuilt."""

from __future__ import annotations

from importlib import resources

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.languages.rust import manifests
from pytest_commitarena.sandbox.base import ROOT
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util.trees import Tree

WRAPPER = "rustc-wrapper"

# The keys of a recipe's `runner_data`.
DEFAULT_MEMBERS = "default_members"
"""Whether only the workspace's `default-members` are tested."""
KEEPS_LINTS = "keeps_lints"
"""Whether a lint that the project denies fails the build. A later compiler's new lints may not allow that."""
LOCK_PROBLEM = "lock_problem"
"""Why the project's lock file is not used as it is."""


def source_files(tree: Tree) -> list[str]:
    return [path for path in tree if path.endswith(".rs") and "/vendor/" not in f"/{path}"]


def own_file(name: str) -> bytes:
    return resources.files(__package__).joinpath(name).read_bytes()


def variables(source: ProjectTree, recipe: Recipe, root: str = ROOT) -> dict[str, str]:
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
    if not recipe.runner_data.get(KEEPS_LINTS):
        found["COMMITARENA_CAP_LINTS"] = "1"
    if manifests.channel(source).startswith("nightly"):
        found["RUSTC_BOOTSTRAP"] = "1"
    return found


def names_packages(recipe: Recipe) -> bool:
    """Return whether the user has chosen the packages to test."""
    return any(word.startswith(("-p", "--package", "--workspace")) for word in _split(recipe.test_args)[0])


def selection(recipe: Recipe) -> list[str]:
    """Return the arguments that choose packages and features: those that mining chose, and the user's before `--`."""
    words = [*recipe.options, *_split(recipe.test_args)[0]]
    return words if names_packages(recipe) or recipe.runner_data.get(DEFAULT_MEMBERS) else ["--workspace", *words]


def test_arguments(recipe: Recipe) -> list[str]:
    """Return the user's arguments after `--`, which are for the test programs."""
    return _split(recipe.test_args)[1]


def build_command(recipe: Recipe, *flags: str) -> list[str]:
    """Return a command that builds whichever of the targets in `flags` compile, in the way of `cargo test`."""
    chosen = selection(recipe)
    profile = [] if any(word.startswith(("--release", "--profile")) for word in chosen) else ["--profile=test"]
    return ["cargo", "build", "--keep-going", *profile, *chosen, *(flag for flag in flags if flag not in chosen)]


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    end = words.index("--") if "--" in words else len(words)
    return words[:end], words[end + 1 :]
