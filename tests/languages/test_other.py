"""The runner for any language, and the test data of several."""

import pytest

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.go import Go
from pytest_commitarena.languages.javascript import JEST
from pytest_commitarena.languages.other import JUnit
from pytest_commitarena.mining.candidates.commits import split_tests_from_fix
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util.trees import File


def test_what_setup_and_the_model_build_spoils_no_verdict_and_inline_tests_are_not_scored(
    repo, mined, attempt, require
):
    """As in Rust, the fix brings a test inside its own source."""
    require("make")
    case = 'echo "<testcase classname=\'crate\' name=\'$1\'>$([ "$2" = 2 ] || echo "<failure/>")</testcase>"'
    makefile = "out/all_test.c.o: lib.sh tests/api.sh\n\tmkdir -p out; cat $^ > $@\n"
    repo.commit("Start", {"Makefile": makefile, "lib.sh": f"check() {{ {case}; }}\nTAX=1\n", "tests/api.sh": ""})
    repo.commit("Fix", {"lib.sh": ("TAX=1", "TAX=2\ncheck inline_tax $TAX"), "tests/api.sh": "check tax $TAX\n"})
    command = (
        'make -s && echo "<testsuite>$(sh out/all_test.c.o)</testsuite>" > report.xml; grep -q testcase report.xml'
    )
    (task,) = mined(setup="make; echo > out/big", test_command=command, python=None).tasks
    assert (task.fail_to_pass, task.pass_to_pass) == (["crate::tax"], [])
    result = attempt(f"{command}; head -c 40M /dev/zero > out/big; echo TAX=2 >> lib.sh", task=task)
    assert (result.verdict, result.passed_over, "out/" in result.patch) == ("pass", [], False)


@pytest.mark.parametrize(
    ("runner", "tests", "source"),
    [
        (
            Go(),
            ["test-fixtures/a.hcl", "x/testdata/b", "x/c.golden", "internal/testutil/d.go"],
            ["spec/a.go", "testing/b.go"],
        ),
        (JEST, ["src/__fixtures__/a.json", "src/test-utils/b.ts", "fixtures/c.txt"], ["src/latest/a.ts"]),
        (
            JUnit(),
            ["src/integrationTest/resources/a.json", "build.rs"],
            ["src/main/java/spec/A.java", "src/cmd/build.rs", "src/main/gradle/B.java"],
        ),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_the_tests_data_goes_with_the_tests(runner, tests, source):
    changes = dict.fromkeys([*tests, *source], File(b"x"))
    tree = changes | {"Cargo.toml": File(b"")}
    assert list(
        map(
            list,
            split_tests_from_fix(
                runner, ProjectTree("", tree, conventions=BUILT_IN), runner.split(tree), changes, Recipe()
            ),
        )
    ) == [
        tests,
        source,
    ]
