"""Go's dependencies, from a proxy on loopback, and workspaces of several modules."""

import base64
import dataclasses
import hashlib
import io
import zipfile

import pytest

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.go import Go
from pytest_commitarena.mining.candidates.commits import split_tests_from_fix
from pytest_commitarena.scoring.changes import drop_protected
from pytest_commitarena.scoring.verdict import score_changes
from pytest_commitarena.tasks.model import to_edits
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util.trees import File
from tests.support.go import go_test
from tests.support.project import address, as_tree, open_task
from tests.support.results import make_task


def go_hash(files):
    lines = "".join(f"{hashlib.sha256(files[path].encode()).hexdigest()}  {path}\n" for path in sorted(files))
    return "h1:" + base64.b64encode(hashlib.sha256(lines.encode()).digest()).decode()


@pytest.mark.parametrize("where", ["go.sum", "vendor/"])
def test_a_go_module_that_the_fix_adds_comes_from_the_proxy_or_from_vendor(
    backend, server, monkeypatch, require, where
):
    require("go")
    name, module = (
        "example.test/rates",
        {"go.mod": "module example.test/rates\n", "rates.go": "package rates\n\nconst Tax = 2\n"},
    )
    zipped, buffer = {f"{name}@v1.0.0/{path}": text for path, text in module.items()}, io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, text in zipped.items():
            archive.writestr(path, text)
    added = {
        f"vendor/{name}/rates.go": module["rates.go"],
        "vendor/modules.txt": f"# {name} v1.0.0\n## explicit\n{name}\n",
    }
    if where == "go.sum":
        served = {"zip": buffer.getvalue(), "mod": module["go.mod"].encode(), "info": {"Version": "v1.0.0"}}
        server.pages |= {f"/{name}/@v/v1.0.0.{ending}": page for ending, page in served.items()}
        added = {
            "go.sum": f"{name} v1.0.0 {go_hash(zipped)}\n{name} v1.0.0/go.mod {go_hash({'go.mod': module['go.mod']})}\n"
        }
    monkeypatch.setenv("GOPROXY", address(server))
    monkeypatch.setenv("GOSUMDB", "off")
    parent = as_tree({"api/go.mod": "module shop\n\ngo 1.21\n", "api/shop.go": "package shop\n\nconst Tax = 1\n"})
    added |= {
        "go.mod": f"module shop\n\ngo 1.21\n\nrequire {name} v1.0.0\n",
        "shop.go": f'package shop\n\nimport "{name}"\n\nconst Tax = rates.Tax\n',
        "shop_test.go": go_test("shop_test", "TestTax", "shop.Tax == 2", 'import "shop"\n'),
    }
    changes = as_tree({f"api/{path}": text for path, text in added.items()})
    source = ProjectTree("", parent, "api", conventions=BUILT_IN)
    tests, fix = split_tests_from_fix(Go(), source, Go().split(parent | changes), changes, Recipe())
    assert (Go().root_of(parent | changes, "api/shop_test.go"), list(fix)) == ("api", ["api/shop.go"])
    task_env = open_task(backend, Go(), parent, tests, fix, "api")
    assert task_env.task.environment.recipe.sources == [where]
    server.pages.clear()
    assert task_env.run(fix).passed == [".::TestTax"]


def test_a_workspace_is_run_and_a_models_go_work_is_ignored(backend, require):
    """The test is in one module, and the fix in the other, which only `go.work` lets it import."""
    require("go")
    files = {
        "go.work": "go 1.22\n\nuse (\n\t./shop\n\t./rates\n)\n",
        "rates/go.mod": "module example.test/rates\n\ngo 1.21\n",
        "rates/rates.go": "package rates\n\nconst Tax = 1\n",
        "shop/go.mod": "module example.test/shop\n\ngo 1.21\n",
        "shop/shop.go": 'package shop\n\nimport "example.test/rates"\n\nconst Tax = rates.Tax\n',
    }
    tests = as_tree({"shop/shop_test.go": go_test("shop", "TestTax", "Tax == 2")})
    fix = as_tree({"rates/rates.go": "package rates\n\nconst Tax = 2\n"})
    assert Go().root_of(as_tree(files), "shop/shop_test.go") == "shop"
    task_env = open_task(backend, Go(), as_tree(files), tests, fix, "shop")
    assert task_env.task.environment.recipe.toolchain == "1.22.0"
    assert drop_protected(task_env, fix | as_tree({"go.work": "go 1.22\n\nuse ./shop\n"})) == (fix, ["go.work"])
    assert task_env.run(fix).passed == [".::TestTax"]


def test_issue_mode_hides_the_modules_in_new_test_data():
    tests = to_edits(dict.fromkeys(["go.mod", "testdata/bug_12/go.mod"], File(b"module a\n")))
    assert Go().without_hidden_tests(dataclasses.replace(make_task(1), tests=tests), {}).files == {
        "testdata/bug_12/go.mod": None
    }


def test_a_package_without_tests_must_still_compile(backend, require):
    require("go")
    source = 'package shop\n\nconst Tax = 1\n\nfunc Name() string { return "shop" }\n'
    files = {
        "go.mod": "module shop\n\ngo 1.21\n",
        "shop.go": source,
        "cmd/main.go": 'package main\n\nimport "shop"\n\nfunc main() { println(shop.Name()) }\n',
    }
    tests = as_tree({"shop_test.go": go_test("shop", "TestTax", "Tax == 2")})
    fixed = source.replace("Tax = 1", "Tax = 2")
    task_env = open_task(backend, Go(), as_tree(files), tests, as_tree({"shop.go": fixed}))
    task_env = task_env.with_task(fail_to_pass=[".::TestTax"])
    assert score_changes(task_env, as_tree({"shop.go": f"{fixed}// Done.\n"})).verdict == "pass"
    careless = score_changes(task_env, as_tree({"shop.go": fixed.replace("Name", "Title")}))
    assert careless.message == "The required tests pass, but `go build -o /dev/null ./...` failed."
    assert (careless.verdict, "undefined: shop.Name" in careless.output) == ("fail", True)
