"""Go workspaces of several modules."""

import dataclasses
import shutil

from pytest_commitarena.languages.go import Go
from pytest_commitarena.tasks.model import to_edits
from pytest_commitarena.util.trees import File
from tests.support.languages import go_test
from tests.support.results import make_task


def test_a_workspace_is_mined_and_scored_and_a_models_go_work_is_ignored(repo, mined, attempt, missing):
    """The test is in one module, and the fix in the other, which only `go.work` lets it import."""
    shutil.which("go") or missing("go is not installed")
    files = {
        "go.work": "go 1.22\n\nuse (\n\t./shop\n\t./rates\n)\n",
        "rates/go.mod": "module example.test/rates\n\ngo 1.21\n",
        "rates/rates.go": "package rates\n\nconst Tax = 1\n",
        "shop/go.mod": "module example.test/shop\n\ngo 1.21\n",
        "shop/shop.go": 'package shop\n\nimport "example.test/rates"\n\nconst Tax = rates.Tax\n',
    }
    repo.commit("Start", files)
    repo.commit("Fix", {"rates/rates.go": ("1", "2"), "shop/shop_test.go": go_test("shop", "TestTax", "Tax == 2")})
    (task,) = mined(python=None).tasks
    assert (task.root, task.fail_to_pass, task.environment.recipe.toolchain) == ("shop", [".::TestTax"], "1.22.0")
    # Were this go.work scored, `rates` could not be imported.
    result = attempt("sed -i s/1/2/ ../rates/rates.go; go test; sed -i /rates/d ../go.work", task=task)
    assert (result.verdict, result.ignored_test_edits) == ("pass", ["go.work"])


def test_issue_mode_hides_the_modules_in_new_test_data():
    tests = to_edits(dict.fromkeys(["go.mod", "testdata/bug_12/go.mod"], File(b"module a\n")))
    assert Go().without_hidden_tests(dataclasses.replace(make_task(1), tests=tests), {}).files == {
        "testdata/bug_12/go.mod": None
    }
