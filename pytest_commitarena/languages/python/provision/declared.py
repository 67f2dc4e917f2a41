"""Read every list of requirements that a project declares, and the versions that its lock file chose."""

from __future__ import annotations

import dataclasses
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from packaging.dependency_groups import resolve_dependency_groups
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from pytest_commitarena.environments.base import ProjectTree, read_text
from pytest_commitarena.environments.parsers import parse_json, parse_toml
from pytest_commitarena.languages.python.manifests import ini, pyproject, strings
from pytest_commitarena.tasks import splits
from pytest_commitarena.util.text import without_credentials
from pytest_commitarena.util.untrusted import table, tables_in

RUNTIME = "runtime"
LOCAL = "file:///local"
"""A project of this repository, if it has one of that name. It is never looked for on an index."""
_REQUIREMENTS_FILE = re.compile(
    r"(?:(?:tests?|ci|\.github)/)?(?:[^/]*(?:requirements|reqs)[^/]*|(?:requirements|reqs)[^/]*/[^/]+)"
    r"\.(?:txt|in|pip)",
    re.IGNORECASE,
)
_LOCK_FILES = ("uv.lock", "pylock.toml", "poetry.lock", "pdm.lock", "Pipfile.lock", "requirements-dev.lock")


@dataclass
class Group:
    """One named list of requirements, such as an extra or a requirements file, and where it was declared."""

    name: str
    source: str
    requirements: list[Requirement] = field(default_factory=list)
    extras: list[str] = field(default_factory=list)
    """The project's own extras that it asks for."""
    indexes: list[str] = field(default_factory=list)
    is_extra: bool = False
    """Whether it is one of the project's own extras."""


def parse(lines: Iterable[str]) -> list[Requirement]:
    """Return the requirements among `lines`, skipping the rest. A link to a folder becomes `LOCAL`."""
    found = []
    for line in lines:
        with suppress(InvalidRequirement):
            requirement = Requirement(without_credentials(line) if "+ssh:" not in line else line)
            if requirement.url and not re.match(r"(?:\w+\+)?(?:https?|ssh):", requirement.url):
                requirement.url = LOCAL
            found.append(requirement)
    return found


def name_in(requirement: str | Requirement) -> str:
    """Return the normalized name of the package in a requirement or a pin."""
    if isinstance(requirement, str):
        requirement = Requirement(requirement)
    return canonicalize_name(requirement.name)


def groups(source: ProjectTree) -> list[Group]:
    """Return every group of requirements that the project declares, in any tool's format."""
    config = parse_toml(source.text("pyproject.toml"))
    found = [
        *_standard_groups(config),
        *_tool_groups(config),
        *_pipfile_groups(source),
        *_tox_groups(source, config),
    ]
    if source.root:  # A workspace often keeps its members' test dependencies at its top.
        top = pyproject(source.tree, "")
        shared = [*_dependency_groups(top, "the top pyproject.toml"), _uv_dev(top)]
        found += [group for group in shared if group.name not in {own.name for own in found}]
    paths = set(source.paths())
    for path in sorted(filter(_REQUIREMENTS_FILE.fullmatch, paths)):
        if not (path.endswith(".in") and f"{path[:-3]}.txt" in paths):
            name = re.sub(r"requirements|reqs", "", path.lower().rpartition(".")[0]).strip("/._-")
            is_runtime = name in ("", "base", "common", "main", "default")
            found.append(_read_lines(source, Group(RUNTIME if is_runtime else name, path), [f"-r {path}"]))
    return found + list(_mentioned_groups(source))


def given_group(source: ProjectTree, entry: str) -> Group:
    """Return the requirements in one entry of the setting `requirements`: a file, a package, or `.[extra]`.

    The group is empty if the entry is none of these.
    """
    path = given_file(source, entry)
    return _read_lines(source, Group("given", path or "`requirements`"), [f"-r {path}" if path else entry])


def given_file(source: ProjectTree, entry: str) -> str | None:
    """Return the path from the project's root of the file that `entry` names, or None if it is not a file's name.

    The file is looked for in the project's folder, then from the repository's top. It need not exist.
    """
    name = re.sub(r"^(?:-r|--requirement)[\s=]*", "", entry.strip())
    if source.path(name) in source.tree:
        return name
    if posixpath.normpath(name) in source.tree:
        return posixpath.relpath(name, source.root)
    return name if re.fullmatch(r"[^@]*(?:\.(?:txt|in|pip)|/[^/\[]+)", name, re.IGNORECASE) else None


def is_private_index(url: str) -> bool:
    """Return whether `url` is an index other than PyPI. PyPI is left to the host, which may name a mirror."""
    return url.startswith(("http://", "https://")) and not re.search(r"//pypi\.(?:python\.)?org\b|\$", url)


def _standard_groups(config: dict[str, Any]) -> Iterator[Group]:
    project = table(config, "project")
    yield Group(RUNTIME, "pyproject.toml", parse(strings(project.get("dependencies"))))
    for name, lines in table(project, "optional-dependencies").items():
        yield Group(name, f"pyproject.toml (extra {name})", parse(strings(lines)), is_extra=True)
    yield from _dependency_groups(config, "pyproject.toml")


def _dependency_groups(config: dict[str, Any], file: str) -> Iterator[Group]:
    for name in (listed := table(config, "dependency-groups")):
        with suppress(ExceptionGroup, ValueError, LookupError, TypeError):
            yield Group(name, f"{file} (group {name})", parse(resolve_dependency_groups(listed, name)))


def _uv_dev(config: dict[str, Any]) -> Group:
    lines = strings(table(config, "tool", "uv").get("dev-dependencies"))
    return Group("dev", "pyproject.toml (uv dev)", parse(lines))


def _tool_groups(config: dict[str, Any]) -> Iterator[Group]:
    """Yield the groups in the tables of uv, PDM, Rye, Hatch, Flit and Poetry."""
    yield _uv_dev(config)
    tools = table(config, "tool")
    for name, lines in table(tools, "pdm", "dev-dependencies").items():
        yield Group(name, f"pyproject.toml (PDM {name})", parse(strings(lines)))
    yield Group("dev", "pyproject.toml (Rye dev)", parse(strings(table(tools, "rye").get("dev-dependencies"))))
    for name, env in table(tools, "hatch", "envs").items():
        lines = strings(table(env).get("dependencies")) + strings(table(env).get("extra-dependencies"))
        alias = {"default": "dev", "hatch-test": "test"}.get(name, name)
        yield Group(alias, f"pyproject.toml (Hatch {name})", parse(lines), strings(table(env).get("features")))
    for name, lines in table(tools, "flit", "metadata", "requires-extra").items():
        yield Group(name, f"pyproject.toml (extra {name})", parse(strings(lines)), is_extra=True)

    poetry = table(tools, "poetry")
    listed = [(name, table(group, "dependencies")) for name, group in table(poetry, "group").items()]
    main = table(poetry, "dependencies")
    optional = {name: value for name, value in main.items() if table(value).get("optional")}
    required = {name: value for name, value in main.items() if name not in optional and name != "python"}
    listed += [(RUNTIME, required), ("optional", optional), ("dev", table(poetry, "dev-dependencies"))]
    for name, entries in listed:
        yield Group(name, f"pyproject.toml (Poetry {name})", parse(_from_poetry(entries)))


def _from_poetry(entries: dict[str, Any]) -> Iterator[str]:
    for name, value in entries.items():
        from poetry.core.factory import Factory  # Workers import this module, and never get here.

        for constraint in value if isinstance(value, list) else [value]:
            if "path" in table(constraint):
                yield f"{name} @ {LOCAL}"
                continue
            with suppress(ValueError, KeyError, TypeError):
                yield Factory.create_dependency(name, constraint).to_pep_508(with_extras=False)


def _pipfile_groups(source: ProjectTree) -> Iterator[Group]:
    for name, key in ((RUNTIME, "packages"), ("dev", "dev-packages")):
        lines = []
        for package, value in table(parse_toml(source.text("Pipfile")), key).items():
            details = table(value) or {"version": value}
            if "path" not in details:
                extras = ",".join(strings(details.get("extras")))
                lines.append(f"{package}[{extras}]{str(details.get('version', '')).lstrip('*')}")
        yield Group(name, f"Pipfile ({key})", parse(lines))


def _tox_groups(source: ProjectTree, config: dict[str, Any]) -> Iterator[Group]:
    """Yield the groups that tox's default test environment installs."""
    legacy = ini(str(table(config, "tool", "tox").get("legacy_tox_ini", "")))
    sections = {
        "tox.ini": table(ini(source.text("tox.ini")), "testenv"),
        "tox.toml": table(parse_toml(source.text("tox.toml")), "env_run_base"),
        "pyproject.toml (tox)": table(config, "tool", "tox", "env_run_base") or table(legacy, "testenv"),
    }
    declared = {group.name: group for group in _dependency_groups(config, "")}
    for file, section in sections.items():
        lines = [re.sub(r"\{(?:toxinidir|tox_root)\}/?", "", line) for line in strings(section.get("deps"))]
        # A line such as `django42: Django<5` belongs to some of tox's environments only.
        conditional = [found[1] for line in lines if (found := re.match(r"[\w{},!.-]+:\s+(.*)", line))]
        yield Group("mentioned", file, parse(requirement.name for requirement in parse(conditional)))
        group = _read_lines(source, Group("test", file), lines)
        group.extras += _words(section.get("extras"))
        for name in _words(section.get("dependency_groups")):
            group.requirements += declared[name].requirements if name in declared else []
        yield group


def _words(value: Any) -> list[str]:
    """Return the names in a TOML list or INI value, skipping lines with a tox condition."""
    return [word for line in strings(value) if ":" not in line for word in re.findall(r"[\w.-]+", line)]


def _read_lines(source: ProjectTree, group: Group, lines: list[str]) -> Group:
    """Add the lines of a requirements file to `group`, and those of the files that it includes."""
    pending, seen = [("", line) for line in lines], set()
    for folder, raw in pending:
        line = re.sub(r"(?:^|\s)#.*|\s--hash[= ]\S+", "", raw).strip()
        if found := re.fullmatch(r"(?:-r|--requirement)[\s=]*(.+)", line):
            path = posixpath.normpath(posixpath.join(folder, found[1]))
            if path not in seen:
                seen.add(path)
                included = source.text(path).replace("\\\n", " ").splitlines()
                pending += [(posixpath.dirname(path), part) for part in included]
        elif found := re.fullmatch(r"(?:-i|--(?:extra-)?index-url)[\s=]*(\S+)", line):
            group.indexes += filter(is_private_index, [without_credentials(found[1])])
        elif found := re.fullmatch(r"(?:-e\s*|--editable[\s=]*)?(?:file:)?\.+/?(?:\[(.*)\])?", line):
            group.extras += _words(found[1])
        elif found := re.fullmatch(r"(?:-e\s*)?(\w+\+\S+)#egg=([\w.-]+)\S*", line):
            group.requirements += parse([f"{found[2]} @ {found[1]}"])
        else:
            group.requirements += parse([line])
    return group


def _mentioned_groups(source: ProjectTree) -> Iterator[Group]:
    """Yield the packages that CI files install by name, and the groups in `tests_require`.

    A package that CI names is used only if a test imports it.
    """
    for path in source.tree:
        if not (splits.is_ci_file(path) or path == "noxfile.py"):
            continue
        text = read_text(source.tree, path)
        commands = re.findall(r"pip3? install (.*)|session\.install\(([^)]*)", text)
        words = [word for found in commands for word in re.split(r"[\s,\"']+", "".join(found))]
        yield Group("mentioned", path, parse(requirement.name for requirement in parse(words)))
    listed = re.search(r"tests_require\s*=\s*\[(.*?)\]\s*[,)\n]", source.text("setup.py"), re.DOTALL)
    if listed:
        yield Group("test", "setup.py (tests_require)", parse(re.findall(r"[\"']([^\"']+)[\"']", listed[1])))
    options = table(ini(source.text("setup.cfg")), "options")
    yield Group("test", "setup.cfg (tests_require)", parse(strings(options.get("tests_require"))))


def locked_versions(source: ProjectTree) -> tuple[str | None, list[str]]:
    """Return the lock file's path, and its versions as constraints. A workspace's member uses the top's file.

    A lock file covers every group, so it says which versions to take but not which packages.
    """
    for place in (source, dataclasses.replace(source, root="")):
        for name in _LOCK_FILES:
            versions = defaultdict(set)
            for package, version in _lock_entries(name, place.text(name)):
                with suppress(InvalidVersion):
                    parsed = Version(version)
                    versions[canonicalize_name(package)].add(parsed)
            if versions:
                return place.path(name), [_constraint(*pair) for pair in sorted(versions.items())]
    return None, []


def _constraint(package: str, versions: set[Version]) -> str:
    """Return a constraint that allows a package's locked versions. There may be one for each Python."""
    low, high = min(versions), max(versions)
    return f"{package}=={low}" if low == high else f"{package}>={low.public},<={high.public}"


def _lock_entries(name: str, text: str) -> Iterator[tuple[str, str]]:
    if name == "Pipfile.lock":
        for group in ("default", "develop"):
            for package, entry in table(parse_json(text), group).items():
                yield package, str(table(entry).get("version", "")).lstrip("=")
    elif name.startswith("requirements"):
        yield from re.findall(r"^([\w.-]+)==(\S+)", text, re.MULTILINE)
    else:
        for entry in tables_in(parse_toml(text).get("package") or parse_toml(text).get("packages")):
            yield str(entry.get("name")), str(entry.get("version"))
