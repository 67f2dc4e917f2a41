"""Given to `python -c`: load the executor's modules from standard input, then run the last of them."""

import json
import os
import sys
import types


def read(size: int) -> bytes:
    """Return exactly `size` bytes of standard input. Exit if it ends first."""
    data = b""
    while len(data) < size:
        data += os.read(0, size - len(data)) or sys.exit(0)
    return data


message = json.loads(read(int(read(10))))
for name, source in message["modules"]:
    for depth in range(1, name.count(".") + 1):
        package = name.rsplit(".", depth)[0]
        sys.modules.setdefault(package, types.ModuleType(package)).__path__ = []
    module = sys.modules[name] = types.ModuleType(name)
    module.__package__ = name.rpartition(".")[0]
    exec(compile(source, name, "exec"), vars(module))
module.main(message["config"])
