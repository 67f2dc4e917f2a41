"""The pins of a project that has no lock file, and the lock file that mining makes and stores for it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from pytest_commitarena.environments.parsers import parse_json
from pytest_commitarena.languages.javascript import manifests

_MODULES = "node_modules/"
_NOT_FOR_INSTALLING = ("license", "funding", "deprecated")


def of_lock(lock: str) -> list[str]:
    """Return the `name@version` of each package in a `package-lock.json`, sorted."""
    return sorted({_pin(place, package) for place, package in _installed(lock).items()})


def portable(lock: str) -> str:
    """Return a `package-lock.json` without the registry's addresses, so that each machine uses its own registry.

    Versions, places and checksums stay, and so do addresses that a manifest itself names.
    """
    packages = json.loads(lock).get("packages", {})
    named = {spec for one in packages.values() for spec in manifests.section(one, *manifests.DEPENDENCIES).values()}
    for package in packages.values():
        for key in _NOT_FOR_INSTALLING:
            package.pop(key, None)
        address = package.get("resolved", "")
        if address.startswith(("http://", "https://")) and address not in named:
            del package["resolved"]
    return json.dumps({"lockfileVersion": 3, "requires": True, "packages": packages}, separators=(",", ":"))


def unpinned(lock: str, pins: Sequence[str]) -> list[str]:
    """Return the packages in a `package-lock.json` that are not among `pins`.

    An optional package with no pin at all is let through: the registry that was used in mining may have lacked it.
    """
    names = {pin.rpartition("@")[0] for pin in pins}
    found = {
        _pin(place, package)
        for place, package in _installed(lock).items()
        if not package.get("link") and (_name(place) in names or not package.get("optional"))
    }
    return sorted(found.difference(pins))


def corrections(lock: str, pins: Sequence[str]) -> list[str]:
    """Return the `name@version` to install for each top-level package of `lock` that has one pin, and differs from it.

    Aliases and packages from elsewhere than a registry are left alone, as their names may be anyone's there.
    """
    found = []
    for place, package in _installed(portable(lock)).items():
        stored = [pin for pin in pins if pin.rpartition("@")[0] == _name(place)]
        is_plain = place == _MODULES + _name(place) and not package.keys() & {"name", "resolved"}
        if (
            is_plain
            and len(stored) == 1
            and stored != [_pin(place, package)]
            and stored[0].rpartition("@")[2][:1].isdigit()
        ):
            found += stored
    return found


def _installed(lock: str) -> dict[str, dict[str, Any]]:
    """Return the entries of a `package-lock.json` that lie in a `node_modules`, by their place."""
    return {place: one for place, one in parse_json(lock).get("packages", {}).items() if _MODULES in place}


def _pin(place: str, package: dict[str, Any]) -> str:
    return f"{_name(place)}@{package.get('version')}"


def _name(place: str) -> str:
    return place.rpartition(_MODULES)[2]
