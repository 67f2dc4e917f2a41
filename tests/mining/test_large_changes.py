"""A large feature, and a fix with a template, from mining to the verdict."""

import dataclasses
import uuid

import pytest

from pytest_commitarena import run_task
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.tasks import splits
from pytest_commitarena.tasks.model import Issue
from tests.support.repos import check


def test_a_feature_of_a_thousand_lines_in_twenty_files_is_mined_told_and_scored(repo, mined, server, options):
    repo.commit("Start", {"shop/__init__.py": "", "conftest.py": "", "README": uuid.uuid4().hex})
    files = {}
    for part in range(20):
        rates = "".join(f"def rate_{part}_{n}(x):\n    return x + {n}\n" for n in range(25))
        files[f"shop/zone{part}.py"] = rates
        files[f"tests/test_zone{part}.py"] = check(f"shop.zone{part}", "test_it", f"rate_{part}_24(1) == 25")
    repo.commit("Add shipping zones", files)
    [task] = mined(min_lines=500).tasks
    assert (task.size, len(task.fail_to_pass), "feature" in task.labels) == (1000, 20, True)
    task = dataclasses.replace(task, issue=Issue("a person", "Shipping zones", "Each adds 24."))
    server.scripts["m"] = ['for n in $(seq 0 19); do echo "def rate_${n}_24(x): return 24 + x" > shop/zone$n.py; done']
    result = run_task(task, "openai/m", api_base=server.url, prompt="issue", **options)
    assert (result.verdict, result.changed_lines, result.human_changed_lines) == ("pass", 20, 1000)
    problem = server.told("m", "user")[0]
    assert all(f"shop.zone{part} " in problem and f"rate_{part}_24(_)" in problem for part in range(20))
    assert "rate_0_23" not in problem


@pytest.mark.parametrize("path", ["shop/templates/page.html", "shop/queries/boxes.sql"])
def test_a_template_or_sql_that_no_test_needs_is_labelled_and_a_pass_without_it_is_unconfirmed(
    repo, mined, server, options, path
):
    start = {"pack.py": "def boxes(items, size):\n    return items // size\n", "conftest.py": "", path: "floor\n"}
    repo.commit("Start", start | {"README": uuid.uuid4().hex})
    test = check("pack", "test_rest", "boxes(9, 4) == 3")
    repo.commit("Fix", {"pack.py": ("items // size", "-(-items // size)"), path: "ceiling\n", "tests/test_a.py": test})
    [task] = mined().tasks
    assert task.labels == ["untested_part"]
    fix = "sed -i 's|items // size|(items + size - 1) // size|' pack.py"
    server.scripts |= {"part": [fix], "whole": [f"{fix}; echo ceil > {path}"]}
    results = [run_task(task, f"openai/{name}", api_base=server.url, **options) for name in ("part", "whole")]
    assert [(result.verdict, result.confirmed) for result in results] == [("pass", None), ("pass", True)]


def test_an_applications_template_is_source_whatever_its_folder_is_called():
    paths = ["templates/news/list.html", "news/templates/list.html", "docs/templates/page.html", "docs/page.html"]
    assert [splits.is_source(path, BUILT_IN) for path in paths] == [True, True, False, False]
