"""The Python API. Its names are exported by the package itself."""

from __future__ import annotations

import dataclasses
import os
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pytest_commitarena.attempt import AttemptRunner
from pytest_commitarena.contestants.base import ContextFile
from pytest_commitarena.errors import ArenaError, InputError
from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.models.gateway import Gateway
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.plugin import issue_tasks
from pytest_commitarena.plugin.given_away import without_given_away
from pytest_commitarena.registry import Registry
from pytest_commitarena.runs import resolution
from pytest_commitarena.runs.result import Attempt, Result
from pytest_commitarena.runs.service import AttemptService
from pytest_commitarena.runs.stored import StoredRun
from pytest_commitarena.scoring import hidden_tests
from pytest_commitarena.settings import Settings, loader
from pytest_commitarena.tasks import sources
from pytest_commitarena.tasks.model import NO_ISSUE, Task, with_limits
from pytest_commitarena.util import cache, private_paths

PathLike = str | os.PathLike[str]


class Budget:
    """One cap in USD for all the calls of `run_task` and `mine` that are given it, from any threads.

    The other limits are for each attempt, and have the defaults of the settings of their names.
    """

    def __init__(
        self,
        max_cost: float = Settings.max_cost,
        *,
        max_steps: int = Settings.max_steps,
        max_tokens: int | None = Settings.max_tokens,
        max_time: float = Settings.max_time,
    ) -> None:
        self._limits = {"max_cost": max_cost, "max_steps": max_steps, "max_tokens": max_tokens, "max_time": max_time}
        self._ledger = Ledger(loader.from_keywords(self._limits).max_cost)
        self._gateways: dict[str, Gateway] = {}
        self._lock = threading.Lock()

    @property
    def max_cost(self) -> float:
        """The cap, in USD."""
        return self._ledger.cap

    @property
    def spent(self) -> float:
        """What counts against the cap so far, in USD."""
        return self._ledger.spent

    def __repr__(self) -> str:
        return f"<Budget: ${self.spent:.4f} of ${self.max_cost:g} spent>"

    def _with_limits(self, settings: Mapping[str, object]) -> dict[str, object]:
        """Return `settings` with this budget's limits. Raises `InputError` if they set one themselves."""
        if taken := self._limits.keys() & settings.keys():
            raise InputError(f"`{min(taken)}` belongs to the budget: pass budget=Budget({min(taken)}=...).")
        return {**settings, **self._limits}

    def _gateway(self, endpoint: Endpoint | None) -> Gateway:
        """Return the gateway for an endpoint, so that threads that call one model share its queue.

        A model that was refused gets a new gateway, and so another chance.
        """
        key = cache.digest(endpoint and dataclasses.asdict(endpoint))
        with self._lock:
            known = self._gateways.get(key)
            if known is None or any(queue.refusal for queue in known.queues.values()):
                self._gateways[key] = Gateway(self._ledger, [endpoint] if endpoint else [])
            return self._gateways[key]


def load_tasks(path: PathLike, **settings: object) -> list[Task]:
    """Return the tasks in a tasks.json, its folder, or a folder of task folders. `tasks=[...]` adds more of these."""
    chosen = loader.from_keywords(settings)
    return sources.load([Path(path).expanduser(), *chosen.tasks], chosen, Registry(chosen).conventions)


def run_task(
    task: Task,
    model: str,
    *,
    budget: Budget | None = None,
    context: ContextFile | None = None,
    price: tuple[float, ...] | None = None,
    api_base: str | None = None,
    api_key_env: str | None = None,
    params: Mapping[str, Any] | None = None,
    **settings: object,
) -> Result:
    """Make one attempt, and store nothing. `settings` are those of the docs, such as `sandbox="docker"`.

    Raises `ArenaError` for what is refused before any work. A fault after that is a result, with the
    verdict `error`.
    """
    budget = budget or Budget()
    chosen = loader.from_keywords({**budget._with_limits(settings), "price": price and {model: price}})
    entry = loader.ContestantConfig(
        model, None, api_base, api_key_env, chosen.price.get(model), params=dict(params or {})
    )
    if chosen.prompt == "issue" and not task.issue:
        raise InputError(NO_ISSUE.format(f"{task.id} has no"))
    private_paths.add(task.repo, task.folder)  # A program may have built the task itself.
    registry = Registry(chosen)
    if chosen.prompt == "issue":
        [task] = issue_tasks.examined([task], [], chosen, registry)
        if reason := hidden_tests.why_unfair(task, registry.conventions):
            raise InputError(f"{task.id} is left out with `prompt=issue`, as {reason}. Run it with the tests shown.")
    resolved = resolution.resolve_contestant(entry, chosen, registry.contestant, connect=True, context=context)
    without_given_away([task], [resolved.spec], chosen.repo, registry.conventions)
    gateway, tasks = budget._gateway(resolved.endpoint), [with_limits(task, chosen)]
    controller = AttemptService(gateway, tasks, [resolved.spec], clone=chosen.repo, conventions=registry.conventions)
    with cache.temporary_memo() as memo:
        sandbox_config = registry.sandbox_config(memo)
        attempt = Attempt(task.id, model, 1, resolved.spec.harness_hash)
        return AttemptRunner(controller, registry, lambda: sandbox_config).run(attempt, resolved.spec)


def mine(
    repo: PathLike,
    *,
    out: PathLike | None = None,
    budget: Budget | None = None,
    api_base: str | None = None,
    api_key_env: str | None = None,
    params: Mapping[str, Any] | None = None,
    **settings: object,
) -> list[Task]:
    """Find and return the tasks in a repository's history, newest first. With `out`, add them to that tasks file.

    `budget`, `api_base`, `api_key_env` and `params` are for the models that help, such as `describe_with`'s. If a
    report or a test is left unwritten, as at the cap, `ArenaError` is raised. Another call pays only for the rest.
    """
    from pytest_commitarena.mining.miner import MiningRequest, open_miners
    from pytest_commitarena.mining.pool import Pool, ProgressListener
    from pytest_commitarena.mining.prompts.bug_reports.writing import ReportWriting

    if budget:
        settings = budget._with_limits(settings)
    names = [str(settings.get(key) or "").strip() for key in loader.HELPERS]
    if any(names) and isinstance(settings.get("price"), tuple):
        settings["price"] = dict.fromkeys(filter(None, names), settings["price"])  # As `run_task` takes it.
    chosen = loader.from_keywords({**settings, "repo": repo, "out": out})

    def find(name: str) -> loader.ContestantConfig:
        price = chosen.price.get(name)
        return loader.ContestantConfig(name, None, api_base, api_key_env, price, params=dict(params or {}))

    deadline = chosen.time_budget and time.monotonic() + chosen.time_budget
    registry, ledger = Registry(chosen), budget._ledger if budget else Ledger(chosen.max_cost)
    config = loader.with_helpers(chosen, find)
    request = MiningRequest(
        config, registry.runners_for_mining(), registry.sandbox_config, registry.runner, registry.conventions, ledger
    )
    writing = ReportWriting([request], ledger)
    with ExitStack() as locks:
        miners, errors = open_miners([request], chosen.out, keep=out is not None, locks=locks)
        for error in errors.values():
            raise error
        Pool(miners, chosen, ProgressListener()).run(deadline)
        if miners[0].error:
            raise miners[0].error
        writing.write(miners[0])
        if miners[0].test_writer and miners[0].test_writer.fault:
            raise ArenaError(miners[0].test_writer.unfinished())
    return miners[0].tasks


def load_run(*folders: PathLike) -> list[Result]:
    """Return the result that counts for each attempt in one run folder, or in several taken as one run."""
    private_paths.add(*folders)
    return [stored.whole() for stored in StoredRun([Path(folder).expanduser() for folder in folders]).attempts]
