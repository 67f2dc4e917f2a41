"""Read what builds and tests printed, and name the real cause of a rejection."""

from __future__ import annotations

import dataclasses
import difflib
import itertools
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from pytest_commitarena.environments import failures
from pytest_commitarena.environments.base import ProjectTree, read_text
from pytest_commitarena.environments.services import declared, migrations, symptoms
from pytest_commitarena.errors import BuildError
from pytest_commitarena.mining import rejections
from pytest_commitarena.mining.candidates import Candidate
from pytest_commitarena.mining.rejections import Outcome, Reason, Rejected, SuiteHealth
from pytest_commitarena.scoring.outcomes import failure_output
from pytest_commitarena.scoring.runner import FAILURES, SuiteRun, function_of, unit_of
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import to_changes
from pytest_commitarena.tasks.repos.repository import Repository
from pytest_commitarena.util import trees
from pytest_commitarena.util.text import printable, shorten, some

_EXCEPTION = re.compile(r"[\w.]+(?:Error|Exception)\b")
_MESSAGE_START = re.compile(rf"(?:E\s+)?(?:{_EXCEPTION.pattern}|(?:\w+\.)+[A-Z]\w*:|Failed: |assert )")
_ERROR_LINE = re.compile(r"^(?:E\s.*|.*(?:Error\b|\berror\b|No such file|not found|does not exist).*)$", re.MULTILINE)
_MAX_LINE, _MAX_LISTED, _NEAR_CHARS = 2000, 50, 2000


def with_cause(outcome: Outcome, candidate: Candidate, repository: Repository) -> Outcome:
    """Return a rejection that names the submodule, Docker, the service or the tables that its log shows to lack."""
    detail, log = outcome.detail, outcome.log
    if outcome.reason not in (Reason.NO_ENVIRONMENT, Reason.NO_START, Reason.FAILS_AFTER):
        return outcome
    tree = repository.view(candidate.tree)
    source = ProjectTree(candidate.tree, tree, candidate.root, conventions=candidate.conventions)
    errors = "\n".join([detail, *_ERROR_LINE.findall(log)])
    if lacking := _lacking_submodules(source, repository.submodules(candidate.tree), errors):
        detail = printable(f"{some(lacking)}: {detail}")
        return dataclasses.replace(outcome, reason=Reason.NO_SUBMODULE, detail=detail, lasting=False, remedy=None)
    if outcome.reason == Reason.NO_ENVIRONMENT:
        return outcome
    if symptoms.NO_DOCKER.search(detail):
        return dataclasses.replace(outcome, reason=Reason.NEEDS_DOCKER)
    # The detail is one line, and may be cut before the port. The log says the rest.
    is_unreachable = re.search(r"(?i)connect|Timeout", detail) or symptoms.UNKNOWN_HOST.search(detail)
    place = log.find(detail[:200])  # Other failures, further off, may name other servers.
    near = log[max(place - _NEAR_CHARS, 0) : place + _NEAR_CHARS] if place >= 0 else log
    if is_unreachable and (service := symptoms.unreachable(f"{detail}\n{near}", declared.read(source).services)):
        detail = printable(f"needs {service}: {detail}")
        return dataclasses.replace(outcome, detail=detail, remedy=rejections.service_remedy(service))
    if symptoms.NO_TABLE.search(detail) and migrations.FAILED not in log and (found := migrations.commands(source)):
        detail = printable(f"needs tables, which `{found[0]}` may create: {detail}")
        return dataclasses.replace(outcome, detail=detail, remedy=rejections.migration_remedy(found[0]))
    return outcome


def _lacking_submodules(source: ProjectTree, fetched: Mapping[str, str], errors: str) -> list[str]:
    """Return the submodules that were not fetched, and whose folder `errors` name as a part of a path or a module."""
    listed = re.findall(r"^[ \t]*path[ \t]*=[ \t]*(\S.*)$", read_text(source.tree, ".gitmodules"), re.MULTILINE)
    lacking = {path.strip() for path in listed} - fetched.keys()
    if lacking:  # An entry may have outlived its submodule, whose files are now the repository's own.
        lacking -= trees.folders(source.tree)
    names = {path: re.escape(posixpath.basename(path)) for path in sorted(lacking)}
    return [path for path, name in names.items() if re.search(rf"""[/.'"]{name}(?![\w-])|\s{name}/""", errors)]


def no_environment(detail: str, log: str, *errors: BuildError) -> Rejected:
    lasting = all(error.lasting for error in errors)
    if failures.most_telling(errors).lasting:
        return Rejected(Reason.NO_ENVIRONMENT, detail, log, lasting)
    # This machine is at fault. The error says what it lacks, and no setting would help.
    return Rejected(Reason.NO_ENVIRONMENT, detail, log, lasting, remedy="")


def explain_no_environment(errors: Sequence[BuildError]) -> str:
    """Return the most telling error's cause, and any toolchain that was missing, as the build may work with that."""
    explanation = explain_build_error(failures.most_telling(errors))
    for error in errors:
        if isinstance(error, failures.MissingToolchain) and str(error) not in explanation:
            explanation += f" Also, {error}"
    return explanation


def explain_build_error(error: BuildError) -> str:
    """Return a build error's message, followed by the cause that its log gives."""
    output = re.sub(r"\A.*\n?(?:\$ .*\n)*", "", error.log)  # The log starts with the lines of its command.
    lacking = failures.lacking(output)
    if lacking and lacking in str(error):
        return str(error)
    cause = f"It lacks {lacking}." if lacking else failures.conflict(output)
    # An installer lists its causes from the outermost inwards, but a build's own exception says more than any.
    inner = re.findall(r"cause: (.*)", output) if "Traceback" not in output else []
    cause = cause or (inner[-1] if inner else error_line(output))
    return str(error) if cause in str(error) else f"{error} {cause}"


def failed_tests(run: SuiteRun) -> list[str]:
    return [test for test, outcome in run.outcomes.items() if outcome in FAILURES]


def has_failures(run: SuiteRun) -> bool:
    """Return whether a test failed, a file could not be loaded, or the run did not complete."""
    return bool(run.broken or run.ended != "complete" or failed_tests(run))


def start_failure(run: SuiteRun) -> str:
    """Return the output of a suite that did not start, and "" for one that did."""
    return run.output if run.ended == "not started" else ""


def suite_health(run: SuiteRun) -> SuiteHealth:
    failed = failed_tests(run)
    errors = [run.errors.get(test, "") for test in failed] + list(run.broken.values())
    lines = Counter(map(error_line, errors or [start_failure(run)]))
    commonest = lines.most_common(1)[0][0]
    return SuiteHealth(len(run.passed), len(failed), sorted(run.broken), commonest, round(run.duration, 1))


def nothing_fixed(after: SuiteRun) -> Rejected:
    """Return the rejection that says why no test went from failing to passing. `after` is the run with the fix."""
    if after.shadowing_imports:
        return Rejected(Reason.INSTALLED_COPY, after.shadowing_imports[0])
    if has_failures(after):
        log = "\n\n".join([*list(after.broken.values())[:5], failure_output(after, failed_tests(after), 12_000)])
        return Rejected(Reason.FAILS_AFTER, suite_health(after).commonest_error, log)
    if after.passed:
        return Rejected(Reason.PASSES_BEFORE)
    return Rejected(Reason.NOT_RUN, error_line(next(iter(after.details.values()), "")), after.output)


def error_line(text: str) -> str:
    """Return the line of a log that most likely names the fault. Only one of over 2,000 characters is shortened."""
    lines = [line.strip() for line in printable(text).splitlines() if line.strip()]
    migration = [line for line in lines if migrations.FAILED in line]
    error_lines = [
        line for line in lines if re.search(r"^E\s|\w(?:Error|Exception)\b|\berror\b|\bERR(?:OR\b|_|!)", line)
    ]
    line = re.sub(r"^E\s+", "", (migration or _exception_lines(lines)[-1:] or error_lines or lines or [""])[0])
    # Cargo's first line says only what it was doing. Its causes follow, the innermost last.
    causes = [cause for heading, cause in itertools.pairwise(lines) if heading == "Caused by:"]
    if causes and causes[-1] != line:
        line = f"{line}: {causes[-1]}"
    return " ".join(shorten(line, _MAX_LINE).splitlines())


def _exception_lines(lines: Sequence[str]) -> list[str]:
    """Return the first line of each exception's message. A traceback that a message quotes is searched too."""
    found, is_in_message = [], False
    is_one_message = bool(lines and _MESSAGE_START.match(lines[0])) and not any(line.startswith("E ") for line in lines)
    for index, line in enumerate(lines):
        is_marked = bool(re.match(r"E(?:\s|$)", line))
        if "Traceback (" in line or not (is_marked or is_one_message):
            is_in_message = False
        if not is_in_message and (_MESSAGE_START if is_marked or not index else _EXCEPTION).match(line):
            found.append(line)
            is_in_message = is_marked or is_one_message
    return found


def not_run(skipped: Mapping[str, str]) -> Rejected:
    lines = [f"{test} is skipped: {reason or 'it gives no reason'}" for test, reason in sorted(skipped.items())]
    return Rejected(Reason.NOT_RUN, lines[0], "\n".join(lines[1:_MAX_LISTED]))


def skipped_new_tests(task_env: TaskEnv, run: SuiteRun) -> dict[str, str]:
    """Return each skipped test that the commit adds or changes, with its reason. It may be the one to show the bug."""
    skipped = [test for test, outcome in run.outcomes.items() if outcome in ("skipped", "evaded")]
    if not skipped:
        return {}
    conventions = task_env.conventions
    names = {_name_of(test, conventions) for test in run.outcomes}
    changed: set[str] = set()
    for path, file in to_changes(task_env.task.tests).items():
        old = task_env.parent.tree.get(path)
        if file:
            changed |= _changed_tests(old.data if old else b"", file.data, names, conventions)
    return {
        test: " ".join(printable(run.details.get(test, "")).split()).removeprefix("Skipped: ")
        for test in skipped
        if test == unit_of(test) or _name_of(test, conventions) in changed  # A whole file can be skipped.
    }


def _changed_tests(before: bytes, after: bytes, names: Collection[str], conventions: Conventions) -> set[str]:
    """Return those of the tests' `names` whose title, definition, decorators or body differ in the two files."""
    old, new = (data.decode(errors="replace").splitlines() for data in (before, after))
    definitions: list[tuple[int, str]] = []
    for number, line in enumerate(new):
        definitions += [(number, name) for name in conventions.defined_names(line) if name in names]
    titles = [name for name in names if " " in name]
    changed: set[str] = set()
    for operation, _, _, start, end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if operation == "equal":
            continue
        added = "\n".join(new[start:end]).strip()
        changed |= {title for title in titles if title in added}
        inside = [name for number, name in definitions if start <= number < end]
        if inside:
            changed.update(inside)
        elif added.startswith("@") or _ends_among_decorators(new[:start], conventions):
            changed.update([name for number, name in definitions if number >= end][:1])
        else:
            changed.update([name for number, name in definitions if number < start][-1:])
    return changed


def _ends_among_decorators(lines: list[str], conventions: Conventions) -> bool:
    """Return whether a decorator is nearer to the end than a definition, as before a row of parameters."""
    for line in reversed(lines):
        if line.lstrip().startswith("@"):
            return True
        if conventions.defined_names(line):
            break
    return False


def _name_of(test: str, conventions: Conventions) -> str:
    """Return a test's own name or title, without its file, class and parameters."""
    return re.split(r"::| > ", function_of(test, conventions))[-1]
