"""`pytest_commitarena.hooks` has every name that a plugin needs."""

import ast
import inspect
import re
import sys
from pathlib import Path
from typing import TypeVar

from pytest_commitarena import hooks, hookspecs

TOP = Path(__file__).parents[2]
STARTS = [
    "Sandbox",
    "Backend",
    "Contestant",
    "Runner",
    "Check",
    "ConfirmingRunner",
    "DescribingRunner",
]
HELPERS = ["JUnit", "SupervisedSuite", "build_from_setup", "open_backend", "PatchFailed", "SandboxError", "EXECUTABLE"]


def annotations(node):
    """Yield the annotations of a function, or of a class's constructor and public fields and methods."""
    if isinstance(node, ast.FunctionDef):
        yield from (one.annotation for one in ast.walk(node.args) if isinstance(one, ast.arg) and one.annotation)
        yield node.returns
        return
    for member in node.body:
        if isinstance(member, ast.AnnAssign) and not member.target.id.startswith("_"):
            yield member.annotation
        elif isinstance(member, ast.FunctionDef) and (member.name == "__init__" or not member.name.startswith("_")):
            yield from annotations(member)


def our_names(module):
    """Return the names that a module defines, or imports from this package."""
    tree = ast.parse(inspect.getsource(module))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and "commitarena" in node.module]
    assigned = [target for node in tree.body if isinstance(node, ast.Assign) for target in node.targets]
    return {
        *(alias.name for node in imports for alias in node.names),
        *(node.name for node in tree.body if isinstance(node, ast.ClassDef)),
        *(target.id for target in assigned if isinstance(target, ast.Name)),
    }


def mentioned_by(value):
    """Return the names from this package in the annotations of one of our classes or functions."""
    if not (inspect.isclass(value) or inspect.isfunction(value)):
        return set()
    if not value.__module__.startswith("pytest_commitarena"):
        return set()
    module = sys.modules[value.__module__]
    (node,) = (one for one in ast.parse(inspect.getsource(module)).body if getattr(one, "name", "") == value.__name__)
    names = {one.id for annotation in annotations(node) for one in ast.walk(annotation) if isinstance(one, ast.Name)}
    parts = [base for base in getattr(value, "__bases__", ()) if value is hooks.Runner]  # Its three jobs.
    inherited = set().union(*map(mentioned_by, parts))
    return inherited | {
        name for name in names & our_names(module) if not isinstance(getattr(module, name, None), TypeVar)
    }


def test_hooks_exports_what_the_protocols_and_hook_specs_mention_and_no_more():
    specs = [value for name, value in vars(hookspecs).items() if name.startswith("pytest_commitarena_")]
    needed = {*STARTS, *HELPERS}.union(*map(mentioned_by, specs))
    while more := set().union(*(mentioned_by(getattr(hooks, name, None)) for name in needed)) - needed:
        needed |= more
    assert {"Tree", "File", "Recipe", "Workspace", "BuildError", "Outcome", "Settings", "Reply"} <= needed
    assert sorted(hooks.__all__) == sorted(needed)
    assert [name for name in hooks.__all__ if not hasattr(hooks, name)] == []


def test_the_docs_list_every_name():
    assert set(hooks.__all__) - set(re.findall(r"`(\w+)`", (TOP / "docs/extending.md").read_text())) == set()


def test_the_made_up_language_uses_public_names_alone():
    tree = ast.parse((TOP / "tests/support/tally.py").read_text())
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    (ours,) = (node for node in imports if "commitarena" in ast.unparse(node))
    assert ours.module == hooks.__name__
    assert {alias.name for alias in ours.names} <= set(hooks.__all__) - {"JUnit"}
