"""JavaScript and TypeScript. The runners differ only in the packages that they claim: each hears all frameworks."""

from pytest_commitarena.languages.javascript.detect import JavaScriptDetector
from pytest_commitarena.languages.javascript.provision import JavaScriptProvisioner
from pytest_commitarena.languages.javascript.run import JavaScriptSuiteRunner
from pytest_commitarena.scoring.runner import Runner


class JavaScript(JavaScriptDetector, JavaScriptProvisioner, JavaScriptSuiteRunner, Runner):
    """What the runners share."""

    test_command_regex = r"\b(?:npm|pnpm|yarn|turbo)\b.* (?:test|unit|coverage)\b|\b(?:vitest|jest|mocha|node --test)\b"


class Vitest(JavaScript):
    """The runner for projects that test with Vitest."""

    name = "vitest"


class Jest(JavaScript):
    """The runner for projects that test with Jest."""

    name = "jest"


class Mocha(JavaScript):
    """The runner for projects that test with Mocha."""

    name = "mocha"


class Node(JavaScript):
    """The runner for projects that test with `node --test`."""

    name = "node"


RUNNERS = (Vitest(), Jest(), Mocha(), Node())
