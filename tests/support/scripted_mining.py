"""Replace the pipeline by a script, for tests of all that surrounds it."""

import signal
from dataclasses import dataclass, field

from pytest_commitarena.cli import main
from pytest_commitarena.mining import pipeline
from pytest_commitarena.mining.rejections import Outcome, SuiteHealth
from pytest_commitarena.tasks.model import Task, to_edits
from pytest_commitarena.tasks.recipe import Environment, Recipe
from tests.support.driving import Done


@dataclass
class Script:
    """What happens to each commit, by its title. One that is not named becomes a task at once."""

    rejections: dict = field(default_factory=dict)
    labels: dict = field(default_factory=dict)
    troubles: dict = field(default_factory=dict)
    during: dict = field(default_factory=dict)
    """A function to call while it is being validated."""
    validated: list = field(default_factory=list)


def fix(name):
    """The files of a candidate that is like no other."""
    return {f"lib/{name}.py": f"{name} = 2\n", f"tests/test_{name}.py": "def test_it(): pass\n"}


def script_validation(monkeypatch, folder):
    """Return the `Script` that mining follows from now on, with an empty cache under `folder`."""
    script = Script()

    def run(candidate, history, sandbox_config, suites, progress, test_writer):
        return pipeline.Result(decide(candidate, progress), candidate.hints, None, None, "")

    def decide(candidate, progress):
        title, progress.stage = candidate.title, "following the script"
        progress.trouble = script.troubles.get(title, "")
        script.validated.append(title)
        script.during.get(title, lambda: None)()
        if title in script.rejections:
            return Outcome(candidate.commit, reason=script.rejections[title], detail="word " * 40 + "end")
        copied = "commit", "parent", "title", "date", "public_date", "tree", "root", "split"
        task = Task(
            **{name: getattr(candidate, name) for name in copied},
            id="unnamed",
            kind="commit",
            runner=candidate.runner.name,
            prompt="",
            labels=script.labels.get(title, []),
            fail_to_pass=["test"],
            fix=to_edits(candidate.fix),
            environment=Environment(Recipe("3.12", leave_out=["mysqlclient"], services=["redis"])),
        )
        return Outcome(candidate.commit, task, health=SuiteHealth(1, 0))

    monkeypatch.setenv("COMMITARENA_CACHE", str(folder / "cache"))
    monkeypatch.setattr(pipeline, "run", run)
    return script


def mine_command(capsys, *arguments):
    """Run `commitarena mine` in this process."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        status = main(["mine", *map(str, arguments)])
    finally:
        signal.signal(signal.SIGTERM, handler)
    return Done(status, "".join(capsys.readouterr()))
