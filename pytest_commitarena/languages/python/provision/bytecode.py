"""Compile the modules under a folder, and reuse what an earlier environment compiled of the same files.

It runs as a script in a build sandbox, on any Python from 3.7. Compiling is most of what an environment costs, and
neighbouring commits' environments differ in few packages.
"""

from __future__ import annotations

import hashlib
import os
import py_compile
import shutil
import sys
import warnings
from contextlib import suppress
from importlib.util import cache_from_source, source_hash

_MIN_FOR_POOL = 200


def main(folder: str, store: str) -> None:
    """Give each module under `folder` its bytecode. `store` keeps it by content, unless it is an empty text."""
    missing = []
    for parent, _, names in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names if name.endswith(".py")):
            with suppress(OSError):
                with open(path, "rb") as file:
                    source = file.read()
                digest = hashlib.sha256(os.fsencode(f"{sys.version}\0{path}\0") + source).hexdigest()
                stored = store and os.path.join(store, digest[:2], digest[2:])
                if not _restore(stored, path, source):
                    missing.append((path, stored))
    if len(missing) < _MIN_FOR_POOL:
        for paths in missing:
            _compile(paths)
        return
    from concurrent.futures import ProcessPoolExecutor

    with ProcessPoolExecutor() as pool:
        list(pool.map(_compile, missing, chunksize=16))


def _restore(stored: str, path: str, source: bytes) -> bool:
    """Put the stored bytecode beside the module `path`, and return whether there was any for `source`."""
    if not os.path.exists(stored):
        return False
    with open(stored, "rb") as file:
        code = file.read()
    if code[8:16] != source_hash(source):
        return False
    os.makedirs(os.path.dirname(cache_from_source(path)), exist_ok=True)
    with open(cache_from_source(path), "wb") as target:
        target.write(code)
    return True


def _compile(paths: tuple[str, str]) -> None:
    """Compile one module, and store a copy of its bytecode. A module that does not compile is left alone."""
    path, stored = paths
    warnings.simplefilter("ignore")
    with suppress(OSError, py_compile.PyCompileError):
        # Unchecked, the bytecode stays valid whatever an image does to the files' times.
        py_compile.compile(path, doraise=True, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
        if stored:
            os.makedirs(os.path.dirname(stored), exist_ok=True)
            partial = f"{stored}.{os.urandom(8).hex()}"
            shutil.copyfile(cache_from_source(path), partial)
            os.replace(partial, stored)


if __name__ == "__main__":
    _uv_cache = os.environ.get("UV_CACHE_DIR", "")
    main(sys.argv[1], _uv_cache and os.path.join(_uv_cache, "commitarena-bytecode"))
