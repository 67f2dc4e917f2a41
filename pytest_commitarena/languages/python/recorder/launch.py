"""Do what `python -m pytest` does, but import pytest and the recorder before the project is on the path."""

import importlib
import os
import runpy
import sys

if __name__ == "__main__":
    sys.path[0] = os.path.dirname(sys.path[0])
    importlib.import_module("commitarena_recorder.plugin")
    sys.path[0] = os.getcwd()
    sys.argv[1:1] = ["-p", "commitarena_recorder.plugin"]
    runpy.run_module("pytest", run_name="__main__", alter_sys=True)
