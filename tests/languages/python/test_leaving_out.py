"""Dependencies that cannot be had, those that the user chooses, and those that only the starting code has."""

import datetime
import logging
from types import SimpleNamespace

import pytest

from pytest_commitarena import load_tasks, run_task
from pytest_commitarena.environments import failures
from pytest_commitarena.environments.base import EnvironmentRequest, ProjectTree
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.python.provision import recipes
from pytest_commitarena.mining.diagnosis import error_line, explain_build_error, explain_no_environment
from pytest_commitarena.mining.rejections import Reason
from pytest_commitarena.sandbox.base import Platform
from pytest_commitarena.sandbox.interpreters import RUNNING
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util.trees import File
from tests.support.packages import publish, publish_unbuildable
from tests.support.repos import check, write

NO_HEADER = "wrap.c:3:10: fatal error: acme/graph.h: No such file or directory"
FIX = {"shop.py": "TAX = 2\n", "tests/test_tax.py": check("shop", "test_tax", "TAX == 2")}


def names(task):
    return {pin.partition("==")[0] for pin in task.environment.pins}


def test_what_cannot_be_had_is_left_out_and_tried_once(repo, mined, index, caplog):
    publish_unbuildable(index, "acme_graph", NO_HEADER)
    repo.commit("Start", {"requirements.txt": "six==1.15.0\nacme-graph\nacme-not-published\n", "shop.py": "TAX = 1\n"})
    repo.commit("Fix", FIX)
    repo.day = repo.day.replace(month=7)
    repo.commit("Fix again", {"shop.py": "TAX = 3\n", "tests/test_tax.py": ("2", "3")})
    with caplog.at_level(logging.INFO, "pytest_commitarena"):
        tasks = mined(python=None, jobs=1).tasks
    assert [task.environment.recipe.leave_out for task in tasks] == [["acme-graph", "acme-not-published"]] * 2
    assert "six==1.15.0" in tasks[0].environment.pins
    assert caplog.text.count("build failed") == 2
    repo.commit("Fix once more", {"shop.py": "TAX = 4\n", "tests/test_tax.py": ("3", "4")})
    with caplog.at_level(logging.INFO, "pytest_commitarena"):
        mined(python=None, jobs=1, retry=True, max_tasks=1)
    assert caplog.text.count("build failed") > 2


def test_a_dependency_that_the_tests_need_is_named_with_what_it_lacks(repo, mined, index):
    publish_unbuildable(index, "acme_plot", NO_HEADER)
    repo.commit(
        "Start", {"requirements.txt": "acme-plot==1.0\n", "shop.py": "TAX = 1\n", "plot.py": "import acme_plot\n"}
    )
    unrelated = repo.commit("Fix", FIX)
    related = repo.commit("Fix", {"shop.py": "TAX = 3\n", "tests/test_it.py": check("plot", "test_it", "True")})
    found = mined(python=RUNNING, jobs=1)
    assert [(task.commit, task.environment.recipe.leave_out) for task in found.tasks] == [(unrelated, ["acme-plot"])]
    (rejected,) = [one for one in found.meta["rejected"] if one["commit"] == related]
    assert rejected["reason"] == Reason.NO_ENVIRONMENT
    assert rejected["detail"].startswith(
        "The tests need acme-plot. acme-plot==1.0 could not be built without the header acme/graph.h."
    )


def test_a_fix_that_only_drops_an_unbuildable_import_is_no_task(repo, mined, index):
    publish_unbuildable(index, "acme_old", NO_HEADER)
    repo.commit("Start", {"requirements.txt": "acme-old==1.0\n", "shop.py": "import acme_old\nTAX = 2\n"})
    commit = repo.commit("Fix", FIX)
    assert mined(python=RUNNING).reasons[commit] == Reason.NO_ENVIRONMENT


def detected(before, after, **settings):
    """The recipe of a project that is no package. Nothing is built for it."""
    parent, fixed = (
        ProjectTree("", {path: File(text.encode()) for path, text in files.items()})
        for files in (before, before | after)
    )
    request = EnvironmentRequest(parent, fixed, list(after), datetime.date(2025, 5, 1), Recipe(**settings))
    return recipes.detect(SimpleNamespace(identity=str), Platform(RUNNING), request)


def test_the_starting_code_has_the_package_that_the_fix_drops(repo, mined):
    old = check("shop", "test_old", "TAX")
    repo.commit("Start", {"shop.py": "import six\nTAX = 1\n", "tests/test_old.py": old, "requirements.txt": "six\n"})
    repo.commit("Fix", FIX | {"requirements.txt": ""})
    assert mined(python=None).tasks[0].fail_to_pass == ["tests/test_tax.py::test_tax"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"requirements.txt": "six\n"}, {"requirements.txt": "six; python_version < '3'\n"}),
        ({"requirements-extra.txt": "six\n"}, {}),
    ],
)
def test_a_package_is_dropped_by_a_marker_or_with_its_import_too(before, after):
    found = detected({"shop.py": "import six\nTAX = 1\n", **before}, FIX | after)
    assert ("six" in found.recipe.requirements, found.removed_by_fix) == (True, {"six"})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"given_requirements": ["lost.txt"]}, "lost.txt, which is not there"),
        ({"given_requirements": ["six and toml"]}, "no file and no package"),
        ({"leave_out": ["pytest"]}, "cannot have pytest"),
    ],
)
def test_a_setting_that_cannot_be_followed_is_named(settings, message):
    with pytest.raises(BuildError, match=message):
        detected({}, FIX, **settings)


def test_settings_choose_the_packages(repo, mined, index):
    publish(index, "acme_top", "1.0", {"acme_top.py": ""}, day="2025-01-01", requires=["toml"])
    files = {"requirements.txt": "idna\n", "deps/ours.list": "\ufeffacme-top\r\n", "shop.py": "TAX = 1\n"}
    repo.commit("Start", files)
    commit = repo.commit("Fix", FIX)
    (task,) = mined(python=None, requirements=["deps/ours.list", "six<1.16"], leave_out=["TOML"]).tasks
    assert names(task) & {"acme-top", "six", "toml", "idna"} == {"acme-top", "six"}
    for settings, message in [
        ({"requirements": ["six"]}, "installs nothing"),
        ({"test_command": "true", "leave_out": ["six"]}, "`leave-out` is for Python projects"),
    ]:
        assert message in next(one["detail"] for one in mined(**settings).meta["rejected"] if one["commit"] == commit)


def test_a_task_folder_chooses_its_packages(tmp_path, options):
    files = {
        "task.md": "Do nothing.",
        "task.yaml": "requirements: [ours.txt]\nleave-out: [toml]\ndate: 2025-05-02\n",
        "test.sh": "cd repo_snapshot && python -c 'import six, shop' && ! ls $VIRTUAL_ENV/*/*/* | grep -xE 'toml|idna'",
        "fix.diff": "--- a/shop.py\n+++ b/shop.py\n@@ -1 +1 @@\n-raise ValueError\n+pass\n",
        "repo_snapshot/shop.py": "raise ValueError\n",
        "repo_snapshot/ours.txt": "six\ntoml\n",
        "repo_snapshot/requirements.txt": "idna\n",
    }
    (task,) = load_tasks(write(tmp_path / "task", files))
    assert run_task(task, "builtin/gold", **options).passed


def test_a_task_folder_loses_no_package_in_silence(tmp_path, options, index):
    publish_unbuildable(index, "acme_driver", NO_HEADER)
    files = {"task.md": "Connect.", "test.sh": "false", "repo_snapshot/requirements.txt": "acme-driver\n"}
    (task,) = load_tasks(write(tmp_path / "task", files | {"repo_snapshot/shop.py": "import acme_driver\n"}))
    result = run_task(task, "builtin/noop", **options)
    assert (result.verdict, "acme-driver" in result.message) == ("error", True)


def test_a_failure_is_remembered_until_something_changes(backend, monkeypatch):
    def message(error, platform=Platform(RUNNING)):  # noqa: B008
        with pytest.raises(BuildError) as raised, failures.Failures(backend, platform).once("key"):
            raise error
        return str(raised.value)

    assert message(failures.TransientError("no network")) == "no network"
    assert [message(BuildError(text)) for text in ("first", "second")] == ["first", "first"]
    assert message(BuildError("more packages"), Platform(RUNNING, ("less",))) == "more packages"
    failures.forget_all()
    assert message(BuildError("retried")) == "retried"
    monkeypatch.setenv("UV_EXTRA_INDEX_URL", "http://127.0.0.1/simple")
    assert message(BuildError("another index")) == "another index"


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (f"cause: The build backend returned an error\n{NO_HEADER}", "the header acme/graph.h."),
        ("Error: pg_config executable not found.", "the program pg_config."),
        ("Command 'pkg-config --exists mariadb' returned non-zero exit status 1.", "pkg-config calls mariadb."),
        ("/usr/bin/ld: cannot find -lldap", "the library libldap."),
        (f"cause: Because {'a' * 300} is gone,\n     And because b needs it.\n\nhint", "gone, And because b needs it."),
        ("cause: The backend failed\nTraceback (most recent call last):\nValueError: no luck", "ValueError: no luck"),
        ("$ second line of the command\nbash: no such file", "It failed. bash: no such file"),
    ],
)
def test_a_failed_build_is_explained_by_its_real_cause(output, cause):
    assert explain_build_error(BuildError("It failed.", f"$ build\n{output}")).endswith(cause)


def test_a_missing_toolchain_is_named_once_beside_the_failure_of_the_one_that_stood_in():
    missing = failures.MissingToolchain("JDK 8 is missing.")
    assert explain_no_environment([BuildError("It failed."), missing, missing]) == "It failed. Also, JDK 8 is missing."
    assert explain_no_environment([missing, BuildError("It failed.")]) == "JDK 8 is missing."


def test_a_python_that_is_not_installed_is_not_blamed_for_another_ones_failure():
    real = BuildError("real")
    assert failures.most_telling([failures.Note("No Python 3.14", lasting=False), real]) is real
    assert error_line(f"E   ValueError: {'long ' * 100}end").endswith("long end")
