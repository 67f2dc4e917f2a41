"""Write the demo's repository, with one real commit for each entry of its story."""

from __future__ import annotations

import calendar
import functools
import tomllib
from importlib import resources
from pathlib import Path
from typing import Any

from pytest_commitarena.tasks.git import git


@functools.cache
def story() -> list[dict[str, Any]]:
    return list(tomllib.loads(resources.files(__package__).joinpath("story.toml").read_text("utf-8"))["commits"])


def write(folder: Path) -> None:
    folder.mkdir(parents=True)
    files: dict[str, str] = {}
    stream = []
    for commit in story():
        seconds = calendar.timegm(commit["date"].timetuple())
        stream.append(f"commit refs/heads/main\ncommitter demo <> {seconds} +0000\n{_data(commit['message'])}")
        for path, old, new in commit["edits"]:
            files[path] = files[path].replace(old, new) if old else files.get(path, "") + new
            stream.append(f"M 100644 inline {path}\n{_data(files[path])}")
    git(folder, "-c", "init.defaultBranch=main", "init", "--quiet", isolated=True)
    git(folder, "fast-import", "--quiet", stdin="".join(stream).encode(), isolated=True)
    git(folder, "checkout", "--quiet", "--force", "main", isolated=True)


def _data(text: str) -> str:
    return f"data {len(text.encode())}\n{text}\n"
