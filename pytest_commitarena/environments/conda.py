"""Take programs from conda-forge, or from the copy of it at `COMMITARENA_CONDA_MIRROR`. That needs no conda or root.

The host solves and downloads, and checks each package against its hash. None of a package's scripts is run.
"""

from __future__ import annotations

import asyncio
import itertools
import os
import re
import tempfile
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from packaging.version import Version

from pytest_commitarena.errors import BuildError
from pytest_commitarena.sandbox.base import Sandbox
from pytest_commitarena.tasks.repos import disk
from pytest_commitarena.util import cache
from pytest_commitarena.util.text import printable, redact
from pytest_commitarena.util.threads import DaemonPool

if TYPE_CHECKING:
    from rattler import Gateway, RepoDataRecord

T = TypeVar("T")

_SUBDIRS = {
    "Linux x86_64": "linux-64",
    "Linux aarch64": "linux-aarch64",
    "Darwin x86_64": "osx-64",
    "Darwin arm64": "osx-arm64",
}
_PROVIDED_APART = re.compile(r"openjdk|(?:gcc_impl|sysroot)_.*")
"""Dependencies that are not installed: a project gets the JDK that it asks for, and the system's C compiler."""
_MANUALS = ("share/doc/", "share/man/", "share/info/")
_FILES_AT_ONCE = 500
_INDEX_TIMEOUT_S, _DOWNLOAD_TIMEOUT_S = 180, 1800


def subdir_of(sandbox: Sandbox) -> str:
    """Return conda's name for the sandbox's system, such as `linux-64`."""
    return _subdir(printable(sandbox.run("uname -sm", timeout=60).output).strip())


def _subdir(system: str) -> str:
    if system not in _SUBDIRS:
        raise BuildError(f"conda-forge has no programs for {system}.", lasting=False)
    return _SUBDIRS[system]


def nearest(package: str, wanted: str, subdir: str) -> str:
    """Return the latest release that starts with `wanted`, such as `24`, or else the nearest of the same major version.

    A later one comes before an earlier one.
    """

    async def releases() -> set[str]:
        from rattler import Subdir

        found = await _gateway().query([channel()], [Subdir(subdir), "noarch"], [package], recursive=False)
        return {str(record.version) for records in found for record in records}

    major = wanted.partition(".")[0]
    same_major = sorted(
        (one for one in _run(releases(), _INDEX_TIMEOUT_S) if re.fullmatch(rf"{major}(?:\.\d+)*", one)), key=Version
    )
    fitting = [one for one in same_major if f"{one}.".startswith(f"{wanted}.")]
    later = [one for one in same_major if Version(one) >= Version(wanted)]
    if not same_major:
        raise BuildError(f"{redact(channel())} has no {package} {major} for {subdir}.", lasting=False)
    return (fitting[-1:] or later or same_major[-1:])[0]


def first_native(names: Sequence[str]) -> str:
    """Return the first of `names` that is a program or a library for this machine, and no interpreter's package."""

    async def look_up() -> str:
        from rattler import Subdir

        subdir = Subdir(_subdir(f"{os.uname().sysname} {os.uname().machine}"))
        for name in dict.fromkeys(names):
            found = await _gateway().query([channel()], [subdir], [name], recursive=False)
            if any(not _needs_interpreter(record) for records in found for record in records):
                return name
        raise LookupError(f"It has no {names[0]}.")

    return _run(look_up(), _INDEX_TIMEOUT_S)


def _needs_interpreter(record: RepoDataRecord) -> bool:
    return any(_name_in(one) in ("python", "r-base") for one in [record.name.normalized, *record.depends])


def install(sandbox: Sandbox, packages: Sequence[str], home: str) -> None:
    """Put `packages`, such as `nodejs ==22.1.0`, at `home` in the sandbox, with their libraries."""
    with installed(packages, subdir_of(sandbox), home) as folder:
        paths = (str(path.relative_to(folder)) for path in folder.rglob("*"))
        kept = (path for path in paths if not path.startswith(_MANUALS))
        while some := list(itertools.islice(kept, _FILES_AT_ONCE)):
            sandbox.put(home, disk.read(folder, some))


@contextmanager
def installed(packages: Sequence[str], subdir: str, home: str) -> Iterator[Path]:
    """Install packages in a temporary folder of the host, with their files made to work at the path `home`."""
    import rattler

    platform = rattler.Subdir(subdir)
    solving = rattler.solve(
        [channel()],
        packages,
        gateway=_gateway(),
        platforms=[platform, "noarch"],
        virtual_packages=_system(subdir),
    )
    records = _needed(packages, _run(solving, _INDEX_TIMEOUT_S))
    with tempfile.TemporaryDirectory(dir=cache.folder("tools")) as folder:
        installing = rattler.install(
            records,
            Path(folder, "prefix"),
            cache_dir=Path(folder, "packages"),
            platform=platform,
            execute_link_scripts=False,
            show_progress=False,
            alternative_target_prefix=home,
        )
        _run(installing, _DOWNLOAD_TIMEOUT_S)
        yield Path(folder, "prefix")


def _needed(packages: Sequence[str], records: list[RepoDataRecord]) -> list[RepoDataRecord]:
    """Return the records of `packages` and of all that they depend on, but for what is provided apart."""
    by_name = {record.name.normalized: record for record in records}
    names = list(map(_name_in, packages))
    for name in names:
        for dependency in by_name[name].depends:
            other = _name_in(dependency)
            if other in by_name and other not in names and not _PROVIDED_APART.fullmatch(other):
                names.append(other)
    return [by_name[name] for name in names]


def _name_in(requirement: str) -> str:
    return re.split(r"[^\w.+-]", requirement)[0]


def _system(subdir: str) -> list[Any]:
    """Return what the solver may assume of a sandbox, which need not be like the host. Debian 10 has this glibc."""
    from rattler import BuildString, GenericVirtualPackage, PackageName
    from rattler import Version as CondaVersion

    versions = {"__linux": "4.18", "__glibc": "2.28"} if subdir.startswith("linux") else {"__osx": "12"}
    versions["__unix"] = "0"
    return [
        GenericVirtualPackage(PackageName(name), CondaVersion(one), BuildString("0")) for name, one in versions.items()
    ]


def channel() -> str:
    return os.environ.get("COMMITARENA_CONDA_MIRROR") or "conda-forge"


def _gateway() -> Gateway:
    from rattler import Gateway

    return Gateway(cache.folder("tools") / "conda-index")


def _run(work: Coroutine[Any, Any, T], seconds: float) -> T:
    """Run `work` on a thread of its own, as the caller's may have an event loop."""
    try:
        return DaemonPool(1).submit(lambda: asyncio.run(asyncio.wait_for(work, seconds))).result()
    except Exception as error:  # The library's errors have no common base.
        cause = str(error) or "It did not answer in time."
        raise BuildError(redact(f"The download from {channel()} failed. {cause}"), lasting=False) from None
