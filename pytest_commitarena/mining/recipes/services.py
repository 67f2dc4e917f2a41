"""Give a commit's tests the services, variables and tables that their failures show them to lack."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from pytest_commitarena.environments import services
from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.environments.services import Service, declared, migrations, symptoms
from pytest_commitarena.environments.services.declared import Declared
from pytest_commitarena.errors import BrokenTask, BuildError
from pytest_commitarena.mining import diagnosis, trial
from pytest_commitarena.scoring.runner import SuiteRun
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks.recipe import Recipe

_MAX_STEPS, _MAX_FAILURES = 12, 200


class Tried(NamedTuple):
    """An environment, with the result of running the tests in it."""

    task_env: TaskEnv
    run: SuiteRun

    def passed(self) -> int:
        return len(self.run.passed)

    def cause(self) -> str:
        """Return the commonest error of the run."""
        return diagnosis.suite_health(self.run).commonest_error


def with_needed_services(task_env: TaskEnv, run: Callable[[TaskEnv], SuiteRun], given: Recipe) -> Tried:
    """Call `run`, add what the failures ask for, and call it again. Return the best environment, with its result.

    An addition is kept only if more tests pass with it. While none passes, the last try is returned, whose error is
    the one left to fix. `given` is what the user set, and none of that is replaced. No migration is
    guessed without a sandbox, where it could reach a real database on this machine's network.
    """
    may_migrate = not given.migrate and task_env.sandbox_config.backend.name != "unconfined"
    result = run(task_env)
    best = Tried(task_env, result)
    tried = [task_env.task.environment.recipe]
    while result.ended != "time" and len(tried) <= _MAX_STEPS:
        recipe = _next_recipe(tried, given, task_env.source, _failure_texts(result), may_migrate)
        if recipe is None:
            break
        tried.append(recipe)
        try:
            task_env = trial.with_recipe(task_env, recipe)
            result = run(task_env)
        except BuildError:  # The server cannot be had. The advice for the refused connection says so.
            break
        except BrokenTask as error:
            result = SuiteRun(ended="not started", output=str(error), exit_code=1)
        if len(result.passed) > best.passed() or not best.passed():
            best = Tried(task_env, result)
    return best


def with_services_of(task_env: TaskEnv, other: Recipe) -> TaskEnv:
    """Return `task_env` with the services, commands and variables of `other`, whose results it is to take over."""
    own = task_env.task.environment.recipe
    recipe = dataclasses.replace(
        own,
        services=other.services or own.services,
        migrate=other.migrate or own.migrate,
        prepare=own.prepare or other.prepare,
        system_packages=own.system_packages or other.system_packages,
        test_env=other.test_env | own.test_env,
        memory=max(other.memory, own.memory),
    )
    with suppress(BuildError):  # A command of another commit need not work at this one.
        return task_env if recipe == own else trial.with_recipe(task_env, recipe)
    return trial.with_recipe(task_env, dataclasses.replace(recipe, prepare=own.prepare))


def _next_recipe(
    tried: Sequence[Recipe], given: Recipe, source: ProjectTree, failures: list[str], may_migrate: bool
) -> Recipe | None:
    """Return the last recipe with the next thing that `failures` ask for, or None if there is nothing new to try."""
    recipe = tried[-1]
    signs = symptoms.REFUSED, symptoms.UNKNOWN_HOST, symptoms.NO_VARIABLE, symptoms.HANG
    is_worth_reading = any(sign.search(text) for text in failures for sign in signs)
    named = source.cached(declared.read) if is_worth_reading else Declared()
    options = [
        _with_variables(recipe, named, failures),
        recipe if given.services else _with_services(recipe, named, failures),
        _with_local_hosts(recipe, named, failures),
        _with_role_and_database(recipe, failures),
    ]
    if not given.services and any(map(symptoms.NO_ACCESS.search, failures)):
        options += _with_other_accounts(recipe, source.cached(declared.read))
    if may_migrate and any(map(symptoms.NO_TABLE.search, failures)):
        options += [dataclasses.replace(recipe, migrate=command) for command in migrations.commands(source)]
    return next((option for option in options if option not in tried), None)


def _with_variables(recipe: Recipe, named: Declared, failures: list[str]) -> Recipe:
    """Add the variables that the failures miss and the project's files give.

    Only those are added, since CI's other variables might move a suite that runs on SQLite to a server.
    """
    names = {name for text in failures for name in symptoms.unset_variables(text, named.variables)}
    added = {name: named.on_loopback(name) for name in sorted(names)}
    return dataclasses.replace(recipe, test_env=added | recipe.test_env)


def _with_services(recipe: Recipe, named: Declared, failures: list[str]) -> Recipe:
    """Add the services that the failures could not reach and that we can start, at most one of each kind."""
    entries = list(recipe.services)
    for text in failures:
        found = symptoms.unreachable(text, named.services)
        running = [service.kind for service in map(services.parse, entries) if service]
        if found and found.kind and found.kind.package and found.kind not in running:
            one = found.declared
            account = (one.user, one.database, one.password) if one else ()
            entries.append(str(Service(found.kind, found.port, *account)))
    return dataclasses.replace(recipe, services=entries)


def _with_other_accounts(recipe: Recipe, named: Declared) -> Iterator[Recipe]:
    """Yield the recipe with each MySQL account that the project's files give."""
    for index, service in enumerate(map(services.parse, recipe.services)):
        for one in named.services:
            if service and service.kind is one.kind is services.MYSQL:
                entries = list(recipe.services)
                entries[index] = str(Service(service.kind, service.port, one.user, one.database, one.password))
                yield dataclasses.replace(recipe, services=entries)


def _with_local_hosts(recipe: Recipe, named: Declared, failures: list[str]) -> Recipe:
    """If a host could not be resolved, point the variables that name a service's container at the loopback."""
    if not (recipe.services and any(map(symptoms.UNKNOWN_HOST.search, failures))):
        return recipe
    local = {name: named.on_loopback(name) for name in named.variables}
    added = {name: value for name, value in local.items() if value != named.variables[name]}
    return dataclasses.replace(recipe, test_env=added | recipe.test_env)


def _with_role_and_database(recipe: Recipe, failures: list[str]) -> Recipe:
    """Have PostgreSQL create the user or the database that the failures say does not exist."""
    text = "\n".join(failures)
    role, database = symptoms.NO_ROLE.search(text), symptoms.NO_DATABASE.search(text)

    def amended(entry: str) -> str:
        service = services.parse(entry)
        if not (service and service.kind is services.POSTGRESQL and (role or database)):
            return entry
        user, name = role[1] if role else service.user, database[1] if database else service.database
        return str(dataclasses.replace(service, user=user, database=name))

    return dataclasses.replace(recipe, services=list(map(amended, recipe.services)))


def _failure_texts(run: SuiteRun) -> list[str]:
    """Return the text of each distinct failure of `run`, and its output if it did not start."""
    by_error: dict[str, str] = {}
    for test in diagnosis.failed_tests(run):
        error, detail = run.errors.get(test, ""), run.details.get(test, "")
        by_error.setdefault(error + detail[-300:], f"{error}\n{detail}")
    texts = [*run.broken.values(), *by_error.values(), diagnosis.start_failure(run)]
    return list(dict.fromkeys(filter(None, texts)))[:_MAX_FAILURES]
