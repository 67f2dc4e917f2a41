"""Replace the validation of a candidate by a script, for tests of all that surrounds it."""

from dataclasses import dataclass, field

from pytest_commitarena.mining import miner
from pytest_commitarena.mining.outcomes import Outcome, SuiteHealth
from pytest_commitarena.tasks.model import Task, to_edits
from pytest_commitarena.tasks.recipe import Environment, Recipe


@dataclass
class Script:
    """What happens to each commit, by its title. One that is not named becomes a task at once."""

    rejections: dict = field(default_factory=dict)
    labels: dict = field(default_factory=dict)
    during: dict = field(default_factory=dict)
    """A function to call while it is being validated."""
    validated: list = field(default_factory=list)


def fix(name):
    """The files of a candidate that is like no other."""
    return {f"lib/{name}.py": f"{name} = 2\n", f"tests/test_{name}.py": "def test_it(): pass\n"}


def script_validation(monkeypatch, folder):
    """Return the `Script` that mining follows from now on, with an empty cache under `folder`."""
    script = Script()

    class Validation:
        stage = "following the script"

        def __init__(self, history, sandbox_config, settings, candidate, *_):
            self.candidate = candidate

        def outcome(self):
            one = self.candidate
            script.validated.append(one.title)
            script.during.get(one.title, lambda: None)()
            if one.title in script.rejections:
                return Outcome(one.commit, reason=script.rejections[one.title], detail="word " * 40 + "end")
            task = Task(
                **{name: getattr(one, name) for name in ("commit", "title", "date", "public_date", "tree", "split")},
                id="unnamed",
                root=one.root,
                kind="commit",
                runner=one.runner.name,
                prompt="",
                labels=script.labels.get(one.title, []),
                fail_to_pass=["test"],
                fix=to_edits(one.fix),
                environment=Environment(Recipe("3.12", leave_out=["mysqlclient"], services=["redis"])),
            )
            return Outcome(one.commit, task, health=SuiteHealth(1, 0))

    monkeypatch.setenv("COMMITARENA_CACHE", str(folder / "cache"))
    monkeypatch.setattr(miner, "Validation", Validation)
    return script
