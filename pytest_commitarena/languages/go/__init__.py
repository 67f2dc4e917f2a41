"""Go modules, whose tests run under `go test`."""

from pytest_commitarena.languages.go.detect import GoDetector
from pytest_commitarena.languages.go.provision import GoProvisioner
from pytest_commitarena.languages.go.run import GoSuiteRunner
from pytest_commitarena.scoring.runner import Runner


class Go(GoDetector, GoProvisioner, GoSuiteRunner, Runner):
    """The runner for Go modules."""

    name = "go"
    test_command_regex = r"\bgo test\b|\bgotestsum\b"


RUNNERS = (Go(),)
