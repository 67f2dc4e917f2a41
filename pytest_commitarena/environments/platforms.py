"""Choose a recipe's platform. Where the backend installs no system packages, the missing ones come from conda-forge.

Users and CI name them as Debian does. Most have the same name there, less `lib`, a version or `-dev`.
"""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Sequence

from pytest_commitarena.environments import building, conda
from pytest_commitarena.environments.building import Builder
from pytest_commitarena.errors import BuildError
from pytest_commitarena.sandbox import local
from pytest_commitarena.sandbox.base import Backend, Platform
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util import cache

_RENAMED = {
    r"libldap.*|ldap-utils": "openldap",
    r"libsasl.*": "cyrus-sasl",
    r"libssl.*": "openssl",
    r"(?:default-)?lib(?:mysqlclient|mariadb).*": "mysql-devel",
    r"libxml2-dev": "libxml2-devel",
    r"libcurl.*": "libcurl",
    r"libjpeg.*": "libjpeg-turbo",
    r"libkrb5.*": "krb5",
    r"postgresql-client.*": "postgresql",
}
# The shell must keep the system's libraries for the terminal, or it warns at every start.
_LINK_LIBRARIES = """
cd "$COMMITARENA_ENV" && mkdir lib
for library in home/lib/*.so*; do
    case "${library##*/}" in
        libtinfo* | libncurses* | libreadline* | libhistory* | '*.so*') ;;
        *) ln -s "../$library" lib ;;
    esac
done
"""


def platform_for(backend: Backend, recipe: Recipe, python: str = "") -> Platform:
    """Return the platform with the system packages and the compiler that `recipe` needs, on `python` or on any."""
    python = python or building.any_python(backend)
    platform = Platform(python, tuple(sorted(set(recipe.system_packages))), compiler=bool(recipe.build_tools))
    names = {name: _on_conda_forge(name) for name in _missing(backend, platform.packages)}
    wanted = sorted(set(filter(None, names.values())))
    if not wanted:
        return platform

    def install_libraries(builder: Builder) -> None:
        conda.install(builder.sandbox, wanted, f"{builder.sandbox.env}/home")
        builder.step(_LINK_LIBRARIES, "The libraries could not be linked")

    mount = building.tool_mount(backend, Platform(python), (wanted, _LINK_LIBRARIES), install_libraries, Conventions())
    packages = tuple(name for name in platform.packages if not names.get(name))
    return dataclasses.replace(platform, packages=packages, libraries=mount)


def obtainable(backend: Backend, packages: Sequence[str]) -> list[str]:
    """Return `packages` without those that are known not to be had with this backend."""
    missing = _missing(backend, packages)
    return [name for name in packages if name not in missing or _on_conda_forge(name)]


def _missing(backend: Backend, packages: Sequence[str]) -> list[str]:
    is_local = backend.name in ("bubblewrap", "unconfined")
    return [name for name in packages if is_local and not local.is_installed(name)]


@functools.cache
def _on_conda_forge(package: str) -> str:
    """Return conda-forge's name for a Debian package, or "". A name that was found is kept, and needs no network."""
    renamed = [name for regex, name in _RENAMED.items() if re.fullmatch(regex, package)]
    plain = re.sub(r"-(?:dev|bin|tools|utils|ocr)$", "", package)
    unversioned = re.sub(r"(?<=[a-z])-?\d[\d.-]*[a-z]?$", "", plain)
    names = [*renamed, plain, unversioned, plain.removeprefix("lib"), unversioned.removeprefix("lib")]
    path = cache.folder("pins") / cache.digest(conda.channel(), names)
    try:
        return cache.once(path, lambda: conda.first_native(names).encode()).decode()
    except BuildError:
        return ""
