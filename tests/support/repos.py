"""Write real git histories."""

import datetime
import os
import subprocess
from textwrap import dedent


class Repo:
    def __init__(self, path, start=datetime.date(2025, 5, 1)):
        self.path, self.day = path, start
        path.mkdir(parents=True)
        self.git("init", "-q", "-b", "main")

    def git(self, *arguments, authored=None):
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        for role, day in (("AUTHOR", authored or self.day), ("COMMITTER", self.day)):
            env |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@localhost"}
            env[f"GIT_{role}_DATE"] = f"{day}T10:00:00Z"
        done = subprocess.run(["git", *map(str, arguments)], cwd=self.path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, message, files=(), authored=None):
        """A file's value is its text or bytes, None to delete it, or (old, new) to edit it."""
        write(self.path, dict(files))
        self.day += datetime.timedelta(days=1)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message, authored=authored)
        return self.git("rev-parse", "HEAD")


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        elif isinstance(content, tuple):
            assert content[0].encode() in path.read_bytes()
            path.write_bytes(path.read_bytes().replace(content[0].encode(), content[1].encode()))
        else:
            path.write_bytes(content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode())
    return folder


def check(module, test, claim):
    """The text of a test file with one test."""
    return f"from {module} import *\n\n\ndef {test}():\n    assert {claim}\n"
