"""Build a run from only the fields that are listed here, for a report that may leave the company.

Any other field gets its default, so a new one is private until someone lists it. The report is written from the copy
in the usual way, and no format has to know what is left out.
"""

from __future__ import annotations

import datetime
import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any

from pytest_commitarena.contestants import predictions
from pytest_commitarena.contestants.outside import programs
from pytest_commitarena.models.cutoffs import GIVEN, Cutoff
from pytest_commitarena.report.analysis.provenance import by_repository, competing_test_writers
from pytest_commitarena.runs.identity import HIDDEN
from pytest_commitarena.runs.manifest import Manifest, StoredRow
from pytest_commitarena.runs.result import LEFT_OUT, Result
from pytest_commitarena.runs.stored import Selection, Stored, StoredRun
from pytest_commitarena.sandbox import NAMES
from pytest_commitarena.settings import OPTIONS
from pytest_commitarena.tasks.comparison import fingerprint
from pytest_commitarena.tasks.model import CHECK, LABELS, WRITTEN_BY, Edit, Issue, Task, TestPaths
from pytest_commitarena.tasks.recipe import Environment, Recipe

_RESULT_FIELDS = (
    *("attempt", "verdict", "passed", "confirmed", "cost_usd", "carried_usd", "cached_cost_usd"),
    *("tokens_in", "tokens_out", "tokens_cached", "steps", "wall_time_s", "temperature", "max_tokens"),
    *("cut_off_replies", "cut_prompts", "repeated_commands", "still_failing_count", "broken_count"),
    *("similarity", "verbatim_tokens", "changed_lines", "human_changed_lines", "lacked_ripgrep", "is_cost_known"),
)
"""These are copied as they are. `Anonymiser._result` names those that are replaced."""
_LIMITS = ("max_steps", "max_tokens", "max_time", "command_timeout", "temperature", "cpus", "memory")
_NUMBERS_IN_IDENTITY = (*_LIMITS, "context_window", "strip_context_files")

_HARNESSES = ("agent", "diff", "none", programs.COMMAND, *programs.known())
_STOP_REASONS = (
    *("done", "max_steps", "max_time", "no_progress", "cut_off", "context_overflow", "agent_failed"),
    *("broke_workspace", "provider_error", "budget", "error", "interrupted", LEFT_OUT),
)
_IDENTITY_KEYS = (*OPTIONS, "api_base", "params", "context_window", "fingerprint")
_SETTING_WORDS = ("tests", "issue", "repo", "prompt", "both")
"""The values of the settings `prompt` and `context-mode`."""

_PARAMS = (
    *("temperature", "top_p", "top_k", "min_p", "seed", "max_tokens", "max_completion_tokens", "timeout"),
    *("frequency_penalty", "presence_penalty", "repetition_penalty", "repeat_penalty", "num_ctx", "num_predict"),
    *("reasoning_effort", "reasoning", "effort", "summary", "verbosity", "output_config", "service_tier"),
    *("thinking", "think", "type", "enabled", "budget_tokens", "thinking_budget", "enable_thinking"),
    *("parallel_tool_calls", "tool_choice", "extra_body", "chat_template_kwargs", "options"),
)
_PARAM_WORDS = (
    *("none", "minimal", "low", "medium", "high", "xhigh", "max", "enabled", "disabled", "adaptive"),
    *("auto", "default", "required", "flex", "priority", "concise", "detailed"),
)
_PACKAGES = ("python", "pytest-commitarena", "pytest", "pytest-xdist", "litellm", "uv")
_MACHINE_WORDS = ("Linux", "Darwin", "x86_64", "amd64", "aarch64", "arm64")

_MODEL_NAME = re.compile(r"\w[\w .:@+=,()|-]*(?:/\w[\w .:@+=,()|-]*){0,4}")
_PRIVATE_IN_A_MODEL_NAME = re.compile(
    r"""(?:^|/)(?:arn:|ft:|projects/|accounts/(?!fireworks/))  # An account's own deployment or fine-tuned model.
    | (?:^|[/@])[\w-]+(?:\.[\w-]+)*\.[a-z]{2,}(?::\d+)?/  # A host, such as a private registry.
    | (?:^|[/@])[\w.-]+:\d+/ | :\d{4,5}$ | \d+(?:\.\d+){3}  # A host with a port, or an IP address.
    | \.(?:com|net|org|io|ai|dev|cloud|corp|internal|local|lan|example)$ | @[\w-]+\.[a-z]  # A host or an email address.
    | :ft- | /(?:home|users|mnt|data|opt|srv|var)/  # An older fine-tuned model, or a folder.
    """,
    re.VERBOSE | re.IGNORECASE,
)
_NOTE = "The full report has a note on {}, which is left out here."


class Anonymiser:
    """Makes anonymous copies of runs. Use one for a run and its baseline, so that equal things stay equal."""

    def __init__(self) -> None:
        self._numbers: dict[str, dict[Hashable, int]] = defaultdict(dict)

    def copy(self, run: StoredRun) -> StoredRun:
        """Return a copy of `run` that gives the same figures. Its attempts are in the same order."""
        names = {name: self._display_name(name, row) for name, row in run.contestants.items()}
        repositories = self._repository_names(run)
        oldest_first = sorted(run.tasks.values(), key=lambda task: (str(task.public_date), task.id))
        writers = {name: self._model(name) for name in competing_test_writers(run)}
        tasks = {task.id: self._task(task, repositories[task.id], writers) for task in oldest_first}
        copy = StoredRun([])
        copy.is_anonymous = True
        copy.manifests = [self._manifest(manifest) for manifest in run.manifests]
        copy.tasks = {tasks[name].id: tasks[name] for name in run.tasks}
        copy.contestants = {names[name]: self._row(row) for name, row in run.contestants.items()}
        copy.attempts = [
            Stored(
                self._result(stored.result, tasks[stored.result.task_id].id, names[stored.result.contestant]),
                folder=None,
                round=stored.round,
                was_left_out=stored.was_left_out,
                issue=self._issue(stored.issue),
            )
            for stored in run.attempts
        ]
        copy.spent = {names[name]: usd for name, usd in run.spent.items()}
        copy.unaccounted_usd = run.unaccounted_usd
        copy.newest = {names[name]: names[newest] for name, newest in run.newest.items()}
        copy.replaced = {names[name] for name in run.replaced}
        copy.current = {names[name] for name in run.current}
        copy.selection = _selection(run)
        return copy

    def cutoffs(self, given: Mapping[str, Cutoff], run: StoredRun) -> dict[str, Cutoff]:
        """Return the cutoffs that were given for `run`, under the names that its copy has."""
        rows = run.contestants
        return {
            self._display_name(name, rows[name]) if name in rows else self._model(name): cutoff
            for name, cutoff in given.items()
        }

    def _number(self, kind: str, value: Hashable) -> int:
        seen = self._numbers[kind]
        return seen.setdefault(value, len(seen) + 1)

    def _pseudonym(self, kind: str, value: object) -> str:
        """Return a name such as `hash-2`, which is equal for equal values. An empty value gives an empty text."""
        return f"{kind}-{self._number(kind, repr(value))}" if value else ""

    def _model(self, name: str) -> str:
        return name if is_model_name(name) else self._pseudonym("hidden-model", name)

    def _part(self, title: str) -> str:
        kind = next((kind for kind in ("skill", "MCP server", "settings") if title.startswith(f"{kind} ")), "notes")
        return f"{kind} {self._number(kind, title)}"

    def _harness(self, name: str) -> str:
        return name if name in _HARNESSES else self._pseudonym("harness", name)

    def _display_name(self, name: str, row: StoredRow) -> str:
        if name == row.label:
            return self._model(name)
        added = name.removeprefix(f"{row.label}+")
        if added in (row.harness, row.model):
            added = self._harness(added) if added == row.harness else self._model(added)
        elif not re.fullmatch("[0-9a-f]{6}", added):
            added = self._pseudonym("row", row.key)
        return f"{self._model(row.label)}+{added}"

    def _repository_names(self, run: StoredRun) -> dict[str, str]:
        """Return, by task id, a pseudonym for its repository. They sort as the real names do."""
        groups = by_repository(run.tasks.values())
        width = len(str(len(groups)))
        return {task: f"repository-{number:0{width}}" for number, one in enumerate(groups, 1) for task in one.tasks}

    def _task(self, task: Task, repository: str, writers: Mapping[str, str]) -> Task:
        day = task.public_date and datetime.datetime.combine(task.public_date.date(), datetime.time(), datetime.UTC)
        is_folder = task.kind == "folder"
        return Task(
            id=f"task-{self._number('task', task.id):03}",
            kind="folder" if is_folder else "commit",
            runner="",
            prompt="",
            repo=None if is_folder else repository,
            public_date=day,
            labels=[label for label in task.labels if label in LABELS],
            size=task.size,
            test_writer=task.test_writer and writers.get(task.test_writer, HIDDEN),
            tree=f"{self._number('content', fingerprint(task)):040}",  # The gates compare tasks by content.
            check=[Edit(CHECK, "100755", text="")] if is_folder else [],
            fix_diff=_if_any(task.fix_diff),
            split=TestPaths(),
            environment=Environment(Recipe()),
        )

    def _issue(self, issue: Issue | None) -> Issue | None:
        if issue is None:
            return None
        source = WRITTEN_BY + self._model(issue.writer) if issue.writer else HIDDEN
        return Issue(source, title="", body=self._pseudonym("report", (issue.title, issue.body)))

    def _result(self, result: Result, task_id: str, contestant: str) -> Result:
        """Return a result with its numbers and its verdict. Of the texts that are counted, only the count remains."""
        return Result(
            **{name: getattr(result, name) for name in _RESULT_FIELDS},
            task_id=task_id,
            contestant=contestant,
            model=self._model(result.model),
            harness=self._harness(result.harness),
            harness_hash=self._pseudonym("settings", result.harness_hash),
            prompt_hash=self._pseudonym("prompt", result.prompt_hash),
            environment_hash=self._pseudonym("environment", result.environment_hash),
            pins_hash=self._pseudonym("pins", result.pins_hash),
            stop_reason=_one_of(_STOP_REASONS, result.stop_reason),
            sandbox=_one_of(NAMES, result.sandbox),
            finished_at=_timestamp(result.finished_at),
            message=_if_any(result.message),
            patch=_if_any(result.patch),
            still_failing=[self._pseudonym("test", name) for name in result.still_failing],
            broken=[self._pseudonym("test", name) for name in result.broken],
            loaded={self._part(title): uses for title, uses in result.loaded.items()},
            ignored_test_edits=[HIDDEN for _ in result.ignored_test_edits],
            worth_a_look=[HIDDEN for _ in result.worth_a_look],
            counterexamples=[HIDDEN for _ in result.counterexamples],
        )

    def _row(self, row: StoredRow) -> StoredRow:
        label = self._model(row.label)
        return StoredRow(
            label=label,
            model=self._model(row.model),
            harness=self._harness(row.harness),
            harness_hash=self._pseudonym("settings", row.harness_hash),
            limits={name: value for name, value in row.limits.items() if name in _LIMITS and _is_number(value)},
            context=self._pseudonym("notes", row.context) or None,
            api_base=self._pseudonym("address", row.address) or None,
            params_hash=self._pseudonym("params", row.params_hash),
            price=_price(row.price),
            cutoff=_cutoff(row.cutoff),
            version=row.version and _version(row.version),
            params=_params(row.params),
            identity=dict(self._identity(row.identity)),
            parts=row.parts and {self._part(title): self._pseudonym("part", one) for title, one in row.parts.items()},
            note=row.note and _NOTE.format(f"the limits of {label}"),
        )

    def _identity(self, values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
        """Yield the settings of a row's identity. Pseudonyms keep it visible in which of them two rows differ."""
        for name, value in values.items():
            if name == "harness":
                yield name, self._harness(value)
            elif name in _IDENTITY_KEYS:
                is_public = (name in _NUMBERS_IN_IDENTITY and _is_number(value)) or value in _SETTING_WORDS
                yield name, value if is_public else self._pseudonym("address" if name == "api_base" else "value", value)

    def _manifest(self, manifest: Manifest) -> Manifest:
        cap = manifest.settings.get("max_cost", 0)
        return Manifest(
            is_cut_short=manifest.is_cut_short,
            started=_timestamp(manifest.started),
            command=_if_any(manifest.command),
            settings={
                "max_cost": cap if _is_number(cap) else 0,
                "describe_with": _if_any(manifest.settings.get("describe_with")),
                "tasks": _if_any(manifest.settings.get("tasks")),
            },
            contestants=[self._row(row) for row in manifest.contestants],
            versions={name: _version(text) for name, text in manifest.versions.items() if name in _PACKAGES},
            hardware=_hardware(manifest.hardware),
            note=manifest.note and _NOTE.format("this run"),
        )


def names_with_a_repository(run: StoredRun) -> list[str]:
    """Return the models' names that an anonymous copy keeps although they hold the name of one of the repositories."""
    repositories = {f" {_words(group.name.rpartition('/')[2])} " for group in by_repository(run.tasks.values())}
    names = {name for row in run.contestants.values() for name in (row.label, row.model) if is_model_name(name)}
    return sorted(name for name in names if any(repository in f" {_words(name)} " for repository in repositories))


def is_model_name(name: str) -> bool:
    """Return whether a model's name or alias is only a name, and holds no path, address or account."""
    is_private = name.startswith(predictions.PREFIX) or _PRIVATE_IN_A_MODEL_NAME.search(name)
    return bool(_MODEL_NAME.fullmatch(name)) and not is_private


def _selection(run: StoredRun) -> Selection | None:
    """Return a run's selection. An expression stays if each of its words is a built-in label or in a model's name."""
    if run.selection is None:
        return None
    rows = [row for manifest in run.manifests for row in manifest.contestants]
    models = [name.lower() for row in rows for name in (row.label, row.model) if is_model_name(name)]

    def shown(expression: str, names: Sequence[str]) -> str:
        words = set(re.findall(r"[^\s()]+", expression.lower())) - {"and", "or", "not", *LABELS}
        return expression if all(any(word in name for name in names) for word in words) else HIDDEN

    return Selection(shown(run.selection.keywords, models), shown(run.selection.labels, []), run.selection.all_attempts)


def _is_number(value: object) -> bool:
    return value is None or isinstance(value, int | float)


def _one_of(words: Collection[str], text: str) -> str:
    return text if not text or text in words else HIDDEN


def _timestamp(text: str) -> str:
    try:
        return datetime.datetime.fromisoformat(text).isoformat()
    except ValueError:
        return ""


def _version(text: str) -> str:
    """Return the numbers that a version starts with. The rest may name a private build."""
    found = re.match(r"\d+(?:\.\d+)*", text)
    return found[0] if found else HIDDEN


def _hardware(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value if _is_number(value) or value in _MACHINE_WORDS else HIDDEN
        for name, value in stored.items()
        if name in ("system", "machine", "cores", "memory_gb")
    }


def _price(text: str) -> str:
    found = re.match(
        r"\$[\d.e+-]+ in, \$[\d.e+-]+ out per million tokens(?: \((?:given|listed)\))?|counted as free|free", text
    )
    return found[0] if found else HIDDEN


def _cutoff(stored: Cutoff) -> Cutoff:
    """Return a cutoff's date, with a fixed text for its source, which may quote what a provider said."""
    if stored.date is None:
        return Cutoff()
    return Cutoff(stored.date, GIVEN if stored.is_given else "the date of its release or snapshot")


def _params(stored: Mapping[str, Any]) -> dict[str, Any]:
    shown = {name: _param(value) for name, value in stored.items() if name in _PARAMS}
    return shown if len(shown) == len(stored) else {**shown, "others": HIDDEN}


def _param(value: object) -> object:
    if isinstance(value, Mapping):
        return _params(value)
    return value if _is_number(value) or value in _PARAM_WORDS else HIDDEN


def _if_any(value: object) -> str:
    return HIDDEN if value else ""


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.lower()))
