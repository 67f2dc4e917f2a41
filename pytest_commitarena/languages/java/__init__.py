"""Java projects that Maven or Gradle builds, with tests in JUnit 4, JUnit 5 or TestNG."""

from pytest_commitarena.languages.java.build_tools import BuildTool, Gradle, Maven
from pytest_commitarena.languages.java.detect import JavaDetector
from pytest_commitarena.languages.java.provision import JavaProvisioner
from pytest_commitarena.languages.java.run import JavaSuiteRunner
from pytest_commitarena.scoring.runner import Runner


class Java(JavaDetector, JavaProvisioner, JavaSuiteRunner, Runner):
    """The runner for the projects of one build tool."""

    test_command_regex = r"\b(?:mvnw?|gradlew?)\b(?!.*skipTests).* (?:test|verify|install|package|check|build)\b"

    def __init__(self, tool: BuildTool) -> None:
        self.name, self.tool = tool.name, tool


RUNNERS = (Java(Maven()), Java(Gradle()))
