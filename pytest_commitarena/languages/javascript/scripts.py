"""Choose among a project's scripts the commands that build it and test it. A script is run, and never taken apart."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.languages.javascript import manifests
from pytest_commitarena.util.trees import Tree

_FRAMEWORKS = re.compile(
    r"(?<![\w.-])(?:(?P<vitest>vitest)|(?P<jest>jest|(?:react-scripts|craco) test)|(?P<mocha>(?:_|ts-)?mocha)"
    r"|(?P<node>--test)|(?P<other>ava|tape?|uvu|jasmine|karma|qunit))(?![\w-])"
)
_TEST_SCRIPT = re.compile(r"(?:test|unit)(?:[:-](?!.*(?:watch|dev|debug|update|ui$)).+)?")
_NO_BUILD = re.compile(r"husky|lefthook|git-?hooks|hooksPath|--watch\b")


def reached(tree: Tree, folder: str, name: str) -> dict[str, str]:
    """Return a script of a package, the scripts before and after it, and those that any of them mentions."""
    scripts = manifests.section(manifests.read(tree, folder), "scripts")
    found: dict[str, str] = {}
    waiting = [name]
    for one in waiting:
        if one in scripts and one not in found:
            found[one] = scripts[one]
            waiting += [f"pre{one}", f"post{one}"]
            for word in re.findall(r"[\w:.*-]+", scripts[one].replace("npm:", "")):
                waiting += [other for other in scripts if word == other or word == f"{other.partition(':')[0]}:*"]
    return found


def test_scripts(tree: Tree, folder: str) -> list[str]:
    """Return the names of a package's scripts that may run its tests, the likelier first."""
    names = filter(_TEST_SCRIPT.fullmatch, manifests.section(manifests.read(tree, folder), "scripts"))
    return sorted(names, key=lambda name: (name != "test", "unit" not in name, len(name)))


def framework_of(tree: Tree, folder: str) -> str | None:
    """Return the framework that a package's test scripts name, or else the one that it depends on."""
    named = [found for name in test_scripts(tree, folder) for found in _frameworks_in(tree, folder, name)]
    if not named:
        needed = manifests.section(manifests.read(tree, folder), *manifests.DEPENDENCIES)
        named = [name for name in ("vitest", "jest", "mocha") if name in needed]
    return next((name for name in named if name != "other"), None)


def build_command(source: ProjectTree, manager: str) -> str:
    """Return what the team runs between the download of its packages and its test script, or "" if nothing.

    That is its install scripts, which may generate code, and its build, of the project or else of each package.
    """
    tree, root = source.tree, source.root
    commands, done = [], list(reached(tree, root, "test").values())
    members = manifests.members(tree, root)
    for name in ("postinstall", "prepare", "build"):
        own = reached(tree, root, name)
        if own and not _NO_BUILD.search(own[name]):
            if own[name] not in done:
                commands.append(f"{manager} run {name}")
            done += own.values()
        elif any(name in reached(tree, folder, name) for folder in members):
            commands.append(_in_each_package(manager, name))
    return "; ".join(commands)


def test_commands(framework: str, source: ProjectTree, changed: Sequence[str], manager: str) -> Iterator[str]:
    """Yield each command that may run the `changed` tests. The last resort is the framework's own program."""
    tree, root = source.tree, source.root
    usual = reached(tree, root, "test")
    if "no test specified" in usual.get("test", ""):  # What `npm init` writes.
        usual = {}
    if usual:
        yield f"{manager} test"
    for name in test_scripts(tree, root):
        if name not in usual and framework in _frameworks_in(tree, root, name):
            yield f"{manager} run {shlex.quote(name)}"
    for folder in manifests.members(tree, root):
        if any(path.startswith(f"{folder}/") for path in changed):
            for name in test_scripts(tree, folder)[:2]:
                yield _in_each_package(manager, name)
    program = _FRAMEWORKS.match(usual["test"]) if len(usual) == 1 else None
    if not program or program.lastgroup != framework or "&&" in usual["test"]:
        yield framework


def against_watching(framework: str, source: ProjectTree, command: str) -> list[str]:
    """Return the option with which a person stops the script that `command` ends in from watching."""
    name = command.rpartition(" ")[2]
    script = reached(source.tree, source.root, name).get(name, "")
    found = re.search(r"--watch(?:All)?(?!\S)|(?<=vitest )(?:watch|dev)\b", script)
    if not found or framework == "node":
        return []
    return ["--run"] if framework == "vitest" else [f"{found[0]}=false"]


def _frameworks_in(tree: Tree, folder: str, name: str) -> list[str]:
    text = "\n".join(reached(tree, folder, name).values())
    return [found.lastgroup or "" for found in _FRAMEWORKS.finditer(text)]


def _in_each_package(manager: str, script: str) -> str:
    """Yarn cannot pass over the packages that lack a script, so npm runs those of its workspaces."""
    if manager == "pnpm":
        return f"pnpm --recursive --no-bail run {shlex.quote(script)}"
    return f"npm run {shlex.quote(script)} --workspaces --if-present"
