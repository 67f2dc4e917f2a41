"""Runs in a sandbox, on Python 3.7 or later: make the project's scripts and metadata again, with no network.

`build FOLDER` runs the project's build backend and prints what it made, as JSON. `install FOLDER` reads that
JSON and installs the part of it that cannot influence a test run. Scoring does the two in different sandboxes.
With no argument it does both, for each project whose manifest has changed. That is the agent's command.
`compile` builds the extensions of each project in place.
"""

from __future__ import annotations

import functools
import hashlib
import importlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from email.parser import HeaderParser
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote, urlparse

_SCRIPT_GROUPS = ("console_scripts", "gui_scripts")
_RESERVED = re.compile(r"python[\d.]*|pip[\d.]*|py\.?test|reinstall-project|rebuild-extensions")
_SCRIPT = """\
#!{python}
import sys
from {module} import {name}
if __name__ == "__main__":
    sys.exit({function}())
"""


def build(folder: str) -> dict[str, Any]:
    """Build the project, and return its metadata files and the scripts that it installs as plain files."""
    if not any(Path(folder, name).exists() for name in ("pyproject.toml", "setup.py")):
        raise ValueError("The project cannot be installed: it has neither pyproject.toml nor setup.py.")
    variables: dict[str, str] = {}
    old = _installed(Path(__file__).parent / "site", folder)
    if old:  # A version from git may hold the commit's id, and the generated files have that of the first install.
        version = str(HeaderParser().parsestr((old / "METADATA").read_text("utf-8", "replace"))["Version"])
        variables.update(SETUPTOOLS_SCM_PRETEND_VERSION=version, PDM_BUILD_SCM_VERSION=version)
    existing = _egg_infos(folder)
    with tempfile.TemporaryDirectory() as output, tempfile.TemporaryFile() as log:
        status = _run_backend(folder, output, variables, log)
        for made in _egg_infos(folder) - existing:  # Python would find it before the installed metadata.
            shutil.rmtree(made, ignore_errors=True)
        wheels = list(Path(output).glob("*.whl"))
        if status or not wheels:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 4000))
            raise ValueError(f"{log.read().decode(errors='replace')}\nThe build failed. It has no network here.")
        built: dict[str, Any] = {"scripts": {}}
        with zipfile.ZipFile(wheels[0]) as wheel:
            for path in wheel.namelist():
                name = path.rpartition("/")[2]
                if re.fullmatch(r"[^/]+\.dist-info/(?:METADATA|entry_points\.txt|top_level\.txt)", path):
                    built[name] = wheel.read(path).decode(errors="replace")
                elif re.fullmatch(r"[^/]+\.data/scripts/[^/]+", path):
                    built["scripts"][name] = wheel.read(path).decode("latin-1")
        return built


def install(home: Path, folder: str, own_scripts: list[str], built: dict[str, Any]) -> None:
    """Replace the scripts and metadata of `folder` under `home`. `own_scripts` came with the first install.

    pytest's plugins stay as they were, and no script takes the name of another program.
    """
    env, site = os.environ["COMMITARENA_ENV"], home / "site"
    old = _installed(site, folder)
    metadata = HeaderParser().parsestr(built["METADATA"])
    name, version = _normalized(str(metadata["Name"])), re.sub(r"[^\w.+!]", "_", str(metadata["Version"]))
    others = [*Path(env).glob("lib/*/site-packages/*.dist-info"), *site.glob("*.dist-info")]
    if any(_normalized(info.name.partition("-")[0]) == name for info in others if info != old):
        raise ValueError(f"The project cannot be named {name}, as a dependency has that name.")

    kept = {path.name: path.read_bytes() for path in old.iterdir() if path.is_file()} if old else {}
    old_points = parse_entry_points(kept.get("entry_points.txt", b"").decode())
    new_points = parse_entry_points(built.get("entry_points.txt", ""))
    points = {group: entries for group, entries in new_points.items() if not group.startswith("pytest")}
    points.update({group: entries for group, entries in old_points.items() if group.startswith("pytest")})
    scripts = _scripts(points, built["scripts"], f"{env}/bin/python")

    for group in _SCRIPT_GROUPS:
        for script in old_points.get(group, ()):
            is_ours = (script in own_scripts or not _RESERVED.fullmatch(script)) and _is_file_name(script)
            if is_ours and (home / "bin" / script).exists():
                (home / "bin" / script).unlink()
    elsewhere = ":".join(one for one in os.environ["PATH"].split(":") if one != str(home / "bin"))
    for script, data in scripts.items():
        is_taken = _RESERVED.fullmatch(script) or shutil.which(script, path=elsewhere)
        if _is_file_name(script) and (script in own_scripts or not is_taken):
            (home / "bin" / script).write_bytes(data)
            (home / "bin" / script).chmod(0o755)
        else:
            print(f"The script {script!r} is not installed, as another program has that name or it is no file name.")

    info = site / f"{name}-{version}.dist-info"
    if old:
        shutil.rmtree(old)
        kept["RECORD"] = kept.get("RECORD", b"").replace(old.name.encode(), info.name.encode())
    kept.update({file: built[file].encode() for file in ("METADATA", "top_level.txt") if file in built})
    kept["entry_points.txt"] = "".join(
        f"[{group}]\n" + "".join(f"{key} = {value}\n" for key, value in entries.items())
        for group, entries in points.items()
    ).encode()
    info.mkdir()
    for file, data in kept.items():
        (info / file).write_bytes(data)


def parse_entry_points(text: str) -> dict[str, dict[str, str]]:
    """Return the entries by group, without any that another parser could read as part of a different group."""
    groups: dict[str, dict[str, str]] = {}
    entries: dict[str, str] = {}
    for line in map(str.strip, text.splitlines()):
        key, equals, value = line.partition("=")
        if line.startswith("["):
            group = line[1:-1].strip()
            is_plain = re.fullmatch(r"[\w.:-]+", group) and group != "DEFAULT"
            entries = groups.setdefault(group, {}) if is_plain else {}
        elif equals and key.strip() and not line.startswith(("#", ";")):
            entries[key.strip()] = value.strip()
    return groups


def stamp(contents: list[bytes]) -> str:
    """Return a hash of the files from which an install is made."""
    return hashlib.sha256(repr(contents).encode()).hexdigest()


def _scripts(points: dict[str, dict[str, str]], files: dict[str, str], python: str) -> dict[str, bytes]:
    """Return the content of each command to install, from entry points and from plain script files."""
    scripts = {
        name: re.sub(r"\A#!.*python.*", lambda _: f"#!{python}", text).encode("latin-1") for name, text in files.items()
    }
    for group in _SCRIPT_GROUPS:
        for name, target in points.get(group, {}).items():
            found = re.fullmatch(r"([\w.]+)\s*:\s*((\w+)[\w.]*)\s*(?:\[.*\])?", target)
            if not found:
                raise ValueError(f"The script {name} needs a target of the form module:function, not {target!r}.")
            scripts[name] = _SCRIPT.format(python=python, module=found[1], function=found[2], name=found[3]).encode()
    return scripts


def _installed(site: Path, folder: str) -> Path | None:
    """Return the `.dist-info` folder of the project that was installed from `folder`, if any."""
    for record in sorted(site.glob("*.dist-info/direct_url.json")):
        url = json.loads(record.read_bytes())["url"]
        if os.path.normpath(unquote(urlparse(url).path)) == os.path.normpath(folder):
            return record.parent
    return None


def _is_file_name(name: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.+-]*", name))


def _normalized(name: str) -> str:
    """Return a project's name as it is spelled in a `.dist-info` folder's name."""
    return re.sub(r"[\W_]+", "_", name).lower()


def _egg_infos(folder: str) -> set[Path]:
    return {path for pattern in ("*.egg-info", "*/*.egg-info") for path in Path(folder).glob(pattern)}


def _run_backend(folder: str, output: str, variables: dict[str, str], log: IO[bytes] | None = None) -> int:
    """Run `_call_backend` in a process that has the build tools, and return its exit status."""
    programs = os.environ["PATH"].split(":")
    beside = (os.path.join(os.path.dirname(one), "build-tools") for one in programs)
    tools = [one for one in beside if os.path.isdir(one)][:1]
    path = ":".join([*(f"{one}/bin" for one in tools), *programs])
    variables = dict(os.environ, PYTHONPATH=":".join(tools), PATH=path, **variables)
    command = [f"{os.environ['COMMITARENA_ENV']}/bin/python", __file__, "backend", output]
    return subprocess.call(command, cwd=folder, env=variables, stdout=log, stderr=log)


def _call_backend(output: str) -> None:
    """Build a wheel into `output`. Older Pythons have no TOML parser, so the two keys are found by pattern."""
    manifest = Path("pyproject.toml")
    config = manifest.read_text("utf-8", "replace") if manifest.exists() else ""
    config = re.sub(r"(?m)^\s*#.*", "", config)
    named = re.search(r"""build-backend["']?\s*=\s*["']([\w.]+):?([\w.]*)""", config)
    paths = re.search(r"backend-path\s*=\s*\[([^\]]*)", config)
    sys.path[:1] = map(os.path.abspath, re.findall(r"""["']([^"']*)["']""", paths[1] if paths else ""))
    module, attribute = named.groups() if named else ("setuptools.build_meta", "__legacy__")
    backend: Any = functools.reduce(getattr, filter(None, attribute.split(".")), importlib.import_module(module))
    getattr(backend, "build_editable", backend.build_wheel)(output)


def _update(home: Path, projects: dict[str, Any]) -> None:
    """Build and install again each project whose manifest has changed."""
    for folder, project in projects.items():
        current = stamp([path.read_bytes() if path.is_file() else b"" for path in map(Path, project["inputs"])])
        if current != project["stamp"]:
            install(home, folder, project["scripts"], build(folder))
            project["stamp"] = current
            (home / "projects.json").write_text(json.dumps(projects))
            print(f"The scripts and metadata of {folder} were made again.")


def main(action: str = "update", folder: str = "") -> None:
    if action == "backend":
        _call_backend(folder)
        return
    home = Path(__file__).parent
    projects = json.loads((home / "projects.json").read_bytes())
    try:
        if action == "build":
            print(json.dumps(build(folder)))
        elif action == "install":
            install(home, folder, projects[folder]["scripts"], json.load(sys.stdin))
        elif action == "compile":
            for one in projects:
                with tempfile.TemporaryDirectory() as output:
                    status = _run_backend(one, output, {})
                if status:
                    sys.exit(status)
        else:
            _update(home, projects)
    except ValueError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
