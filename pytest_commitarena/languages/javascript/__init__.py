"""JavaScript and TypeScript. The runners differ only in the packages that they claim: each hears all frameworks."""

from pytest_commitarena.languages.javascript.detect import JavaScriptDetector
from pytest_commitarena.languages.javascript.provision import JavaScriptProvisioner
from pytest_commitarena.languages.javascript.run import JavaScriptSuiteRunner
from pytest_commitarena.scoring.runner import Runner


class JavaScript(JavaScriptDetector, JavaScriptProvisioner, JavaScriptSuiteRunner, Runner):
    """The runner for the projects that test with one framework."""

    test_command_regex = r"\b(?:npm|pnpm|yarn|turbo)\b.* (?:test|unit|coverage)\b|\b(?:vitest|jest|mocha|node --test)\b"

    def __init__(self, name: str) -> None:
        self.name = name


RUNNERS = VITEST, JEST, MOCHA, NODE = tuple(map(JavaScript, ("vitest", "jest", "mocha", "node")))
