"""Do what `python -m pytest` does, but import pytest and the recorder before the project is on the path."""

import gc
import importlib
import os
import runpy
import sys

if __name__ == "__main__":
    sys.path[0] = os.path.dirname(sys.path[0])
    gc.disable()
    importlib.import_module("commitarena_recorder.plugin")
    gc.freeze()  # pytest's own objects are never garbage, and looking through them takes a tenth of a short run.
    gc.enable()
    sys.path[0] = os.getcwd()
    sys.argv[1:1] = ["-p", "commitarena_recorder.plugin"]
    runpy.run_module("pytest", run_name="__main__", alter_sys=True)
