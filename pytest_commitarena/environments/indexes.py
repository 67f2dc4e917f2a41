"""The host's index, proxy and certificate settings. They may hold credentials, so only build mode gets them."""

from __future__ import annotations

import configparser
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import tomli_w

from pytest_commitarena.environments.parsers import parse_toml
from pytest_commitarena.tasks.conventions import Conventions, any_of
from pytest_commitarena.util.text import without_credentials
from pytest_commitarena.util.trees import File
from pytest_commitarena.util.untrusted import table, tables_in

# The variables of the proxy and of uv, which every build has. A language's conventions add those of its own tools.
_VARIABLES = (r"(?:https?|all|no)_proxy", r"UV_(?:INDEX\w*|DEFAULT_INDEX|EXTRA_INDEX_URL|INSECURE_HOST|HTTP_\w+)")
_NAMES_AN_INDEX = re.compile(r"index|registry|proxy", re.IGNORECASE)
_CA_VARIABLES = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO")
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
)
_UV_KEYS = ("index-url", "extra-index-url", "index-strategy", "allow-insecure-host")
_CA_FILE = "ca-bundle.pem"
_PYPI = "https://pypi.org/simple"
NETRC = ".netrc"
UV_CONFIG = ".config/uv/uv.toml"


def variables(conventions: Conventions | None = None) -> dict[str, str]:
    """Return the host's index and proxy variables for a build, with pip's settings translated for uv.

    Without `conventions`, these are only those of the proxy and of Python's package indexes.
    """
    pip, uv = _pip_settings(), _uv_config()
    wanted = re.compile(
        any_of([*_VARIABLES, *(conventions.registry_variable_regexes if conventions else ())]), re.IGNORECASE
    )
    found = {name: value for name, value in os.environ.items() if wanted.fullmatch(name)}
    has_own_default = "index-url" in uv or any(index.get("default") for index in uv.get("index", []))
    for key, for_uv in (("index-url", "UV_INDEX_URL"), ("extra-index-url", "UV_EXTRA_INDEX_URL")):
        # A folder of the host cannot be seen from a sandbox.
        if urls := " ".join(url for url in pip.get(key, "").split() if url.startswith(("http:", "https:"))):
            found[f"PIP_{key.upper().replace('-', '_')}"] = urls
            if not (key == "index-url" and has_own_default):
                found.setdefault(for_uv, urls)
    if hosts := " ".join(pip.get("trusted-host", "").split()):
        found["PIP_TRUSTED_HOST"] = hosts
        found.setdefault("UV_INSECURE_HOST", hosts)
    return found


def home_files(conventions: Conventions) -> dict[str, File]:
    """Return the host's registry settings and certificates, for the build's home folder, which is never kept."""
    found = {name: _read(Path.home() / name) for name in conventions.registry_home_files}
    found[NETRC] = _read(Path(os.environ.get("NETRC") or Path.home() / NETRC))
    bundles = [*map(os.environ.get, _certificate_names(conventions)), _pip_settings().get("cert"), *_SYSTEM_BUNDLES]
    found[_CA_FILE] = b"\n".join(filter(None, {_read(Path(name)): 0 for name in bundles if name}))
    found[UV_CONFIG] = _uv_text().encode()
    return {name: File(data) for name, data in found.items() if data}


def certificate_variables(home: str, files: dict[str, File], conventions: Conventions) -> dict[str, str]:
    """Return the variables that point tools at the certificate bundle, if `files` has one."""
    return dict.fromkeys(_certificate_names(conventions), f"{home}/{_CA_FILE}") if _CA_FILE in files else {}


def summary() -> str:
    """Return a text that changes when the host names another index or proxy. Its addresses may hold credentials.

    Those of every language count, as one language's build may call another's package manager.
    """
    named = {name: value for name, value in os.environ.items() if _NAMES_AN_INDEX.search(name)}
    addresses = sorted(value for value in (named | variables()).values() if "://" in value)
    return "\n".join([*addresses, _uv_text()])


def for_python() -> list[str]:
    """Return the host's settings that name Python package indexes, without credentials, for a cache key."""
    found = [f"{name}={value}" for name, value in variables().items() if name.startswith("UV_") and "://" in value]
    return [without_credentials(text) for text in (*sorted(found), _uv_text())]


def uv_config_ending_with(last: Iterable[Mapping[str, object]]) -> str:
    """Return the host's uv.toml, with the indexes `last` asked after all of the host's.

    uv would ask its extra and default indexes after them, so those are listed again before them.
    """
    host, config = variables(), _uv_config()
    defaults = [host.get("UV_DEFAULT_INDEX"), host.get("UV_INDEX_URL")]
    defaults += [index.get("url") for index in config.get("index", []) if index.get("default")]
    default = next(filter(None, [*defaults, config.get("index-url")]), _PYPI)
    urls = [*host.get("UV_EXTRA_INDEX_URL", "").split(), *config.get("extra-index-url", []), default]
    earlier = [{"url": re.sub(r"^[\w.-]+=", "", url)} for url in urls]
    return tomli_w.dumps(config | {"index": [*config.get("index", []), *earlier, *map(dict, last)]})


def secrets(conventions: Conventions) -> set[str]:
    """Return the passwords and tokens in index addresses, so that they can be removed from a build's output."""
    texts = [*variables(conventions).values(), _uv_text()]
    urls = [urlsplit(url) for text in texts for url in re.findall(r"https?://[^\s\"\[\]]+@[^\s\"\[\]]+", text)]
    return {url.password or url.username or "" for url in urls}


def _certificate_names(conventions: Conventions) -> list[str]:
    return [*_CA_VARIABLES, *conventions.certificate_variables]


def _pip_settings() -> dict[str, str]:
    """Return the host's pip settings, from its configuration files and then its `PIP_` variables."""
    home = Path.home()
    files = [Path("/etc/pip.conf"), home / ".pip/pip.conf", home / "Library/Application Support/pip/pip.conf"]
    files += [_config_home() / "pip/pip.conf", Path(os.environ.get("PIP_CONFIG_FILE") or os.devnull)]
    parser = configparser.RawConfigParser(strict=False)
    for file in files:
        with suppress(configparser.Error, UnicodeDecodeError):
            parser.read(file, encoding="utf-8-sig")
    pairs = [pair for name in ("global", "install") if parser.has_section(name) for pair in parser.items(name)]
    pairs += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {key.lower().replace("_", "-"): value for key, value in pairs}


def _uv_config() -> dict[str, Any]:
    """Return the index settings of the host's uv.toml. Its other settings apply only to the host."""
    config: dict[str, Any] = {}
    for path in ("/etc/uv/uv.toml", _config_home() / "uv/uv.toml", os.environ.get("UV_CONFIG_FILE") or os.devnull):
        found = parse_toml(_read(Path(path)).decode("utf-8-sig", errors="replace"))
        config |= found | table(found, "pip")
    kept = {key: config[key] for key in _UV_KEYS if key in config}
    for index in tables_in(config.get("index")):
        kept.setdefault("index", []).append({key: one for key, one in index.items() if isinstance(one, str | bool)})
    return kept


def _uv_text() -> str:
    return tomli_w.dumps(_uv_config()).strip()


def _config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _read(path: Path) -> bytes:
    with suppress(OSError):
        return path.read_bytes()
    return b""
