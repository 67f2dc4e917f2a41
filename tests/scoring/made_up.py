"""A task whose suite runs are made up, for testing the verdict rule with no sandbox."""

import dataclasses
from types import SimpleNamespace

from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.tasks.model import Task, TestPaths
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util.trees import File

FIX, CHANGE = {"source": File(b"human")}, {"source": File(b"model")}


class MadeUpTaskEnv:
    """Answers with given runs. `changed` and `gold` are lists by the number of the try, whose last item repeats."""

    conventions, runner = BUILT_IN, None

    def __init__(self, unchanged, gold, changed, fix=FIX, tree=(), **fields):
        usual = {"id": "t", "kind": "commit", "runner": "any", "prompt": "", "tree": "0" * 40}
        task = Task(**usual, split=TestPaths(names=["*"]), environment=Environment(Recipe()))
        self.task = SimpleNamespace(**{field.name: getattr(task, field.name) for field in dataclasses.fields(task)})
        vars(self.task).update(fields)
        self.fix, self.tree, self.source = fix, dict(tree), SimpleNamespace(path=str)
        self.runs_of_change = []
        self._unchanged, self._gold, self._changed = unchanged, gold, changed

    def run(self, changes, only=None, *, again=0, alone=False, max_stops=None):
        if not changes:
            return self._unchanged
        if changes == CHANGE:
            self.runs_of_change.append(SimpleNamespace(only=only, alone=alone, max_stops=max_stops))
        runs = self._changed if changes == CHANGE else self._gold
        return runs[min(again, len(runs) - 1)]
