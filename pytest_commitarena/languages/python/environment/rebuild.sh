#!/bin/bash
# Compile the project's extensions in place, with no network.
set -e
export PYTHONPATH="$COMMITARENA_ENV/build-tools" PATH="$COMMITARENA_ENV/build-tools/bin:$PATH"
for folder in @FOLDERS@; do
    cd "$folder"
    python - <<'PYTHON'
import functools, importlib, os, re, tempfile

config = open("pyproject.toml", errors="replace").read() if os.path.exists("pyproject.toml") else ""
named = re.search(r"""build-backend\s*=\s*["']([\w.]+):?([\w.]*)""", config)
module, attribute = named.groups() if named else ("setuptools.build_meta", "__legacy__")
backend = functools.reduce(getattr, filter(None, attribute.split(".")), importlib.import_module(module))
with tempfile.TemporaryDirectory() as output:
    backend.build_editable(output)
PYTHON
done
