"""Of all that a project declares, choose what its tests need."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.languages.python import django_command, manifests
from pytest_commitarena.languages.python.manifests import TEST_FILE, strings
from pytest_commitarena.languages.python.provision import declared
from pytest_commitarena.languages.python.provision.declared import RUNTIME, Group, name_in

_TEST_GROUP = re.compile(r"(?:unit[-_]?|py)?test(?:s|ing)?")
_LIKE_TEST_GROUP = re.compile(r"(?:^|[\W_])test(?:s|ing)?(?:$|[\W_])")
_DEV_GROUP = re.compile(r"dev(?:el|elop|elopment)?|local|ci")
_IMPORT = re.compile(r"^[ \t]*(?:import|from)[ \t]+(\w+)|importorskip\(\s*[\"'](\w+)", re.MULTILINE)

_TOOLS = (
    "ruff", "black", "isort", "flake8*", "pylint*", "pycodestyle", "pydocstyle", "yapf", "autopep8", "autoflake",
    "bandit", "safety", "codespell", "pyupgrade", "mypy", "pyright", "basedpyright", "pytype", "pyrefly", "ty",
    "types-*", "*-stubs", "*sphinx*", "mkdocs*", "furo", "myst-*", "pdoc*", "towncrier", "pre-commit*", "prek", "tox",
    "tox-*", "nox", "hatch", "poetry", "poetry-plugin-*", "pdm", "flit", "uv", "twine", "build", "pip-tools",
    "pip-audit", "bump*version", "check-manifest", "codecov", "coveralls", "ipython", "ipdb", "pdbpp", "jupyter",
    "jupyterlab", "notebook", "pytest-sugar", "pytest-watch*", "pytest-github-actions-annotate-failures", "asv",
)  # fmt: skip
"""Listed beside test dependencies, but not run by tests. One is installed only if a test imports it."""

_IMPORT_NAMES = {
    "attr": ("attrs",),
    "bs4": ("beautifulsoup4",),
    "cv2": ("opencv-python-headless", "opencv-python"),
    "Crypto": ("pycryptodome",),
    "distutils": ("setuptools",),
    "factory": ("factory-boy",),
    "git": ("gitpython",),
    "MySQLdb": ("mysqlclient",),
    "OpenSSL": ("pyopenssl",),
    "PIL": ("pillow",),
    "pkg_resources": ("setuptools",),
    "psycopg2": ("psycopg2-binary", "psycopg2"),
    "rest_framework": ("djangorestframework",),
    "sklearn": ("scikit-learn",),
    "xdist": ("pytest-xdist",),
}
"""Where a module's name does not tell its package's."""

_TEST_HELPERS = (
    "freezegun", "hypothesis", "mock", "nose", "packaging", "parameterized", "pyfakefs", "pytest-asyncio",
    "pytest-mock", "pytz", "requests-mock", "responses", "setuptools", "six", "testfixtures", "typing-extensions",
)  # fmt: skip
"""Installed when a test imports them, though undeclared. No other name is guessed: it might be a stranger's."""

_PLUGIN_SIGNS = {
    "pytest-cov": (r"--cov\b|--no-cov\b", ""),
    "pytest-xdist": (r"[\s'](?:-n ?(?:\d|auto|logical|')|--numprocesses|--dist\b)", ""),
    "pytest-asyncio": (r"asyncio[_-]mode", r"mark\.asyncio\b"),
    "pytest-mock": (r"mock_use_standalone_module", r"def test\w*\([^)]*\bmocker\b"),
    "pytest-timeout": (r"(?<!\w)timeout=|--timeout\b", r"mark\.timeout\b"),
    "pytest-benchmark": (r"--benchmark-", ""),
    "pytest-django": (r"django_settings_module|--ds\b|--reuse-db", r"mark\.django_db\b"),
    "pytest-env": (r"(?<!\w)env=", ""),
    "pytest-rerunfailures": (r"--reruns\b", ""),
    "pytest-socket": (r"--disable-socket", ""),
    "pytest-html": (r"--html\b", ""),
}
"""What shows that a plugin is needed: a pattern in pytest's settings, and one in the tests."""


@dataclass
class Needs:
    """What a project's tests need: requirements, indexes, variables and options for pytest."""

    requirements: dict[str, Requirement] = field(default_factory=dict)
    sources: list[str] = field(default_factory=list)
    indexes: list[str] = field(default_factory=list)
    test_env: dict[str, str] = field(default_factory=dict)
    options: list[str] = field(default_factory=list)

    def add(self, requirement: Requirement, source: str) -> None:
        self.requirements[str(requirement)] = requirement
        if source not in self.sources:
            self.sources.append(source)

    def add_lacking(self, other: Needs, source: str) -> set[str]:
        """Add the packages and extras of `other` that might else be absent, and return their names.

        Of a package that both have, the versions are those of this one.
        """
        added: set[str] = set()
        for wanted in other.requirements.values():
            same = [one for one in self.requirements.values() if name_in(one) == name_in(wanted)]
            if not any(wanted.extras <= one.extras and one.marker in (None, wanted.marker) for one in same):
                lacking = Requirement(str(wanted))
                if same and name_in(wanted) not in added:
                    lacking.specifier, lacking.url = SpecifierSet(), None
                self.add(lacking, source)
                added.add(name_in(wanted))
        return added

    def has(self, name: str) -> bool:
        return any(name_in(requirement) == name for requirement in self.requirements.values())


def choose(
    source: ProjectTree, groups: list[Group], missing: Collection[str], given: Sequence[str] = (), command: str = ""
) -> Needs:
    """Return what the tests need: the runtime and test groups, or else the development ones, and what they use.

    With the user's `given` files and packages, only those count, and what it takes to run the tests. `command` is
    that of a Django project which does not use pytest.
    """
    groups = [group for group in groups if group.requirements or group.extras]
    paths = [path for path in source.paths() if TEST_FILE.search(path) or django_command.names(command, path)]
    tests = "\n".join(map(source.text, paths))
    settings = manifests.pytest_settings(source)
    own = {part.removesuffix(".py") for path in source.paths() for part in path.split("/")[:2]}
    imported = set() if given else (imports(tests) - own) | set(missing)

    needs = Needs()
    for group in [declared.given_group(source, entry) for entry in given] or _main_groups(groups):
        needs.indexes += group.indexes
        is_deliberate = given or (group.name == RUNTIME and not group.source.endswith((".txt", ".in")))
        for requirement in group.requirements:
            if is_deliberate or not any(fnmatchcase(name_in(requirement), tool) for tool in _TOOLS):
                needs.add(requirement, group.source)
        for extra in groups:
            if extra.is_extra and extra.name in group.extras:
                for requirement in extra.requirements:
                    needs.add(requirement, extra.source)

    listed = {name_in(found): (found, group.source) for group in groups[::-1] for found in group.requirements}
    for module in sorted(imported):
        names = [name for name in _package_names_for(module) if name in listed or name in _TEST_HELPERS]
        if names and not needs.has(names[0]):
            needs.add(*listed.get(names[0], (Requirement(names[0]), "the tests' imports")))
    if "pkg_resources" in missing and not given:
        needs.add(Requirement("setuptools<81"), "the tests' imports")  # Later ones lack it.
    if command:
        if not needs.has("django"):
            needs.add(*listed.get("django", (Requirement("django"), "the test command")))
        return needs
    _discover_unittest(source, settings, needs)
    plugins = [] if given else _needed_plugins(settings, tests)
    if "--cov" in str(settings.get("addopts")):  # A part of the suite would never reach a coverage gate.
        needs.options.append("--cov-fail-under=0")
    for name in ["pytest", *plugins, *_set_up_django(source, tests, needs)]:
        if not needs.has(name):
            usual = (Requirement(name), "pytest's settings")
            needs.add(*(usual if given else listed.get(name, usual)))
    return needs


def imports(text: str) -> set[str]:
    """Return the top-level modules that the code `text` imports, without those of the standard library."""
    return {first or second for first, second in _IMPORT.findall(text)} - sys.stdlib_module_names


def possible_packages(modules: Iterable[str]) -> set[str]:
    """Return the names of all packages that might provide one of `modules`."""
    return {name for module in modules for name in _package_names_for(module)}


def source_modules(paths: Iterable[str]) -> list[str]:
    return [path for path in paths if path.endswith(".py") and not TEST_FILE.search(path)]


def _main_groups(groups: list[Group]) -> list[Group]:
    """Return the runtime and test groups, and the development ones too if the test groups lack pytest."""

    def named(pattern: re.Pattern[str]) -> list[Group]:
        return [group for group in groups if pattern.fullmatch(group.name.lower())]

    runtime = [group for group in groups if group.name == RUNTIME]
    tests = named(_TEST_GROUP) or [group for group in groups if _LIKE_TEST_GROUP.search(group.name.lower())][:1]
    is_thin = not any(name_in(found) == "pytest" for group in tests for found in group.requirements)
    is_thin = is_thin and not any(group.extras for group in tests)
    return runtime + tests + (named(_DEV_GROUP) if is_thin else [])


def _package_names_for(module: str) -> list[str]:
    """Return the names of packages that might provide `module`, the likeliest first."""
    name = canonicalize_name(module)
    guesses = [name, f"py{name}", f"python-{name}", f"{name}-py", f"django-{name}", name.removesuffix("s")]
    return [*_IMPORT_NAMES.get(module, ()), *guesses]


def _needed_plugins(settings: dict[str, object], tests: str) -> Iterator[str]:
    configured = " ".join(f"{key.lower()}= {value}" for key, value in settings.items())
    for plugin, (in_settings, in_tests) in _PLUGIN_SIGNS.items():
        if re.search(in_settings, configured) or (in_tests and re.search(in_tests, tests)):
            yield plugin
    for word in " ".join(strings(settings.get("required_plugins"))).split():
        if found := re.match(r"\w[\w.-]*", word):
            yield canonicalize_name(found[0])


def _set_up_django(source: ProjectTree, tests: str, needs: Needs) -> list[str]:
    """Give pytest-django the settings that the project names outside pytest's own. Return the packages for that."""
    if not django_command.USES_DJANGO.search(tests) or django_command.is_set_up_for_pytest(source):
        return []
    module, folder = django_command.settings_of(source)
    if not module:
        return []
    needs.test_env[django_command.SETTINGS] = module
    if folder:
        needs.test_env["PYTHONPATH"] = f"/sandbox/{source.folder}/{source.path(folder)}"
    return ["django", "pytest-django"]


def _discover_unittest(source: ProjectTree, settings: dict[str, object], needs: Needs) -> None:
    """Add an option that makes pytest collect tests.py and testfoo.py, as unittest does, if needed."""
    odd = (path for path in source.paths() if re.search(r"(?:^|/)(?:test[^_/][^/]*|test|[^/]*_tests)\.py$", path))
    if "python_files" not in settings and any(re.search(r"\bdef test", source.text(path)) for path in odd):
        needs.options.append("--override-ini=python_files=test*.py *_test.py *_tests.py")
