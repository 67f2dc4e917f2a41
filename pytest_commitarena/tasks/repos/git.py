"""Call the git program, which knows the user's credential helpers, and keep clones in the cache."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from pathlib import Path

from pytest_commitarena.errors import InputError
from pytest_commitarena.util import cache
from pytest_commitarena.util.text import printable, redact, without_credentials

# Set inside git hooks, where they would point every command at the user's own repository.
_LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")


class GitFailed(InputError):
    """Raised when a git command exits with an error. The message is what git printed, without credentials."""


def git(folder: Path, *arguments: str, stdin: bytes = b"", isolated: bool = False) -> bytes:
    """Run a git command in `folder` and return its output. With `isolated`, the user's git configuration is ignored."""
    env = {name: value for name, value in os.environ.items() if name not in _LOCATION_VARIABLES}
    if isolated:
        env = {"PATH": env.get("PATH", ""), "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, input=stdin, env=env, capture_output=True)
    except FileNotFoundError:
        raise InputError("git is not installed. Install it (`sudo apt-get install git`).") from None
    if done.returncode:
        raise GitFailed(redact(printable(done.stderr)).strip()[-1000:])
    return done.stdout


def is_url(source: str) -> bool:
    """Return whether `source` is a URL or an SSH address such as `git@host:path`, and not a local path."""
    return bool(re.match(r"\w[\w+.-]*://|[\w.-]+@[\w.-]+:", source))


def plain_url(url: str) -> str:
    """Return a URL as `host/path`, equal for its usual spellings: no scheme, credentials, port, query or `.git`."""
    place = re.sub(r"^\w[\w+.-]*://", "", url)
    place = re.split(r"[?#]", re.sub(r"^[^/]*@", "", place))[0]
    return re.sub(r"^([^/:]*):(?:\d+/)?", r"\1/", place).lower().rstrip("/").removesuffix(".git")


def public_url(url: str) -> str:
    """Return `url` without a password or token. An SSH user stays, as it is no secret and is needed."""
    return url if url.startswith("ssh://") else without_credentials(url)


def is_at_hand(source: str) -> bool:
    """Return whether a repository can be read with no download: it is a path, or a URL that has been cloned."""
    return not is_url(source) or (cache.folder("clones") / cache.digest(public_url(source)) / "fetched").exists()


def clone(source: str, *, refresh: bool) -> Path:
    """Return the folder of a cached bare clone of a URL or a bundle. With `refresh`, fetch it again.

    The clone's configuration never holds the URL, which may have a token.
    """
    key = cache.digest(public_url(source))
    folder = cache.folder("clones") / key
    ready = folder / "fetched"
    with cache.lock(f"clone-{key}"):
        if ready.exists() and not refresh:
            return folder
        folder.mkdir(exist_ok=True)
        git(folder, "init", "--quiet", "--bare")
        try:
            refs = ["+HEAD:refs/default", "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
            git(folder, "fetch", "--quiet", "--prune", "--update-shallow", "--update-head-ok", "--", source, *refs)
        except GitFailed as error:
            if not ready.exists():
                shutil.rmtree(folder)
            raise InputError(
                f"{public_url(source)} could not be cloned. Check the address and your access to it, "
                f"or clone it yourself and give the path. git said: {error}"
            ) from None
        (folder / "FETCH_HEAD").unlink(missing_ok=True)
        git(folder, "symbolic-ref", "HEAD", "refs/default")
        ready.touch()
    return folder
