"""Run `pytest` or `commitarena` in a fresh process that has the slow libraries loaded already.

litellm alone takes seconds to import. Tests of start-up, signals and crashes start the real programs instead.
"""

import os
import sys

import pytest
import scipy.special  # noqa: F401

from pytest_commitarena.models.library import litellm

litellm()


def main(program, arguments, cwd, env, output):
    """Run `program` in this process, with all its output in the file `output`, and exit with its status."""
    from pytest_commitarena import cli

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    with open(output, "w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    if program == "pytest":
        sys.exit(pytest.main(["--assert=plain", *arguments]))
    sys.exit(cli.main(arguments))
