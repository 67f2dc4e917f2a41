"""Given to `python -c`: load the executor's modules from standard input, then run it."""

import json
import os
import sys
import types


def read(size: int) -> bytes:
    data = b""
    while len(data) < size:
        data += os.read(0, size - len(data)) or sys.exit(0)
    return data


message = json.loads(read(int(read(10))))
package = sys.modules["executor"] = types.ModuleType("executor")
package.__path__ = []
for name, source in message["modules"]:
    module = sys.modules["executor." + name] = types.ModuleType("executor." + name)
    module.__package__ = "executor"
    exec(compile(source, name, "exec"), vars(module))
sys.modules["executor.main"].main(message["config"])
