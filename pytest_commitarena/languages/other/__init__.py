"""Every language without a folder of its own: the user's command writes JUnit XML. A test's unit is its class."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from xml.etree.ElementTree import Element

from pytest_commitarena.environments.base import BuiltEnvironment, EnvironmentRequest, ProjectTree
from pytest_commitarena.environments.from_setup import build_from_setup
from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.sandbox.base import Backend
from pytest_commitarena.scoring.outcomes import TestReport, note_reports
from pytest_commitarena.scoring.runner import FAILURES, Outcome, Runner, SuiteRequest, SuiteRun
from pytest_commitarena.scoring.supervision import SupervisedSuite
from pytest_commitarena.tasks import splits
from pytest_commitarena.tasks.model import Task, TestPaths
from pytest_commitarena.tasks.recipe import Environment
from pytest_commitarena.util import trees
from pytest_commitarena.util.files import decode_path, encode_path
from pytest_commitarena.util.trees import Changes, File, Tree

MAX_REPORT_MB = 64
_BUILD_FILES = re.compile(
    r"(?:^|/)(?:(?:GNU)?[Mm]akefile|[^/]*\.mk|CMakeLists\.txt|meson\.build|pom\.xml|mvnw|gradlew|[^/]*\.gradle(?:\.kts)?"
    r"|gradle\.properties|build\.(?:sbt|xml)|Cargo\.(?:toml|lock)|Gemfile(?:\.lock)?|Rakefile|\.rspec|mix\.exs"
    r"|package(?:-lock)?\.json|\.mocharc[^/]*|composer\.(?:json|lock)|phpunit\.xml[^/]*|[^/]*\.(?:[cf]sproj|sln)"
    r"|junit-platform\.properties|nextest\.toml|libs\.versions\.toml|(?:\.cargo|\.mvn|gradle/wrapper)/.*)$"
)
_TAGS: dict[str, Outcome] = {
    **dict.fromkeys(["failure", "error", "flakyFailure", "flakyError"], "failed"),
    "skipped": "skipped",
}


class JUnit(Runner):
    """The runner for any language: it runs the user's command, and reads the JUnit XML that it writes."""

    name = "junit"

    def root_of(self, tree: Tree, path: str) -> str | None:
        """Return the top of the repository. The command runs there, unless the setting `root` says otherwise."""
        return ""

    def split(self, tree: Tree) -> TestPaths:
        return splits.with_support_folders(tree, BUILT_IN.test_files, BUILT_IN)

    def is_test_config(self, source: ProjectTree, environment: Environment, path: str, file: File | None) -> bool:
        """Return whether `path` is a build file, or a script that the test command names."""
        is_build_script = f"/{path}".endswith("/build.rs") and path.replace("build.rs", "Cargo.toml") in source.tree
        if is_build_script or _BUILD_FILES.search(path):
            return True
        is_named = path in map(source.path, re.findall(r"[\w./-]+", environment.recipe.command))
        is_program = path in source.tree and source.tree[path].mode == trees.EXECUTABLE
        return is_named and (is_program or bool(re.search(r"\.sh$|test|check|spec|run|\bci\b", path.lower())))

    def environments(self, backend: Backend, env_request: EnvironmentRequest) -> Iterator[Environment]:
        recipe = env_request.recipe
        yield Environment(dataclasses.replace(recipe, sources=["`setup`"] if recipe.setup else []))

    def prepare(
        self, backend: Backend, environment: Environment, source: ProjectTree, tests: Changes
    ) -> BuiltEnvironment:
        return build_from_setup(backend, environment.recipe, source, tests, _BUILD_FILES.search)

    def command(self, task: Task, tests: Sequence[str]) -> str:
        """Return the user's test command, whichever tests are asked for."""
        return task.environment.recipe.command

    def run(self, request: SuiteRequest) -> SuiteRun:
        """Run the command in a fresh sandbox, and read its reports. It always runs the whole suite."""
        recipe = request.task.environment.recipe
        with request.open({}) as workspace:
            stream = SupervisedSuite(workspace, request)
            # What `setup` or the model built must look older than the source, and the reports newer than all else.
            built = b"\0".join(
                encode_path(path)
                for path in [*workspace.built.generated, *request.new]
                if path not in request.protected
            )
            start = f"{stream.home}/start"
            ageing = f"xargs -0 touch -c -t 200001010000 -- /dev/null/none; touch {start}; sleep 0.02"
            workspace.sandbox.run(ageing, timeout=60, cwd=workspace.folder, stdin=built)
            seen, run = stream.watch(recipe.command), stream.run
            files = _reports(workspace, start, recipe.reports)
        note_reports(run, list(_test_reports(files)))
        has_failures = any(outcome in FAILURES for outcome in run.outcomes.values())
        if not run.outcomes and run.ended == "complete":
            run.ended = "not started"
            run.output += "\nThe command wrote no JUnit XML with a test in it. Check `test-command` and `junit-xml`."
        elif seen.exit_code and not has_failures:  # As when a later module does not compile.
            run.broken["."] = run.output[-4000:]
        return run


def _reports(workspace: Workspace, start: str, patterns: Sequence[str]) -> list[bytes]:
    """Return the XML files that this run wrote, by path. Older ones are ignored, so a change cannot bring its own."""
    from wcmatch import glob

    command = f"find . -type f -cnewer {start} -iname '*.xml' -size -{MAX_REPORT_MB}M -print0 2>/dev/null"
    listing = workspace.run(command, timeout=120, keep=16 << 20).output
    paths = [decode_path(path[2:]) for path in listing.split(b"\0") if path]
    wanted = [pattern.removeprefix("./") for pattern in patterns]
    wanted += [f"{pattern.rstrip('/')}/**" for pattern in wanted]
    paths = glob.globfilter(paths, wanted or "**", flags=glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB)
    # A build may copy a test's own XML files, and those are no reports.
    copies = {file.data for file in workspace.source.tree.values()} if not patterns else set()
    found = workspace.sandbox.get(workspace.cwd, sorted(filter(trees.is_safe_path, paths)), 512 << 20)
    return [
        file.data
        for path, file in sorted(found.items())
        if file.data not in copies or workspace.source.path(path) in workspace.source.tree
    ]


def _test_reports(files: Sequence[bytes]) -> Iterator[TestReport]:
    """Yield the outcomes in JUnit XML files. Each `testcase` is a test, and its failed retries lie inside it."""
    for place, (suite, case) in enumerate(pair for data in files for pair in _cases(data)):
        unit = case.get("classname") or suite.get("name") or "tests"
        title, seconds = f"{unit.replace('::', '.')}::{case.get('name', '')}", 0.0
        with suppress(ValueError):
            seconds = min(abs(float(case.get("time", "0"))), 1e6)
        has_run = case.get("status", "run").lower() not in ("notrun", "disabled", "skipped")
        yield TestReport(title, place, "passed" if has_run else "skipped", seconds=seconds)
        for part in case:
            if part.tag in _TAGS:
                yield TestReport(title, place, _TAGS[part.tag], f"{part.get('message', '')}\n{part.text or ''}")


def _cases(data: bytes) -> Iterator[tuple[Element, Element]]:
    """Yield each test case of one JUnit XML file, after its suite. Any other XML is ignored."""
    from defusedxml import ElementTree

    try:
        top = ElementTree.fromstring(data.lstrip())
    except (ElementTree.ParseError, ValueError, LookupError):
        return
    for suite in top.iter() if top.tag in ("testsuites", "testsuite") else ():
        for case in suite.iterfind("testcase"):
            yield suite, case


RUNNERS = (JUnit(),)
