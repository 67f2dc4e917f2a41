"""A plugin with a runner for Tally, a made-up language. It uses public names alone, and does not derive from `JUnit`.

A Tally program has one statement on each line. A rule's arguments are `a`, `b` and `c`. Each test is a file.
"""

import dataclasses
import shlex

from pytest_commitarena.hooks import (
    EXECUTABLE,
    Environment,
    EventTimeouts,
    File,
    SupervisedSuite,
    TestPaths,
    build_from_setup,
)

INTERPRETER = b"""#!/bin/bash
declare -A rules loops
run() {
    while read -r word name rest; do
        case $word in
            use) run "$name" ;;
            rule) rules[$name]=$rest ;;
            loop) loops[$name]=$rest ;;
            stop) exit 0 ;;
            expect)
                read -r a b c <<< "${rest% gives *}"
                [ "${rules[$name]}" ] || { echo "there is no rule $name"; exit 1; }
                while (( ${loops[$name]:-0} )); do sleep 1; done
                (( (${rules[$name]}) == ${rest#* gives } )) || { echo "$name is wrong"; exit 1; }
                echo ok ;;
        esac
    done < "$1"
}
[ -f tally.conf ] && run tally.conf
for file; do run "$file"; done
"""


def is_config(path):
    return path == "tally.conf"


class Tally:
    name = "tally"

    def root_of(self, tree, path):
        return "" if path.endswith(".tally") else None

    def split(self, tree):
        return TestPaths(folders=["tests"])

    def is_test_config(self, source, environment, path, file):
        return is_config(path)

    def environments(self, backend, env_request):
        yield Environment(env_request.recipe)

    def prepare(self, backend, environment, source, tests):
        built = build_from_setup(backend, environment.recipe, source, tests, is_config)
        return dataclasses.replace(built, support={"bin/tally": File(INTERPRETER, EXECUTABLE)})

    def command(self, task, tests):
        return shlex.join(["tally", *(test.partition("::")[0] for test in tests)])

    def run(self, request):
        with request.open({}) as workspace:
            suite = SupervisedSuite(workspace, request)
            paths = [path for path in workspace.source.paths() if request.task.split.is_test(path)]
            for path in sorted(path for path in paths if request.only is None or path in request.only):
                command = f'tally {shlex.quote(path)} > "$COMMITARENA_EVENTS"'
                result = suite.watch(command, EventTimeouts(idle_limit=request.task.test_timeout))
                outcome = "passed" if result.lines == ["ok"] else "failed"
                suite.run.note(f"{path}::expect", "timeout" if result.stopped else outcome, "\n".join(result.lines))
            return suite.run


def pytest_commitarena_runners():
    return [Tally()]
