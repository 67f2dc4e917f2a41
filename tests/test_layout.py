"""Rules for the package's source that import-linter cannot hold."""

import ast
import re
from pathlib import Path

import pytest

import pytest_commitarena
from pytest_commitarena.languages.conventions import BUILT_IN

PACKAGE = Path(pytest_commitarena.__file__).parent
SOURCES = {str(path.relative_to(PACKAGE)): ast.parse(path.read_bytes()) for path in sorted(PACKAGE.rglob("*.py"))}

NAMES = r"(?i:\b(?:golang|javascript|typescript|node(?:\.js|_modules)|npm|yarn|pnpm|vitest|jest|rust|cargo|java|maven"
NAMES += r"|gradle|django|ruby|php)\b)|\bGo\b(?! on)"
MANIFESTS = "|".join(regex for regex in BUILT_IN.manifest_regexes if not regex.startswith("["))
ENDINGS = "|".join(
    ending[1:] for ending in BUILT_IN.code_endings if len(ending) > 2 and ending not in BUILT_IN.shell_endings
)
LANGUAGE = re.compile(rf"{NAMES}|{MANIFESTS}|\.(?:{ENDINGS})\b|^(?:go|node|junit)$")

MAY_NAME_A_LANGUAGE = {
    "registry.py": "It lists the runners, and loads plugins from .py files.",
    "settings/__init__.py": "Help text.",
    "sandbox/client.py": "It sends the executor, which is our own Python.",
    "scoring/supervision.py": "It sends the supervisor, which is our own Python.",
    "sandbox/host_folders.py": "It lists the files of /etc that a sandbox sees, and a JDK keeps its settings there.",
    "mining/prompts/trackers.py": "`node` is a word of GitHub's API.",
    "tasks/formats/older.py": "It reads a format that only had Python tasks.",
    "tasks/repos/disk.py": "The folders that it skips are part of a stored hash, so they are fixed.",
}


def strings_in_code(tree):
    """Return the text of every string but the docstrings."""
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    constants = (node for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in docstrings)
    return [node.value for node in constants if isinstance(node.value, str)]


def test_only_the_languages_know_a_language():
    found = {
        name: sorted({match[0] for text in strings_in_code(tree) for match in LANGUAGE.finditer(text)})
        for name, tree in SOURCES.items()
        if not name.startswith("languages/")
    }
    assert {name: words for name, words in found.items() if words and name not in MAY_NAME_A_LANGUAGE} == {}
    assert all(found[name] for name in MAY_NAME_A_LANGUAGE), "An exception is no longer needed."


@pytest.mark.parametrize("text", ["go.mod", "a.rs", "npm test", "package.json", "go", "*.py"])
def test_the_search_for_languages_finds_one(text):
    assert LANGUAGE.search(text)


def test_every_module_and_public_class_says_what_it_is_for():
    lacking = [name for name, tree in SOURCES.items() if not ast.get_docstring(tree)]
    lacking += [
        f"{name}: {node.name}"
        for name, tree in SOURCES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_") and not ast.get_docstring(node)
    ]
    assert lacking == []


def test_at_most_eight_modules_lie_outside_a_package():
    assert len([name for name in SOURCES if "/" not in name]) <= 8
