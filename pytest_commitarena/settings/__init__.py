"""Declare every setting, once. Its pytest flag, CLI flag, YAML key, default and docs row all come from here.

The declaration also says what the setting is part of: see `Option`. Code that needs "all the limits" or "all that a
task folder may set" asks `names_where`, and keeps no list.

Each pytest run on the machine imports this module, so it imports next to nothing.
"""

from __future__ import annotations

import dataclasses
import datetime
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pytest_commitarena.errors import InputError
from pytest_commitarena.settings import values

Shape = Literal["one", "switch", "commas", "paths", "words", "repeated", "pairs"]
_DAY = 86_400

REASONING_REPLY, PLAIN_REPLY = 32_000, 8192
"""The tokens for one reply where `max_tokens` is unset: for a model that may reason, and for one that does not."""


class Option(NamedTuple):
    """The declaration of one setting: how it is written and parsed, and what it is part of."""

    parse: Callable[[str], object]
    shape: Shape = "one"
    """How many values it takes, and how they are written."""
    group: str = ""
    metavar: str = ""
    help: str = ""
    multiline: bool = False
    """In a YAML file, a list stands for the lines of its one value."""
    per_contestant: bool = False
    """An entry under `models` may set it for that contestant alone."""
    identity: Literal["value", "hash"] | None = None
    """A change starts a new row of the leaderboard. Of a long or secret value, only the hash is stored.

    None, false and an empty list are left out of the identity. A new setting needs one of these as its default, or
    every stored row would be paid for again.
    """
    limit: bool = False
    """The run folder keeps its value for a resume. A limit is also per contestant and part of the identity."""
    recipe: str | None = None
    """The field of a task's `Recipe` that it fills."""
    in_task_folder: bool = False
    """A task folder's task.yaml may set it."""
    private: bool = False
    """Its value is free text that may hold a credential, so neither run.json nor a report has it."""

    def read(self, texts: Sequence[str], place: str, folder: Path = Path()) -> object:
        """Parse one text for each use of the flag. Lists add up, and the last of a single value wins.

        Relative paths start at `folder`.
        """
        if self.shape == "paths":
            texts = [part for text in texts for part in values.split_paths(text, folder)]
        if self.shape == "commas":
            texts = [part for text in texts for part in text.split(",") if part.strip()]
        if self.shape == "pairs":
            return dict(self._parse_pair(text, place) for text in texts)
        parsed: list[Any] = [self._parse_value(text, place) for text in texts]
        if self.shape == "words":
            return tuple(word for words in parsed for word in words)
        found = tuple(folder / value if isinstance(value, Path) else value for value in parsed)
        return found[-1] if self.shape in ("one", "switch") else found

    def for_argparse(self) -> dict[str, Any]:
        """Return the keyword arguments for `add_argument`. The flag only collects texts, which `read` parses."""
        if self.shape == "switch":
            return {"action": "append_const", "const": "true", "help": self.help}
        return {"action": "append", "metavar": self.metavar, "help": self.help.replace("%", "%%")}

    def _parse_pair(self, text: str, place: str) -> tuple[str, object]:
        key, equals, value = text.partition("=")
        if not (equals and key.strip()):
            raise InputError(f"{place} must be written {self.metavar}, not {text[:80]!r}.")
        return key.strip(), self._parse_value(value, place)

    def _parse_value(self, text: str, place: str) -> object:
        try:
            return self.parse(text)
        except ValueError as expected:
            raise InputError(f"{place} needs {expected}, not {text[:80]!r}.") from None


def _group(group: str) -> Callable[..., Any]:
    """Return the function that declares the settings of one group, which is a heading in the help and the docs."""

    def declare(
        default: object, metavar: str, parse: Callable[[str], object], help: str, shape: Shape = "one", **roles: Any
    ) -> Any:
        """Return a dataclass field that carries the setting's `Option`. `roles` are the other fields of that."""
        option = Option(parse, shape, group, metavar, help, **roles)
        if option.limit:
            option = option._replace(per_contestant=True, identity="value")
        metadata = {"option": option}
        if shape == "pairs":
            return dataclasses.field(default_factory=dict, metadata=metadata)
        return dataclasses.field(default=default, metadata=metadata)

    return declare


_general, _run, _model, _agent, _report, _sandbox, _mine, _environment = map(
    _group, ("General", "Running", "Models", "Outside agents", "Reporting", "Sandboxes", "Mining", "Environments")
)
_seconds = values.number(0.1, 7 * _DAY)


# fmt: off
@dataclasses.dataclass(repr=False, eq=False)
class Settings:
    """The value of every setting for one command. A class attribute, such as `Settings.cpus`, is the default."""

    config: Path | None = _general(None, "FILE", values.path,
        "the settings file (default: commitarena.yaml, if there is one)")
    out: Path | None = _general(None, "PATH", values.path,
        "the run folder (default: runs/<timestamp>); an existing one resumes. For `mine`, the tasks file")
    plugins: tuple[str, ...] = _general((), "MODULE", values.text,
        "modules or .py files with hooks, comma-separated", "commas")

    models: tuple[str, ...] = _run((), "A,B", values.text,
        "litellm names or aliases, comma-separated; builtin/gold and builtin/noop are free controls",
        "commas")
    tasks: tuple[Path, ...] = _run((), "PATH", values.path,
        "a tasks.json, its folder, or a folder of task folders; several are comma-separated", "paths")
    repo: str | None = _run(None, "PATH_OR_URL", values.text,
        "a repository to mine; with `tasks`, the clone that holds their code")
    prompt: str = _run("tests", "MODE", values.one_of("tests", "issue"),
        "tests, the failing tests with their output; or issue, the task's bug report, with the new tests hidden",
        identity="value")
    quoted_fixes: bool = _run(False, "", values.switch,
        "with `prompt=issue`, also run the tasks whose issue quotes the fix", "switch")
    repeat: int = _run(1, "N", values.whole(1, 10_000), "attempts for each task and contestant")
    shard: tuple[int, int] | None = _run(None, "I/N", values.shard,
        "run one slice of the tasks, with its share of the cap")
    no_confirm: bool = _run(False, "", values.switch, "do not compare each pass with the human fix", "switch")
    stop_early: bool = _run(False, "", values.switch,
        "stop paying for a model that is clearly behind, and for the run once the choice is settled", "switch")
    dry_run: bool = _run(False, "", values.switch, "list the items and estimate the cost", "switch")

    max_cost: float = _model(1.0, "USD", values.number(0),
        "the cap for the run folder, which keeps it, across workers and resumes. For `mine`, `update` and "
        "`compare`, the cap for one command")
    max_steps: int = _model(150, "N", values.whole(1, 10_000), "model calls for one attempt", limit=True)
    max_tokens: int | None = _model(None, "N", values.whole(1),
        f"tokens for one reply (default: {REASONING_REPLY:,}, or {PLAIN_REPLY:,} for a model that is known not to "
        "reason)", limit=True)
    max_time: float = _model(6000.0, "SECONDS", _seconds, "time for one attempt's calls and commands", limit=True)
    temperature: float | None = _model(None, "T", values.temperature,
        "from 0 to 2, or `unset` (default: none is sent, so the provider's own applies)", limit=True)
    harness: str = _model("agent", "NAME", values.name,
        "agent, with a bash tool; diff, one call for one diff; or claude-code, codex or mini-swe-agent",
        per_contestant=True, identity="value")
    agent_files: Path | None = _model(None, "PATH[@REV]", values.path,
        "a folder, or a revision of a repository, whose AGENTS.md, .claude, .mcp.json and so on replace the snapshot's",
        per_contestant=True, identity="hash")
    context_file: Path | None = _model(None, "FILE", values.path, "notes for the model, such as an AGENTS.md",
        per_contestant=True, identity="hash")
    context_mode: str = _model("both", "MODE", values.one_of("repo", "prompt", "both", "none"),
        "where the notes go: repo, prompt, both or none", per_contestant=True, identity="value")
    strip_context_files: bool = _model(False, "", values.switch,
        "take the repository's own AGENTS.md, CLAUDE.md and the like out of the workspace", "switch",
        per_contestant=True, identity="value")
    price: dict[str, tuple[float, ...]] = _model(None, "MODEL=IN,OUT[,CACHED]", values.price,
        "USD per million tokens (default: litellm's list)", "pairs")

    agent_version: str | None = _agent(None, "VERSION", values.version, "of the agent (default: the one we tested)",
        per_contestant=True, identity="value")
    agent_command: str | None = _agent(None, "COMMAND", values.text,
        "a shell command that starts any other agent; it gets the prompt as its input",
        per_contestant=True, identity="hash", private=True)
    agent_install: str | None = _agent(None, "COMMAND", values.text,
        "installs that agent under $COMMITARENA_AGENT; it has a network",
        per_contestant=True, identity="hash", private=True)
    side_models: tuple[str, ...] = _agent((), "A,B", values.text,
        "other models of the same provider that the agent may call, comma-separated", "commas",
        per_contestant=True, identity="value")

    cutoff: dict[str, datetime.date] = _report(None, "MODEL=DATE", values.date,
        "the end of a model's training data (default: its release date)", "pairs")
    min_pass_rate: float | None = _report(None, "RATE", values.rate,
        "a gate: every model must fix this share of the tasks, such as 0.6 or 60%")
    baseline: Path | None = _report(None, "RUN", values.path,
        "a gate: no model may do worse than in this run folder, by more than chance")
    gate_rate: str = _report("confirmed", "RATE", values.one_of("pass", "confirmed"),
        "what both gates count: confirmed, as the report does, or pass, which also counts passes with a counterexample")

    sandbox: str = _sandbox("auto", "NAME", values.name, "docker, bubblewrap, unconfined or auto")
    base_image: str | None = _sandbox(None, "IMAGE", values.text,
        "the Docker image that environments build on (default: python:<version>-slim)")
    cpus: float = _sandbox(2.0, "N", values.number(0.1), "processors for one sandbox", limit=True)
    memory: int = _sandbox(2 << 30, "SIZE", values.size, "memory for one sandbox, its files included", limit=True)
    command_timeout: float = _sandbox(120.0, "SECONDS", _seconds, "time for one of the model's commands", limit=True)
    test_timeout: float = _sandbox(20.0, "SECONDS", _seconds,
        "time for one test; mining stores it, longer where the human fix needs that")
    suite_timeout: float = _sandbox(1800.0, "SECONDS", _seconds, "time for the suite, stored likewise")

    rev: str = _mine("HEAD", "REV", values.text, "the branch, tag or commit whose history is read")
    since: datetime.date | None = _mine(None, "DATE", values.date, "the first day to mine")
    until: datetime.date | None = _mine(None, "DATE", values.date, "the last day to mine")
    scan: int | None = _mine(None, "N", values.whole(1),
        "the most commits to look at, newest first (default: as many as `max-tasks` needs)")
    max_tasks: int = _mine(10, "N", values.whole(1), "stop at this many tasks, for each repository")
    labels: str | None = _mine(None, "EXPRESSION", values.text,
        "take only the tasks whose labels match, such as 'not feature'; `mine` also takes it as -m")
    time_budget: float | None = _mine(None, "TIME", values.duration,
        "stop mining after this long, such as 600, 20m or 1h, and keep what was found")
    min_lines: int | None = _mine(None, "N", values.whole(1),
        "the fewest source lines that a fix must add and remove. It makes the next two defaults ten times as large")
    max_lines: int = _mine(200, "N", values.whole(1), "the most source lines that a fix may add and remove")
    max_files: int = _mine(5, "N", values.whole(1), "the most source files that a fix may change")
    issues: str | None = _mine(None, "SOURCE", values.text,
        "store each fix's issue, from `origin`, a project's URL on GitHub or GitLab, or a folder of text files")
    describe_with: str | None = _mine(None, "MODEL", values.text,
        "have this model write a bug report for each task that has no issue; it never sees the fix")
    write_tests_with: str | None = _mine(None, "MODEL", values.text,
        "for `mine`: have this model write the test for a fix that came without one; it sees the fix")
    setup_with: str | None = _mine(None, "MODEL", values.text,
        "for `mine`: have this model repair a recipe that does not work; it never sees the fix")
    jobs: int | None = _mine(None, "N", values.whole(1, 1024),
        "commits to validate at once (default: one for each core)")
    whole_suites: bool = _mine(False, "", values.switch,
        "run the whole suite three times for each task, instead of sharing one run between commits", "switch")
    retry: bool = _mine(False, "", values.switch,
        "validate again the commits that were left out before, as after fixing this machine", "switch")
    why: str | None = _mine(None, "COMMIT", values.name, "show why a commit was left out, with its log")

    root: str | None = _environment(None, "FOLDER", values.folder,
        "the project's folder in the repository (default: the nearest project above the changed tests)")
    runner: str | None = _environment(None, "NAME", values.name,
        "pytest, django, go, node, vitest, jest, mocha, cargo, maven, gradle or junit (default: detected)")
    image: str | None = _environment(None, "NAME_OR_FILE", values.text,
        "use the team's Docker image as it is: a name, or the repository's Dockerfile[#STAGE] or devcontainer.json",
        recipe="image")
    python: str | None = _environment(None, "VERSION", values.python,
        "such as 3.12 (default: one that fits the commit); `current` is this Python with pytest alone",
        recipe="python", in_task_folder=True)
    leave_out: tuple[str, ...] = _environment((), "A,B", values.name,
        "dependencies that are not installed, comma-separated", "commas", recipe="leave_out", in_task_folder=True)
    requirements: tuple[str, ...] = _environment((), "FILE_OR_PACKAGE", values.text,
        "a requirements file of the project, or a package, to install in place of those that are detected",
        "repeated", recipe="given_requirements", in_task_folder=True)
    setup: str | None = _environment(None, "COMMAND", values.text,
        "a shell command that installs what detection misses; it has a network",
        multiline=True, recipe="setup", in_task_folder=True, private=True)
    prepare: tuple[str, ...] = _environment((), "COMMAND", values.text,
        "a shell command that adds files which the tests need; it runs once for each task, with no network",
        "repeated", recipe="prepare", private=True)
    test_args: tuple[str, ...] = _environment((), "ARGS", values.arguments,
        "arguments that say what the suite is, such as \"tests/unit -m 'not slow'\"", "words",
        recipe="test_args", private=True)
    test_command: str | None = _environment(None, "COMMAND", values.text,
        "for any other language: a shell command that runs the tests and writes JUnit XML. With "
        "`runner: django`, the project's own command",
        recipe="command", private=True)
    check_command: tuple[str, ...] = _environment((), "COMMAND", values.text,
        "a shell command, such as a type check, that must succeed with a change if it does with the human fix; "
        "models can read it",
        "repeated", recipe="check_commands", private=True)
    junit_xml: tuple[str, ...] = _environment((), "PATTERN", values.text,
        "where that command writes it, such as 'target/**/TEST-*.xml' (default: any XML file in the project)",
        "repeated", recipe="reports")
    system_packages: tuple[str, ...] = _environment((), "A,B", values.package,
        "system packages that the tests need, comma-separated", "commas",
        recipe="system_packages", in_task_folder=True)
    test_env: dict[str, str] = _environment(None, "NAME=VALUE", str,
        "a variable for the tests; models can read it", "pairs", recipe="test_env", in_task_folder=True, private=True)
    services: tuple[str, ...] = _environment((), "SERVICE", values.text,
        "postgresql, redis, mysql, mongodb, or a command that starts a service and returns when it is ready",
        "repeated", recipe="services", in_task_folder=True, private=True)
    migrate: str | None = _environment(None, "COMMAND", values.text,
        "a shell command that prepares the services' data, such as 'alembic upgrade head'; it has no network",
        multiline=True, recipe="migrate", in_task_folder=True, private=True)

    given: tuple[str, ...] = ()
    """The fields that a flag or the file set."""
    unselected: tuple[str, ...] = ()
    """The aliases, models and side models of the file's entries that `models` left out."""
# fmt: on


OPTIONS: dict[str, Option] = {
    field.name: field.metadata["option"] for field in dataclasses.fields(Settings) if field.metadata
}


def names_where(condition: Callable[[Option], object]) -> tuple[str, ...]:
    return tuple(name for name, option in OPTIONS.items() if condition(option))


def limit_names() -> tuple[str, ...]:
    return names_where(lambda option: option.limit)


def task_folder_names() -> tuple[str, ...]:
    return names_where(lambda option: option.in_task_folder)


def flag(field: str) -> str:
    """Return a setting's name as users write it, such as `max-cost` for `max_cost`."""
    return field.replace("_", "-")


def read_flags(texts: Mapping[str, Sequence[str] | None], prefix: str) -> dict[str, Any]:
    """Parse the flags that were used, and return their values by field. `prefix` starts a flag's name in errors."""
    used = {field: found for field in OPTIONS if (found := texts.get(field))}
    return {field: OPTIONS[field].read(found, prefix + flag(field)) for field, found in used.items()}
