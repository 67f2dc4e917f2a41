"""JavaScript and TypeScript, with one runner for each test framework."""

from pytest_commitarena.languages.javascript.detect import JavaScriptDetector
from pytest_commitarena.languages.javascript.provision import JavaScriptProvisioner
from pytest_commitarena.languages.javascript.run import JestSuiteRunner, NodeSuiteRunner, VitestSuiteRunner
from pytest_commitarena.scoring.runner import Runner


class Vitest(JavaScriptDetector, JavaScriptProvisioner, VitestSuiteRunner, Runner):
    """The runner for projects that test with Vitest."""

    name = "vitest"


class Jest(JavaScriptDetector, JavaScriptProvisioner, JestSuiteRunner, Runner):
    """The runner for projects that test with Jest."""

    name = "jest"


class Node(JavaScriptDetector, JavaScriptProvisioner, NodeSuiteRunner, Runner):
    """The runner for projects that test with `node --test`."""

    name = "node"


RUNNERS = (Vitest(), Jest(), Node())
