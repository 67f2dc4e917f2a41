"""Of all that a project declares, choose what its tests need."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.languages.python import manifests
from pytest_commitarena.languages.python.manifests import TEST_FILE, strings
from pytest_commitarena.languages.python.provision import declared
from pytest_commitarena.languages.python.provision.declared import RUNTIME, Group, name_in

_TEST_GROUP = re.compile(r"(?:unit[-_]?|py)?test(?:s|ing)?")
_LIKE_TEST_GROUP = re.compile(r"(?:^|[\W_])test(?:s|ing)?(?:$|[\W_])")
_DEV_GROUP = re.compile(r"dev(?:el|elop|elopment)?|local|ci")
_IMPORT = re.compile(r"^[ \t]*(?:import|from)[ \t]+(\w+)|importorskip\(\s*[\"'](\w+)", re.MULTILINE)
_DJANGO_SETTINGS = re.compile(r"(?:DJANGO_SETTINGS_MODULE\W+|--settings[= ])([A-Za-z_][\w.]*)")
_TEST_SETTINGS = re.compile(r"\w+/(?:settings[/_]test(?:s|ing)?|test_settings)\.py")
_RUNNER_SCRIPT = re.compile(
    r"(?:^|/)(?:run[-_]?(?:unit[-_]?)?tests?|tests?[-_]?runner|quicktest|load_?tests|manage|tests?/(?:run|__main__))\.py$"
)
DJANGO_SCRIPT = "COMMITARENA_DJANGO_SCRIPT"
"""The variable that names the runner script from which `DJANGO_PLUGIN` takes the settings."""
DJANGO_PLUGIN = "commitarena_recorder.django_script"
DJANGO_RUNNER_PLUGIN = "commitarena_recorder.django_runner"
_OWN_TEST_RUNNER = re.compile(r"""^[ \t]*TEST_RUNNER\s*=\s*["'](?!django\.)(\w+)""", re.MULTILINE)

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


def choose(source: ProjectTree, groups: list[Group], missing: Collection[str], given: Sequence[str] = ()) -> Needs:
    """Return what the tests need: the runtime and test groups, or else the development ones, and what they use.

    With the user's `given` files and packages, only those count, and what it takes to run the tests under pytest.
    """
    groups = [group for group in groups if group.requirements or group.extras]
    paths = [path for path in source.paths() if TEST_FILE.search(path) or configures_django(path, source.text)]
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
    _discover_unittest(source, settings, needs)
    plugins = [] if given else _needed_plugins(settings, tests)
    for name in ["pytest", *plugins, *_set_up_django(source, settings, tests, needs)]:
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


def configures_django(path: str, read: Callable[[str], str]) -> bool:
    """Return whether `path` is a script that runs the tests with Django settings of its own making."""
    return bool(_RUNNER_SCRIPT.search(path) and re.search(r"(?m)^[^#\n]*settings\.configure\(", read(path)))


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


def _set_up_django(source: ProjectTree, settings: dict[str, object], tests: str, needs: Needs) -> Iterator[str]:
    """Set `needs` up for a suite written for Django's own runner, and yield the packages to run it under pytest."""
    paths = source.paths()
    is_set_up = "django_settings_module" in str(settings).lower() or any(
        "settings.configure(" in source.text(path) for path in paths if path.endswith("conftest.py")
    )
    if is_set_up:
        return
    own = (path for path in paths if path.count("/") <= 2 and not re.match(r"(?:example|demo|doc|vendor)\w*/", path))
    runners = [path for path in own if configures_django(path, source.text)]
    module = None
    if re.search(r"\b(?:django|rest_framework)\.test", tests):
        places, usual = ["tox.ini", "pyproject.toml"], []
        if not runners:  # Beside a runner script, these are mostly about an example project.
            scripts = [path for path in paths if re.fullmatch(r"(?:\w+/)?(?:manage|run_?tests)\.py", path)]
            places += ["Makefile", *sorted(scripts, key=len)]
            usual = ["tests.settings", "tests.test_settings", "test_settings"]
            usual += [path.removesuffix(".py").replace("/", ".") for path in paths if _TEST_SETTINGS.fullmatch(path)]
        named = [found[1] for path in places for found in _DJANGO_SETTINGS.finditer(source.text(path))]
        module = _settings_module(source, [*named, *usual])
    if module:
        needs.test_env |= module
        if _has_own_test_runner(source):
            needs.options += ["-p", DJANGO_RUNNER_PLUGIN]
    elif runners:
        needs.test_env[DJANGO_SCRIPT] = min(runners, key=lambda path: (path.endswith("manage.py"), len(path), path))
        needs.options += ["-p", DJANGO_PLUGIN]
    if module or runners:
        yield from ("django", "pytest-django")


def _has_own_test_runner(source: ProjectTree) -> bool:
    """Return whether Django's settings name a class of the project as `TEST_RUNNER`."""
    modules = [path for path in source.paths() if path.endswith(".py")]
    own = {part.removesuffix(".py") for path in modules for part in path.split("/")[:2]}
    return any(own.intersection(_OWN_TEST_RUNNER.findall(source.text(path))) for path in modules if "settings" in path)


def _settings_module(source: ProjectTree, modules: list[str]) -> dict[str, str] | None:
    """Return the variables that select the first of `modules` that the project has."""
    paths = source.paths()
    for module in modules:
        stem = module.replace(".", "/")
        for path in paths:
            if found := re.fullmatch(rf"(\w+/)?{re.escape(stem)}(?:/__init__)?\.py", path):
                variables = {"DJANGO_SETTINGS_MODULE": module}
                if found[1]:
                    variables["PYTHONPATH"] = f"/sandbox/{source.folder}/{source.path(found[1])}"
                return variables
    return None


def _discover_unittest(source: ProjectTree, settings: dict[str, object], needs: Needs) -> None:
    """Add an option that makes pytest collect tests.py and testfoo.py, as unittest does, if needed."""
    odd = (path for path in source.paths() if re.search(r"(?:^|/)(?:test[^_/][^/]*|test|[^/]*_tests)\.py$", path))
    if "python_files" not in settings and any(re.search(r"\bdef test", source.text(path)) for path in odd):
        needs.options.append("--override-ini=python_files=test*.py *_test.py *_tests.py")
