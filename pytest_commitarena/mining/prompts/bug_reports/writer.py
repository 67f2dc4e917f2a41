"""Get one task's report from a model: ask, review, ask again a few times, and keep the best.

Each reply is kept in the cache as it arrives, so that none is paid for twice.
"""

from __future__ import annotations

import dataclasses
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pytest_commitarena.errors import ArenaError, DiskFull, TooLarge
from pytest_commitarena.mining.prompts.bug_reports import request, review
from pytest_commitarena.mining.prompts.bug_reports.new_tests import NewTests
from pytest_commitarena.mining.prompts.bug_reports.review import Reviewer
from pytest_commitarena.mining.prompts.issues import with_issue
from pytest_commitarena.models import endpoints
from pytest_commitarena.models.chat import ChatRequest, Message
from pytest_commitarena.models.gateway import Gateway
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.models.session import ModelSession
from pytest_commitarena.settings import Settings
from pytest_commitarena.settings.loader import ContestantConfig
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import WRITTEN_BY, Issue, Task, to_changes
from pytest_commitarena.util import cache, records
from pytest_commitarena.util.text import shorten
from pytest_commitarena.util.trees import Tree

MAX_REPLIES = 3
"""How often one model is asked for one task's report."""
_LEAST_MATERIAL = 2000


class NoReport(ArenaError):
    """None of a model's replies for a task was a report."""


@dataclass(frozen=True)
class Draft:
    """One reply, as it came."""

    text: str
    is_cut_off: bool = False


@dataclass
class Drafts:
    """All that one writer wrote for one task."""

    failures: str
    """What the tests printed without the fix."""
    replies: list[Draft] = field(default_factory=list)
    is_finished: bool = False
    """Whether one of them has become the task's report. The writer is not asked after that."""


class Writer:
    """A model that writes bug reports under a cap. Any number of threads may use it."""

    def __init__(self, entry: ContestantConfig, settings: Settings, ledger: Ledger, conventions: Conventions) -> None:
        """Raises `InputError` if the model's key is missing or its price is unknown. It makes no paid call."""
        self.model, self._conventions = entry.model, conventions
        self.endpoint = endpoint = endpoints.connect(entry, needs_tools=False)
        self._identity = entry.model, endpoints.canonical_address(entry.model, endpoint.api_base), entry.params
        self._gateway = Gateway(ledger, [endpoint])
        self._settings = dataclasses.replace(settings, **entry.overrides)
        self._max_tokens = self._settings.max_tokens or endpoints.affordable_reply(
            endpoint, endpoints.default_reply(endpoint), ledger.cap
        )
        self.closed = threading.Event()
        """Once it is set, no further call is made."""

    @property
    def is_unusable(self) -> bool:
        """Whether the provider has refused the model, or has kept failing."""
        queue = self._gateway.queues[self.endpoint.label]
        return bool(queue.refusal) or queue.is_down

    def has_written(self, task: Task) -> bool:
        """Return whether the cache holds this writer's finished report for `task`."""
        stored = _read_drafts(self._drafts_file(task))
        return bool(stored and stored.is_finished)

    def write(self, task: Task, parent: Tree, run_tests: Callable[[], str], *, retry: bool) -> Task:
        """Return `task` with a report as its issue. Replies that the cache holds are not asked for again.

        `run_tests` returns the tests' output without the fix. With `retry`, replies that were no report are forgotten.
        Raises `NoReport`, `TooLarge`, `BudgetExhausted` or `ProviderError`.
        """
        path = self._drafts_file(task)
        with cache.lock(path.stem):  # Another process may be writing the same report.
            stored = _read_drafts(path)
            if stored is None:
                self._gateway.require_ready(self._session(task))
                stored = Drafts(run_tests())
            tests = NewTests(task, parent, stored.failures, self._conventions)
            reviewer = Reviewer(tests, to_changes(task.fix))

            def review_of(draft: Draft) -> review.Review:
                return reviewer.review(draft.text, is_cut_off=draft.is_cut_off)

            if retry and not any(review_of(draft).body for draft in stored.replies):
                stored = Drafts(stored.failures)
            while not stored.is_finished and all(review_of(draft).faults for draft in stored.replies):
                if len(stored.replies) >= MAX_REPLIES:
                    break
                stored.replies.append(self._ask(task, tests, [(draft, review_of(draft)) for draft in stored.replies]))
                _write_drafts(path, stored)
            best = min(reversed(stored.replies), key=lambda draft: review_of(draft).rank)
            found = review_of(best)
            if not found.body:
                raise NoReport(
                    f"None of {MAX_REPLIES} replies was a report. {found.faults[0].partition('. ')[0]}. "
                    "Choose another model, or ask again with --retry; for replies that are cut off, raise `max-tokens`."
                )
            if not stored.is_finished:
                _write_drafts(path, dataclasses.replace(stored, is_finished=True))
        labels = {"issue_hidden_name": bool(found.missing), "issue_copies_tests": found.copies_tests}
        issue = Issue(WRITTEN_BY + self.model, found.title, found.body)
        return with_issue(task, parent, issue, self._conventions, [label for label in labels if labels[label]])

    def _ask(self, task: Task, tests: NewTests, earlier: list[tuple[Draft, review.Review]]) -> Draft:
        """Ask for the report, after the `earlier` replies and their faults. If the prompt overflows, show less."""
        later: list[Message] = []
        for draft, found in earlier:
            later.append({"role": "assistant", "content": shorten(draft.text.strip(), review.MAX_BODY) or "(nothing)"})
            later.append({"role": "user", "content": review.feedback(found)})
        # Half the window is left for the reply, and a token of code has about three characters.
        room = max(min(request.MAX_MATERIAL, self.endpoint.window or request.MAX_MATERIAL), _LEAST_MATERIAL)
        while room >= _LEAST_MATERIAL:
            messages = [{"role": "user", "content": request.first_request(tests, room)}, *later]
            reply = self._gateway.chat(self._session(task), ChatRequest(messages))
            if reply.kind != "overflow":
                return Draft(str(reply.message.get("content") or ""), reply.kind == "cut off")
            room //= 2
        raise TooLarge(f"Even a short prompt overflows the window of {self.model}. Lower `max-tokens`.")

    def _drafts_file(self, task: Task) -> Path:
        """It depends on neither the task's id nor its tasks file."""
        start = re.sub(r"\W", "", task.commit or "")[:8]
        key = cache.digest(task.commit, task.tree, task.root, self._identity)
        return cache.folder("bug-reports") / f"{start}-{key}.json"

    def _session(self, task: Task) -> ModelSession:
        name, settings = f"bug report for {task.id}", self._settings
        return ModelSession(
            name, self.endpoint.label, self._max_tokens, settings.temperature, settings.max_time, closed=self.closed
        )


def _read_drafts(path: Path) -> Drafts | None:
    """Return the drafts in a file, or None if it is missing or damaged."""
    with suppress(FileNotFoundError, ValueError):
        return records.loads(Drafts, path.read_bytes())
    return None


def _write_drafts(path: Path, drafts: Drafts) -> None:
    try:
        records.write_atomically(path, records.dumps(drafts).encode())
    except OSError as error:
        raise DiskFull.at(path, error) from None
