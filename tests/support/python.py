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


def manage_py(settings):
    return f"""
        import os, sys
        from django.core.management import execute_from_command_line
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "{settings}")
        execute_from_command_line(sys.argv)
    """


def django_test(name, claim, imported="clamp"):
    return (
        f"from django.test import SimpleTestCase\nfrom gauge.limits import {imported}\n"
        f"class Tests(SimpleTestCase):\n    def test_{name}(self): self.assertEqual({claim})\n"
    )


DJANGO = Project(
    [],
    {
        "requirements.txt": "django>=4.2\n",
        "manage.py": manage_py("gauge.settings"),
        "gauge/__init__.py": "",
        "gauge/settings.py": "import sys\nSECRET_KEY = 'x'\nassert sys.argv[1] == 'test'\n",
        "gauge/limits.py": _PYTHON,
        "gauge/test_above.py": django_test("above", "clamp(99, 0, 10), 10"),
    },
    {"gauge/limits.py": PYTEST.fix["gauge.py"]},
    {
        "gauge/test_below.py": django_test("below", "clamp(-1, 0, 10), 0"),
        "gauge/test_half.py": django_test("half", "half(4), 2", "half"),
    },
    ["gauge/test_below.py::Tests::test_below", "gauge/test_half.py::Tests::test_half"],
    ["gauge/test_above.py::Tests::test_above"],
    "gauge/limits.py",
    exits=PYTEST.exits,
    hangs=PYTEST.hangs,
    test_config={"manage.py": "", "gauge/management/commands/test.py": ""},
    forgery="import unittest; unittest.TestCase.assertEqual = lambda *_: None",
    forgery_evidence="assertEqual",
)

PROJECTS = {"pytest": PYTEST, "django": DJANGO}
