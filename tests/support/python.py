"""The sample projects in Python."""

from tests.support.project import Project
from tests.support.repos import check

_PYTHON = "def clamp(value, low, high):\n    return min(value, high)\n"
PYTEST = Project(
    [],
    {"gauge.py": _PYTHON, "tests/test_above.py": check("gauge", "test_above", "clamp(99, 0, 10) == 10")},
    {"gauge.py": _PYTHON.replace("min(value, high)", "max(low, min(value, high))") + "def half(n): return n // 2\n"},
    {
        "tests/test_below.py": check("gauge", "test_below", "clamp(-1, 0, 10) == 0"),
        "tests/test_half.py": "from gauge import half\ndef test_half(): assert half(4) == 2\n",
    },
    ["tests/test_below.py::test_below", "tests/test_half.py::test_half"],
    ["tests/test_above.py::test_above"],
    "gauge.py",
    exits="import os; os._exit(0)",
    hangs=("    return max", "    while value < 0: pass\n    return max"),
    test_config={"pytest.ini": "[pytest]\naddopts = --collect-only\n"},
    settings={"python": "current"},
)

PROJECTS = {"pytest": PYTEST}
