"""Name the real cause of a rejection whose tests failed: a submodule, Docker, a service or missing tables."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping

from pytest_commitarena.environments.base import ProjectTree, read_text
from pytest_commitarena.environments.services import declared, migrations, symptoms
from pytest_commitarena.mining import outcomes
from pytest_commitarena.mining.history import Candidate
from pytest_commitarena.mining.outcomes import Rejected
from pytest_commitarena.tasks.repository import Repository
from pytest_commitarena.util import trees
from pytest_commitarena.util.text import printable, some

_ERROR_LINE = re.compile(r"^(?:E\s.*|.*(?:Error\b|\berror\b|No such file|not found|does not exist).*)$", re.MULTILINE)


def with_cause(rejection: Rejected, repository: Repository, candidate: Candidate) -> Rejected:
    """Return `rejection`, with a more exact reason or detail if its log and the project's files show one."""
    reason, detail, log = rejection.reason, rejection.detail, rejection.log
    if reason not in (outcomes.NO_ENVIRONMENT, outcomes.NO_START, outcomes.FAILS_AFTER):
        return rejection
    source = ProjectTree(candidate.tree, repository.view(candidate.tree), candidate.root)
    errors = "\n".join([detail, *_ERROR_LINE.findall(log)])
    if lacking := _lacking_submodules(source, repository.submodules(candidate.tree), errors):
        return Rejected(outcomes.NO_SUBMODULE, printable(f"{some(lacking)}: {detail}"), log, lasting=False)
    if reason == outcomes.NO_ENVIRONMENT:
        return rejection
    if symptoms.NO_DOCKER.search(detail):
        return Rejected(outcomes.NEEDS_DOCKER, detail, log, lasting=rejection.lasting)
    # The detail is one line, and may be cut before the port. The log says the rest.
    is_unreachable = re.search(r"(?i)connect|Timeout", detail) or symptoms.UNKNOWN_HOST.search(detail)
    if is_unreachable and (service := symptoms.unreachable(f"{detail}\n{log}", declared.read(source).services)):
        detail = f"needs {service}: {detail}"
    elif symptoms.NO_TABLE.search(detail) and migrations.FAILED not in log and (found := migrations.commands(source)):
        detail = f"needs tables, which `{found[0]}` may create: {detail}"
    return Rejected(reason, printable(detail), log, lasting=rejection.lasting)


def _lacking_submodules(source: ProjectTree, fetched: Mapping[str, str], errors: str) -> list[str]:
    """Return the submodules that were not fetched, and whose folder `errors` name as a part of a path or a module."""
    listed = re.findall(r"^[ \t]*path[ \t]*=[ \t]*(\S.*)$", read_text(source.tree, ".gitmodules"), re.MULTILINE)
    lacking = {path.strip() for path in listed} - fetched.keys()
    if lacking:  # An entry may have outlived its submodule, whose files are now the repository's own.
        lacking -= {folder for path in source.tree for folder in trees.parents(path)}
    names = {path: re.escape(posixpath.basename(path)) for path in sorted(lacking)}
    return [path for path, name in names.items() if re.search(rf"""[/.'"]{name}(?![\w-])|\s{name}/""", errors)]
