"""The host's index, proxy and certificate settings. They may hold credentials, so only build mode gets them."""

from __future__ import annotations

import configparser
import json
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pytest_commitarena.tasks.conventions import ALL, any_of
from pytest_commitarena.util.text import without_credentials
from pytest_commitarena.util.trees import File

_PASSED_ON = re.compile(r"(?:https?|all|no)_proxy|" + any_of(ALL.registry_variable_regexes), re.IGNORECASE)
_CA_VARIABLES = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", *ALL.certificate_variables)
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
)
_HOME_FILES = (".netrc", *ALL.registry_home_files)
_UV_KEYS = ("index-url", "extra-index-url", "index-strategy", "allow-insecure-host")
_CA_FILE = "ca-bundle.pem"
_PYPI = "https://pypi.org/simple"
UV_CONFIG = ".config/uv/uv.toml"


def variables() -> dict[str, str]:
    """Return the host's index and proxy variables for a build, with pip's settings translated for uv."""
    pip = _pip_settings()
    found = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
    has_own_default = "index-url" in _uv_config() or "default = true" in _uv_config()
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


def home_files() -> dict[str, File]:
    """Return the host's registry settings and certificates, for the build's home folder, which is never kept."""
    paths = {name: Path.home() / name for name in _HOME_FILES}
    paths[".netrc"] = Path(os.environ.get("NETRC") or paths[".netrc"])
    found = {name: _read(path) for name, path in paths.items()}
    bundles = [*map(os.environ.get, _CA_VARIABLES), _pip_settings().get("cert"), *_SYSTEM_BUNDLES]
    found[_CA_FILE] = b"\n".join(filter(None, {_read(Path(name)): 0 for name in bundles if name}))
    found[UV_CONFIG] = _uv_config().encode()
    return {name: File(data) for name, data in found.items() if data}


def certificate_variables(home: str, files: dict[str, File]) -> dict[str, str]:
    """Return the variables that point tools at the certificate bundle, if `files` has one."""
    return dict.fromkeys(_CA_VARIABLES, f"{home}/{_CA_FILE}") if _CA_FILE in files else {}


def summary() -> str:
    """Return a text that changes when the host names another index or proxy. Its addresses may hold credentials."""
    addresses = sorted(value for value in variables().values() if "://" in value)
    return "\n".join([*addresses, _uv_config()])


def for_python() -> list[str]:
    """Return the host's settings that name Python package indexes, without credentials, for a cache key."""
    found = [f"{name}={value}" for name, value in variables().items() if name.startswith("UV_") and "://" in value]
    return [without_credentials(text) for text in (*sorted(found), _uv_config())]


def uv_config_ending_with(last: Iterable[Mapping[str, object]]) -> str:
    """Return the host's uv.toml, with the indexes `last` asked after all of the host's.

    uv would ask its extra and default indexes after them, so those are listed again before them.
    """
    host, config = variables(), tomllib.loads(_uv_config())
    defaults = [host.get("UV_DEFAULT_INDEX"), host.get("UV_INDEX_URL")]
    defaults += [index.get("url") for index in config.get("index", []) if index.get("default")]
    default = next(filter(None, [*defaults, config.get("index-url")]), _PYPI)
    urls = [*host.get("UV_EXTRA_INDEX_URL", "").split(), *config.get("extra-index-url", []), default]
    earlier = [{"url": re.sub(r"^[\w.-]+=", "", url)} for url in urls]
    return "\n".join([_uv_config(), *map(_index_table, [*earlier, *last])])


def secrets() -> set[str]:
    """Return the passwords and tokens in index addresses, so that they can be removed from a build's output."""
    texts = [*variables().values(), _uv_config()]
    urls = [urlsplit(url) for text in texts for url in re.findall(r"https?://[^\s\"\[\]]+@[^\s\"\[\]]+", text)]
    return {url.password or url.username or "" for url in urls}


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


def _uv_config() -> str:
    """Return the index settings of the host's uv.toml, as TOML. Its other settings apply only to the host."""
    config: dict[str, Any] = {}
    for path in (
        "/etc/uv/uv.toml",
        _config_home() / "uv/uv.toml",
        os.environ.get("UV_CONFIG_FILE") or os.devnull,
    ):
        with suppress(ValueError):
            found = tomllib.loads(_read(Path(path)).decode("utf-8-sig"))
            config |= found | found.get("pip", {})
    lines = [f"{key} = {json.dumps(config[key])}" for key in _UV_KEYS if key in config]
    return "\n".join([*lines, *map(_index_table, config.get("index", []))])


def _index_table(index: Mapping[str, object]) -> str:
    """Return one index of a uv.toml, as TOML."""
    lines = [f"{key} = {json.dumps(value)}" for key, value in index.items() if isinstance(value, str | bool)]
    return "\n".join(["[[index]]", *lines])


def _config_home() -> Path:
    """Return the user's configuration folder, usually `~/.config`."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _read(path: Path) -> bytes:
    """Return a file's bytes, or none if it cannot be read."""
    with suppress(OSError):
        return path.read_bytes()
    return b""
