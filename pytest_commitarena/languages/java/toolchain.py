"""How a JDK, Maven and Gradle are found, copied and downloaded."""

from __future__ import annotations

import glob
import json
import os
from pathlib import Path

from pytest_commitarena.environments.toolchains import Download, Toolchain, fetch
from pytest_commitarena.errors import BuildError
from pytest_commitarena.util.text import printable

_JDK_PROBE = r"""
said=$(java -XshowSettings:properties -version 2>&1)
home=$(echo "$said" | sed -n 's|/jre$||; s/^ *java\.home = //p')
version=$(echo "$said" | sed -n 's/= 1\./= /; s/^ *java\.version = \([0-9.]*\).*/\1.0/p')
[ -x "$home/bin/javac" ] && printf '%s\n%s\n' "$version" "$home"
"""
# A jar's name tells the version without starting a JVM. Some packages rename the jars, and some programs are shims.
_TOOL_PROBE = r"""
home=$(readlink -f "$(command -v {program})"); home=${{home%/bin/*}}
version=$(ls "$home/lib" | sed -n 's/^{jar}-\([0-9.]*\)\.jar$/\1/p')
if [ -n "$version" ]; then printf '%s\n%s\n' "$version" "$home"; else {otherwise}; fi
"""
_ASK_MAVEN = r"MAVEN_OPTS=-XX:TieredStopAtLevel=1 mvn -B -v | sed -n 's/.*Apache Maven //p; s/^Maven home: //p'"


def _folders(*patterns: str) -> list[Path]:
    """Return the host's folders that fit `patterns`, which may name variables and the home folder."""
    found = (
        path for pattern in patterns for path in sorted(glob.glob(os.path.expandvars(os.path.expanduser(pattern))))
    )
    return list(dict.fromkeys(Path(path).resolve() for path in found))


def _jdk_folders() -> list[Path]:
    """Return where package managers, version managers and CI services put JDKs."""
    return _folders(
        *(f"${name}" for name in sorted(os.environ) if name.startswith("JAVA_HOME")),
        *("/usr/lib/jvm/*", "/usr/java/*", "/opt/java/*", "/Library/Java/JavaVirtualMachines/*/Contents/Home"),
        *("~/.sdkman/candidates/java/*", "~/.jdks/*", "~/.gradle/jdks/*", "~/.asdf/installs/java/*"),
    )


def _mirror(name: str, default: str) -> str:
    return os.environ.get(f"COMMITARENA_{name}_MIRROR", default).rstrip("/")


def _find_jdk(major: str, system: str) -> Download:
    """Return the address and checksum of the latest Temurin `major` for `system`."""
    name, machine = system.replace("x86_64", "x64").replace("arm64", "aarch64").replace("darwin", "mac").split()
    query = f"v3/assets/latest/{major}/hotspot?os={name}&architecture={machine}&image_type=jdk"
    try:
        package = json.loads(fetch(f"{_mirror('JDK', 'https://api.adoptium.net')}/{query}"))[0]["binary"]["package"]
        return Download(package["link"], package["checksum"])
    except (ValueError, LookupError, TypeError):
        raise BuildError(f"There is no JDK {major} for {system}.", lasting=False) from None


def _find_maven(version: str, system: str) -> Download:
    folder = f"{_mirror('MAVEN', 'https://repo.maven.apache.org/maven2')}/org/apache/maven/apache-maven/{version}"
    url = f"{folder}/apache-maven-{version}-bin.tar.gz"
    return Download(url, printable(fetch(f"{url}.sha512"))[:128])


def _find_gradle(version: str, system: str) -> Download:
    url = f"{_mirror('GRADLE', 'https://services.gradle.org/distributions')}/gradle-{version}-bin.zip"
    return Download(url, printable(fetch(f"{url}.sha256"))[:64])


JDK = Toolchain(
    title="JDK",
    programs=("java", "javac", "jar", "javap"),
    probe_command=_JDK_PROBE,
    copied_paths=("bin", "conf", "lib", "jre", "release"),
    uncopied_regex=r"src\.zip$|classes_\w+\.jsa$",
    find_download=_find_jdk,
    finish_command='"$COMMITARENA_ENV/bin/javac" -version',
    other_folders=_jdk_folders,
    follows_links=True,
)
# Neither copy has the installation's own settings, such as `conf/settings.xml` or `init.d`. They may hold credentials.
MAVEN = Toolchain(
    title="Maven",
    programs=("mvn",),
    probe_command=_TOOL_PROBE.format(program="mvn", jar="maven-core", otherwise=_ASK_MAVEN),
    copied_paths=("bin", "boot", "lib", "conf/logging"),
    find_download=_find_maven,
    finish_command='test -x "$COMMITARENA_ENV/bin/mvn"',
    other_folders=lambda: _folders(
        "$MAVEN_HOME", "~/.m2/wrapper/dists/*/*", "~/.m2/wrapper/dists/*/*/*", "~/.sdkman/candidates/maven/*"
    ),
    follows_links=True,
)
GRADLE = Toolchain(
    title="Gradle",
    programs=("gradle",),
    probe_command=_TOOL_PROBE.format(program="gradle", jar="gradle-core-api", otherwise="false"),
    copied_paths=("bin", "lib"),
    find_download=_find_gradle,
    finish_command='test -x "$COMMITARENA_ENV/bin/gradle"',
    other_folders=lambda: _folders(
        "$GRADLE_HOME", "~/.gradle/wrapper/dists/*/*/*", "~/.sdkman/candidates/gradle/*", "~/.asdf/installs/gradle/*"
    ),
    follows_links=True,
)
