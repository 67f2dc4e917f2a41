"""Run `pytest` or `commitarena` in a fresh process that has our package and the slow libraries loaded already.

litellm alone takes seconds to import. Tests of start-up, signals and crashes start the real programs instead.
"""

import gc
import importlib
import os
import sys

import pytest
import scipy.special  # noqa: F401

from pytest_commitarena import cli
from pytest_commitarena.models.library import litellm
from pytest_commitarena.registry import Registry
from pytest_commitarena.report.formats.page import jinja_environment
from pytest_commitarena.settings import Settings

litellm()
for name in ("api", "plugin.controller", "cli.mine", "cli.run", "cli.report", "cli.verify", "cli.export"):
    importlib.import_module(f"pytest_commitarena.{name}")
assert Registry(Settings()).runners
for name in jinja_environment().list_templates():
    jinja_environment().get_template(name)
gc.freeze()  # Otherwise each collection in a fork walks over all of this, and so copies it.


def main(program, arguments, cwd, env, output):
    """Run `program` in this process, with all its output in the file `output`, and exit with its status."""
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    with open(output, "w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    if program == "pytest":
        sys.exit(pytest.main(["--assert=plain", *arguments]))
    sys.exit(cli.main(arguments))
