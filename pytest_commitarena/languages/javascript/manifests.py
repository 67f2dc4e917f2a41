"""Read `package.json` files out of a tree: which framework runs the tests, how, and what must be built first."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pytest_commitarena.environments.base import ProjectTree, read_text
from pytest_commitarena.environments.parsers import parse_json
from pytest_commitarena.tasks import splits
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import Tree
from pytest_commitarena.util.untrusted import table

NAME = "package.json"
CODE = re.compile(r"\.[cm]?[jt]sx?(?:\.snap)?$")
LOCKS = ("pnpm-lock.yaml", "npm-shrinkwrap.json", "package-lock.json", "yarn.lock")
DEPENDENCIES = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
INSTALL_KEYS = (
    *DEPENDENCIES,
    *("name", "workspaces", "overrides", "resolutions", "pnpm", "packageManager", "peerDependenciesMeta"),
    "dependenciesMeta",
)
INSTALL_FILES = re.compile(
    r"(?:^|/)(?:\.npmrc|\.yarnrc(?:\.yml)?|pnpm-workspace\.yaml|\.pnpmfile\.cjs|patches/[^/]+\.patch|[^/]+\.tgz"
    rf"|\.yarn/(?:releases|plugins|patches)/.*|{'|'.join(map(re.escape, LOCKS))})$"
)
RELINK = "relink-commands"
"""Our command that links the commands of a workspace's own packages again."""
_PROGRAMS = {
    "vitest": re.compile(r"(?:.*/)?vitest(?:\.mjs)?"),
    "jest": re.compile(r"(?:.*/)?(?:jest(?:\.js)?|react-scripts|craco)"),
}
_OTHER_FRAMEWORKS = re.compile(r"\b(?:_?mocha|ava|tape?|uvu|jasmine|karma|qunit)\b")
_BUILDS = re.compile(r"\b(?:build|compile|tsup|unbuild|rollup|babel|esbuild|swc|tsc(?!.*--noEmit))\b")
_MANAGERS = ("npm", "pnpm", "yarn", "bun", "run-s", "run-p", "npm-run-all")
_WITH_VALUE = re.compile(
    r"-[crtw]|--(?:config|project|projects|selectProjects|dir|root|rootDir|env|environment|mode|pool|exclude"
    r"|import|require|(?:experimental-)?loader|conditions|env-file|testNamePattern|testPathPatterns?|testMatch"
    r"|testPathIgnorePatterns|testTimeout|maxWorkers|reporters?|outputFile|coverage[A-Z.]\S+|test-(?!only|force)\S+)"
)
# Options that would watch, stop early, retry, shuffle, spread, gate or report the run. The selection stays.
_DROPPED = re.compile(
    r"-[uwib]|--(?:watch\w*|(?:no-)?coverage\S*|collectCoverage\S*|bail|retry|reporters?|json|outputFile\S*|ui|run"
    r"|update\S*|randomize|sequence\S*|onlyChanged|changed\S*|m(?:ax|in)Workers|runInBand|typecheck\S*|colors?"
    r"|test|test-(?:reporter\S*|concurrency|coverage\S*)|experimental-test-coverage)"
)
_BUILD = '(cd {folder} && PATH="$PWD/node_modules/.bin:$PATH" && {script})'
_OTHER_BUILDS = re.compile(r"(?:\(cd .*?\)(?: && |$))*")
_SETTINGS = re.compile(r"(?:vite|vitest|jest)\.(?:config|workspace)\.\w+|package\.json")
_ALIASES = re.compile(r"\balias\b|moduleNameMapper|tsconfigPaths|\bconditions\b")
_IMPLIED_ENDINGS = ("", ".js", ".ts", "/index.js", "/index.ts")


@dataclass(frozen=True)
class Invocation:
    """How a package runs its tests: the framework, its program, options and variables, and any build before."""

    framework: str
    program: str
    options: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    before: str = ""


def read(tree: Tree, folder: str) -> dict[str, Any]:
    return parse_json(read_text(tree, posixpath.join(folder, NAME)))


def section(manifest: dict[str, Any], *keys: str) -> dict[str, str]:
    """Return the entries with text values from the manifest's tables `keys`, merged."""
    return {name: value for key in keys for name, value in table(manifest, key).items() if isinstance(value, str)}


def workspaces(manifest: dict[str, Any]) -> list[str]:
    """Return the patterns for the folders of the manifest's workspaces, in npm's form or in Yarn's."""
    found = manifest.get("workspaces")
    patterns = found.get("packages") if isinstance(found, dict) else found
    return [pattern for pattern in patterns if isinstance(pattern, str)] if isinstance(patterns, list) else []


def install_folder(tree: Tree, root: str) -> str:
    """Return where packages are installed: the nearest folder with a lock file or workspaces, else `root`."""
    for folder in (root, *trees.parents(root), ""):
        names = (*LOCKS, "pnpm-workspace.yaml")
        if any(posixpath.join(folder, name) in tree for name in names) or "workspaces" in read(tree, folder):
            return folder
    return root


def package_manager(recipe: Recipe) -> str:
    """Return "npm", "pnpm" or "yarn": what installs the recipe's packages. It is on the path of each workspace."""
    return {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn"}.get(recipe.lock, "npm")


def invocation(tree: Tree, folder: str) -> Invocation | None:
    """Return how the package runs its tests, from its test script or else the framework that it depends on."""
    manifest = read(tree, folder)
    scripts = section(manifest, "scripts")
    for name in sorted((name for name in scripts if re.fullmatch(r"test(?:[:-]unit)?|unit", name)), key=len):
        builds: list[str] = []
        for script, words in _commands(scripts, name):
            if found := _parse_invocation(words, " && ".join(builds)):
                return found
            if _OTHER_FRAMEWORKS.search(" ".join(words)):
                return None
            if _BUILDS.search(" ".join([script, *words])):
                builds.append(" ".join(map(_quoted, words)))
    needed = section(manifest, *DEPENDENCIES)
    return next((Invocation(name, name) for name in _PROGRAMS if name in needed), None)


def invocation_of(framework: str, tree: Tree, folder: str) -> Invocation:
    """Return how the package runs `framework`: as its test script does, or else with no options."""
    found = invocation(tree, folder)
    return found if found and found.framework == framework else Invocation(framework, framework)


def script(tree: Tree, folder: str, name: str) -> str:
    """Return a script of the package as one shell command, with the scripts that it runs written out, or ""."""
    scripts = section(read(tree, folder), "scripts")
    commands = _commands(scripts, name) if name in scripts else ()
    return " && ".join(" ".join(map(_quoted, words)) for _, words in commands)


def split_arguments(options: Sequence[str]) -> tuple[list[str], list[str]]:
    """Split arguments into options, each as one word with its value, and paths or patterns."""
    named: list[str] = []
    plain: list[str] = []
    words = iter(options)
    for word in words:
        if _WITH_VALUE.fullmatch(word):
            named += [f"{word}={next(words, '')}"] if word.startswith("--") else [word, next(words, "")]
        else:
            (named if word.startswith("-") else plain).append(word)
    return named, plain


def _commands(scripts: dict[str, str], name: str, depth: int = 0) -> Iterator[tuple[str, list[str]]]:
    """Yield each simple command of a script with its script's name, expanding the scripts that it runs."""
    lexer = shlex.shlex(f"{scripts.get(f'pre{name}', '')} ; {scripts[name]} ;", posix=True, punctuation_chars="&|;")
    lexer.whitespace_split, lexer.commenters = True, ""
    words: list[str] = []
    with suppress(ValueError):
        for word in lexer:
            if word.strip("&|;"):
                words.append(word)
                continue
            inner = [other for other in words[1:] if other in scripts] if words and words[0] in _MANAGERS else []
            if not inner and words:
                yield name, words
            for other in inner if depth < 5 else []:
                yield from _commands(scripts, other, depth + 1)
            words = []


def _parse_invocation(words: list[str], before: str) -> Invocation | None:
    for index, word in enumerate(words):
        is_node = posixpath.basename(word) in ("node", "tsx") and "--test" in words[index:]
        name = "node" if is_node else next((name for name in _PROGRAMS if _PROGRAMS[name].fullmatch(word)), None)
        if name is None:
            continue
        leading, program = words[:index], posixpath.splitext(posixpath.basename(word))[0]
        variables = dict(one.split("=", 1) for one in leading if re.match(r"[A-Z_]+=[^$]*$", one))
        if "node" in leading and (flags := leading[leading.index("node") + 1 :]):
            variables["NODE_OPTIONS"] = " ".join([variables.get("NODE_OPTIONS", ""), *flags]).strip()
        rest = words[index + 1 :]
        if program in ("react-scripts", "craco") and rest[:1] != ["test"]:
            return None
        if not is_node and program != "jest" and rest[:1] in (["run"], ["watch"], ["dev"], ["test"]):
            rest = rest[1:]
        if program in ("react-scripts", "craco"):
            program += " test"
        return Invocation(name, program, _kept_options(rest), variables, before)
    return None


def _kept_options(options: Sequence[str]) -> list[str]:
    kept: list[str] = []
    words = iter(options)
    for word in words:
        whole = [word, next(words, "")] if _WITH_VALUE.fullmatch(word) else [word]
        kept += [] if _DROPPED.fullmatch(word.partition("=")[0]) or word.isdigit() or "$" in word else whole
    return kept


def _quoted(word: str) -> str:
    """Quote a word for the shell, but leave its patterns and variables to be expanded."""
    return shlex.quote(word) if re.search(r"[\s'\"()]", word) else word


def builds_to_try(source: ProjectTree, top: str) -> list[str]:
    """Return the commands to try before the tests, the likelier first. An empty one builds nothing.

    `top` is the workspace's folder. Test settings with aliases may lead to the packages' source, which needs no build.
    """
    command = " && ".join(_builds(source, top))
    if not command:
        return [""]
    settings = (
        path
        for path in source.tree
        if posixpath.dirname(path) in (source.root, top) and _SETTINGS.fullmatch(posixpath.basename(path))
    )
    has_aliases = any(_ALIASES.search(read_text(source.tree, path)) for path in settings)
    return ["", command] if has_aliases else [command, ""]


def split_before(before: str) -> tuple[str, str]:
    """Split a recipe's `before` into the builds of other packages, and the package's own."""
    own = _OTHER_BUILDS.sub("", before, count=1)
    return before.removesuffix(own).removesuffix(" && "), own


def join_commands(*commands: str) -> str:
    return " && ".join(filter(None, commands))


def _builds(source: ProjectTree, top: str) -> Iterator[str]:
    """Yield a command for each package that the project needs and whose entry point is missing, dependencies first."""
    tree = source.tree
    folders = {
        name: folder
        for folder, _, file in sorted((path.rpartition("/") for path in tree), reverse=True)
        if file == NAME and f"{folder}/".startswith(f"{top}/".lstrip("/")) and _is_own(folder)
        if isinstance(name := read(tree, folder).get("name"), str)
    }
    seen = {source.root}

    def visit(folder: str) -> Iterator[str]:
        for name in section(read(tree, folder), *DEPENDENCIES):
            if (other := folders.get(name)) is None or other in seen:
                continue
            seen.add(other)
            yield from visit(other)
            if (build := script(tree, other, "build")) and _lacks_entry_point(tree, other):
                yield _BUILD.format(folder=shlex.quote(posixpath.relpath(f"/{other}", f"/{source.root}")), script=build)

    if top != source.root or workspaces(read(tree, top)) or source.text("pnpm-workspace.yaml"):
        yield from visit(source.root)


def _is_own(folder: str) -> bool:
    """Return whether the package in `folder` is neither installed nor a sample of the tests."""
    return "node_modules" not in folder.split("/") and not splits.outermost_test_folder(f"{folder}/")


def _lacks_entry_point(tree: Tree, folder: str) -> bool:
    """Return whether the package names code to import that is not in the repository."""
    manifest = read(tree, folder)
    named = _targets(manifest.get("exports") or manifest.get("main"))
    paths = [
        posixpath.normpath(posixpath.join(folder, path)) for path in named if not re.search(r"\*|\.d\.[cm]?ts$", path)
    ]
    return any(all(path + ending not in tree for ending in _IMPLIED_ENDINGS) for path in paths)


def _targets(exports: Any) -> Iterator[str]:
    """Yield every path in a manifest's `exports`, under any condition."""
    if isinstance(exports, str):
        yield exports
    elif isinstance(exports, dict | list):
        for inner in exports.values() if isinstance(exports, dict) else exports:
            yield from _targets(inner)
