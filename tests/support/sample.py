"""The repository that most tests use, and what scripted models do to its task."""

from tests.support.repos import Repo, check

FIX = "sed -i 's|return min(value, high)|return min(high, max(low, value))|' gauge/limits.py"
WRONG_FIX = "sed -i 's|return min(value, high)|return max(value, low)|' gauge/limits.py"
HUMAN_FIX = "max(low, min(value, high))"
FAILING = ["tests/test_limits.py::LimitTests::test_far_below", "tests/test_limits.py::test_below"]

TESTS = """
import unittest

from gauge.limits import clamp


def test_above(high):
    assert clamp(99, 0, high) == 10
"""
NEW_TESTS = """

def test_below():
    assert clamp(-1, 0, 10) == 0


class LimitTests(unittest.TestCase):
    def test_far_below(self):
        self.assertEqual(clamp(-99, 0, 10), 0)
"""
FILES = {
    "pyproject.toml": '[tool.black]\nline-length = 99\n\n[tool.pytest.ini_options]\naddopts = "-x"\n',
    ".gitignore": "generated_*\n",
    "CLAUDE.md": "Old notes.\n",
    "gauge/__init__.py": "",
    "gauge/limits.py": "def clamp(value, low, high):\n    return min(value, high)\n",
    "gauge/units.py": "def to_metres(feet):\n    return feet * 0.3\n",
    "tests/conftest.py": "import pytest\n\n\n@pytest.fixture\ndef high():\n    return 10\n",
    "tests/test_limits.py": TESTS,
    "tests/test_units.py": check("gauge.units", "test_zero_feet", "to_metres(0) == 0"),
}


def build(path):
    """Two tasks. The older one is the one that FIX solves."""
    repo = Repo(path)
    repo.commit("Start", FILES)
    repo.commit(
        "SECRET-TITLE clamp from below",
        {"gauge/limits.py": ("min(value, high)", HUMAN_FIX), "tests/test_limits.py": TESTS + NEW_TESTS},
    )
    foot = check("gauge.units", "test_foot", "to_metres(1) == 0.3048")
    repo.commit("Use the exact foot", {"gauge/units.py": ("0.3", "0.3048"), "tests/test_foot.py": foot})
    return repo


def append(path, text):
    """A command that adds `text` to a file."""
    return f"mkdir -p \"$(dirname '{path}')\" && cat >> '{path}' <<'END'\n{text}\nEND"
