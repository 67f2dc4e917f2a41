"""A build's downloads: first in a cache that builds share, then in a tool mount with only those that it used.

Commits that use the same files share that mount. The cache itself is never in reach of a model, as it may hold a later
release of the project.
"""

from __future__ import annotations

import json
import os
import posixpath
import re
import shlex
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from importlib import resources
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.version import InvalidVersion, Version

from pytest_commitarena.environments import building
from pytest_commitarena.environments.building import Builder
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.java.build_tools import BuildTool
from pytest_commitarena.languages.java.events import Build
from pytest_commitarena.sandbox.base import ROOT, Backend, Platform
from pytest_commitarena.util.files import decode_path
from pytest_commitarena.util.trees import File

FOLDER = f"{ROOT}/downloads"
"""Where a workspace has them."""

# For each of our listeners: a jar of the tests that calls for it, the jars that it needs, and the services that it is.
_LISTENERS = {
    "JUnit4": (r"junit(?:-dep)?-4", r"junit(?:-dep)?-4", []),
    "TestNg": (r"testng-\d", r"testng-\d", ["org.testng.ITestNGListener"]),
    "JUnitPlatform": (
        r"junit-platform-commons-",
        r"junit-platform-launcher-",
        ["org.junit.platform.launcher.TestExecutionListener", "org.junit.platform.launcher.PostDiscoveryFilter"],
    ),
}
_MAX_LISTING = 64 << 20
_NAMED_VARIABLE = re.compile(r"""\$\{env\.(\w+)\}|(?:getenv|environmentVariable)\(\s*["'](\w+)|System\.env\.(\w+)""")
_OWN_VARIABLES = re.compile(r"HOME|PATH|USER|PWD|TMPDIR|JAVA_\w+|(?:MAVEN|M2|GRADLE)_(?:\w*HOME|OPTS)|COMMITARENA_\w+")
_SECRET_NAME = r"(?i:password|passphrase|token|secret|key)"
_SECRET = re.compile(
    r"<(?:password|passphrase|master)>\s*([^<]+?)\s*<|<name>[^<]*(?i:auth|token)[^<]*</name>\s*<value>\s*([^<]+?)\s*<"
    rf"""|{_SECRET_NAME}[ \t]*[=(]?[ \t]*["']([^"'\n]+)["']|^[\w.-]*{_SECRET_NAME}[ \t]*[=:][ \t]*(\S+)"""
    r"|://[^/\s:@]+:([^/\s@]+)@",
    re.MULTILINE,
)


def cache_folder(builder: Builder, name: str) -> str:
    return f"{builder.sandbox.variables['UV_CACHE_DIR']}/java/{name}"


def used(tool: BuildTool, builder: Builder, folder: str, build: Build | None) -> dict[str, str]:
    """Return the files of the cache `folder` that `build` lists, or else all. Each has its path in the tool mount."""
    if build:
        paths = [posixpath.relpath(path, folder) for path in build.downloads if path.startswith(f"{folder}/")]
    else:
        listing = builder.sandbox.run("find . -type f -print0", timeout=600, cwd=folder, keep=_MAX_LISTING).output
        paths = [decode_path(path[2:]) for path in listing.split(b"\0") if path]
    return {path: stored for path in sorted(paths) if (stored := tool.stored_path(path))}


def require_no_later_release(build: Build, files: Mapping[str, str]) -> None:
    """Raise `BuildError` if the build downloaded a later release of one of its own modules, which may hold the fix."""
    for module in build.modules:
        folder = f"{module.group.replace('.', '/')}/{module.name}/"
        for path in (path for path in files.values() if path.startswith(folder) and path.endswith(".jar")):
            release = path.removeprefix(folder).partition("/")[0]
            with suppress(InvalidVersion):
                if _version(release) > _version(module.version) or release.endswith("-SNAPSHOT"):
                    raise BuildError(
                        f"The build of {module.name} {module.version} needs its release {release}, in which a model "
                        "could find the fix."
                    )


def _version(text: str) -> Version:
    """Return a version of Maven's in a form that can be compared."""
    return Version(re.sub(r"[.-](?:Final|RELEASE|GA|jre)\b", "", text).replace("-SNAPSHOT", ".dev0"))


def tool_mount(backend: Backend, platform: Platform, name: str, files: Mapping[str, str], jars: Collection[str]) -> str:
    """Return the key of a tool mount with `files` from the cache `name`, and with our listeners.

    `jars` are the names of those on the tests' class paths. The platform's last tool mount has our helpers.
    """
    stored = {posixpath.basename(path): path for path in files.values() if path.endswith(".jar")}
    listeners = {}
    for listener, (used_jar, needed_jar, services) in _LISTENERS.items():
        if any(re.match(used_jar, jar) for jar in jars) and any(re.match(needed_jar, jar) for jar in stored):
            listeners[listener] = services
    # The build tool adds parts of the JUnit Platform, and the project's own versions come before those.
    libraries = [jar for jar in [*jars, *stored] if jar in stored and re.match(r"junit-|testng-|opentest4j-", jar)]

    def store_downloads(builder: Builder) -> None:
        sandbox, script = builder.sandbox, resources.files(__package__).joinpath("store_downloads.py")
        helpers, repository = sandbox.kits[-1], f"{sandbox.env}/repository"
        sandbox.put(sandbox.root, {script.name: File(script.read_bytes())})
        command = shlex.join([sandbox.python, "-I", script.name, cache_folder(builder, name), repository])
        builder.step(command, "The downloads could not be stored", stdin=json.dumps(files).encode())
        made = {"bin/commitarena-downloads": File(b"#!/bin/sh\n", mode=0o100755)}
        made["repository/.listeners/META-INF/MANIFEST.MF"] = File(b"")
        for listener, services in listeners.items():
            for service in services:
                made[f"repository/.listeners/META-INF/services/{service}"] = File(f"commitarena.{listener}".encode())
        sandbox.put(sandbox.env, made)
        sources = [f"{helpers}/listeners/{listener}.java" for listener in listeners]
        class_path = ":".join([".", *(stored[jar] for jar in libraries)])
        command = shlex.join(["javac", "-proc:none", "-cp", class_path, "-d", ".listeners", *sources])
        command += f" -J-XX:TieredStopAtLevel=1 {shlex.quote(helpers)}/common/[ER]*.java"
        builder.step(command, "This version of the test framework is not supported, or not on this JDK", cwd=repository)

    identity = (files, name, listeners, libraries, platform.tool_mounts)
    return building.tool_mount(backend, platform, identity, store_downloads, BUILT_IN)


def apply_host_settings(builder: Builder) -> set[str]:
    """Give a build the host's settings for Maven and Gradle, its proxy and its certificates. None of them is kept.

    Return the passwords and tokens in them.
    """
    sandbox, files = builder.sandbox, _host_files()
    home, text = sandbox.variables["HOME"], "\n".join(file.data.decode(errors="replace") for file in files.values())
    sandbox.put(home, files)
    named = {"".join(names) for names in _NAMED_VARIABLE.findall(text)}
    variables = {
        name: value
        for name, value in os.environ.items()
        if (name in named and not _OWN_VARIABLES.fullmatch(name)) or name.startswith("ORG_GRADLE_PROJECT_")
    }
    properties = proxy_properties(sandbox.variables)
    if bundle := sandbox.variables.get("SSL_CERT_FILE"):
        convert = 'java -XX:TieredStopAtLevel=1 -cp "$COMMITARENA_ENV/helpers/classes" commitarena.TrustStore'
        builder.step(f'{convert} "{bundle}" "$HOME/trusted.jks"', "The host's certificates could not be read")
        properties |= {"javax.net.ssl.trustStore": f"{home}/trusted.jks", "javax.net.ssl.trustStoreType": "JKS"}
    options = " ".join(f'"-D{name}={value}"' for name, value in properties.items())
    sandbox.variables |= variables | {"JAVA_TOOL_OPTIONS": options}
    secrets = {"".join(groups) for groups in _SECRET.findall(text)}
    secrets |= {value for name, value in (variables | properties).items() if re.search(_SECRET_NAME, name)}
    return {secret for secret in secrets if secret and not secret.startswith("$")}


def proxy_properties(variables: dict[str, str]) -> dict[str, str]:
    """Return the system properties that tell a JVM what `https_proxy` and its kin tell other programs."""
    given = {name.lower(): value for name, value in variables.items()}
    found: dict[str, str] = {}
    for scheme in ("http", "https"):
        address = given.get(f"{scheme}_proxy") or given.get("all_proxy", "")
        with suppress(ValueError):
            proxy = urlsplit(address if "://" in address else f"http://{address}")
            if proxy.hostname and proxy.scheme.startswith("http"):
                parts = {"Port": str(proxy.port or 80), "Host": proxy.hostname}
                parts |= {"User": unquote(proxy.username or ""), "Password": unquote(proxy.password or "")}
                found |= {f"{scheme}.proxy{name}": value for name, value in parts.items() if value}
    if not found:
        return {}
    direct = [host.lstrip("*.") for host in re.findall(r"[^,\s]+", given.get("no_proxy", ""))]
    hosts = ["localhost", "127.*", *(pattern for host in direct for pattern in (host or "*", f"*.{host}"))]
    return found | {"http.nonProxyHosts": "|".join(hosts), "aether.connector.http.useSystemProperties": "true"}


def _host_files() -> dict[str, File]:
    """Return the host's settings files, by their paths in the build's home folder."""
    gradle_home = Path(os.environ.get("GRADLE_USER_HOME") or Path.home() / ".gradle")
    paths = {f".m2/{name}": Path.home() / ".m2" / name for name in ("settings.xml", "settings-security.xml")}
    paths |= {f".gradle/{name}": gradle_home / name for name in ("gradle.properties", "init.gradle", "init.gradle.kts")}
    if maven := shutil.which("mvn"):
        paths[".m2/global-settings.xml"] = Path(maven).resolve().parent.parent / "conf/settings.xml"
    gradle = shutil.which("gradle")
    for folder in ([Path(gradle).resolve().parent.parent] if gradle else []) + [gradle_home]:
        paths |= {f".gradle/init.d/{path.name}": path for path in folder.glob("init.d/*.gradle*")}
    found = {}
    for name, path in paths.items():
        with suppress(OSError):
            data = path.read_bytes()
            if name.endswith(".xml"):  # The examples in their comments have passwords too.
                data = re.sub(rb"(?s)<!--.*?-->", b"", data)
            # A JDK of the host may not be there in the sandbox.
            found[name] = File(re.sub(rb"(?m)^org\.gradle\.java\.home\b.*", b"", data))
    return found
