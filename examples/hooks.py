"""A plugin that uses every hook.

commitarena mine . --plugins examples/hooks.py
commitarena run --plugins examples/hooks.py --tasks tasks --models ollama/qwen3:4b --harness one-command
"""

import dataclasses
import shlex

from pytest_commitarena.hooks import ChatRequest, Conventions, Environment, Findings, JUnit, open_backend


class MakeCheck(JUnit):
    """Mines, with no option, any project whose `make check` writes JUnit XML."""

    name = "make-check"

    def root_of(self, tree, path):
        return "" if "Makefile" in tree and b"\ncheck:" in b"\n" + tree["Makefile"].data else None

    def environments(self, backend, env_request):
        yield Environment(dataclasses.replace(env_request.recipe, command="make check"))


class OneCommand:
    """A harness: the model answers with one shell command, and never sees what it prints."""

    needs = "chat"
    instruction = "Reply with one shell command that fixes this, and with nothing else."

    def fingerprint(self, spec):
        return self.instruction

    def attempt(self, ctx):
        asked = {"role": "user", "content": f"{ctx.problem()}\n\n{self.instruction}"}
        with ctx.workspace() as workspace:
            answer = ctx.chat(ChatRequest([asked])).message
            ctx.trajectory.messages += [asked, answer]
            workspace.run(answer.get("content") or "", timeout=ctx.spec.command_timeout)
            return ctx.collect(workspace)


class TrailingSpaces:
    """A check: runs a small linter on the files that a passing change touched, in a fresh sandbox."""

    name = "trailing-spaces"

    def run(self, task_env, changes):
        paths = [path for path, file in changes.items() if file]
        with task_env.open(changes) as workspace:
            linter = shlex.join(["grep", "-HnI", " $", "--", *paths])
            done = workspace.sandbox.run(linter, timeout=60, cwd=workspace.folder)
        lines = done.output.decode(errors="replace").splitlines()
        return Findings(worth_a_look=[f"a line ends in a space: {line.rstrip()}" for line in lines])


def pytest_commitarena_checks():
    return [TrailingSpaces()]


def pytest_commitarena_runners():
    return [MakeCheck()]


def pytest_commitarena_conventions():
    """What `make check` leaves in this folder is no part of a model's change."""
    return Conventions(ignored_folders=("check-output",))


def pytest_commitarena_contestant(spec):
    return OneCommand() if spec.harness == "one-command" else None


def pytest_commitarena_sandbox(name, settings):
    """`--sandbox quick` takes the backend that starts soonest, where `auto` takes Docker first."""
    return open_backend("bubblewrap") if name == "quick" else None


def pytest_commitarena_result(result, replayed):
    if result.passed and not replayed:
        with open("fixed.txt", "a") as file:
            print(result.contestant, result.task_id, file=file)
