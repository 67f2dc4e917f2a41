"""One fix is one task, and fixes that only look alike are two. Histories are real; validation is scripted."""

import pytest

from pytest_commitarena import mine
from tests.support.scripted_mining import script_validation

SOURCE = "def boxes(items, size):\n    return items // size\n"
START = {"shop/pack.py": SOURCE, "tests/test_pack.py": "import shop\n"}


def fix(module="pack", size="size", test="test_rest", edit="-(-items // {})", tests=None):
    """The files of a fix and its test, in a tree whose module and argument have these names."""
    check = f"from shop.{module} import boxes\n\ndef {test}():\n    assert boxes(9, {size}=4) == 3\n"
    return {f"shop/{module}.py": (f"items // {size}", edit.format(size)), tests or "tests/test_pack.py": check}


RENAMED_FILE = {"shop/pack.py": None, "shop/packing.py": SOURCE}
RENAMED_VARIABLE = {"shop/pack.py": ("size", "room")}


@pytest.fixture
def titles(repo, monkeypatch, tmp_path):
    """Start `main` and `stable` at one commit. The result mines into one file, and gives the tasks' titles."""
    script_validation(monkeypatch, tmp_path)
    repo.commit("Start", START)
    repo.git("branch", "stable")

    def run(*revisions):
        for revision in revisions:
            found = mine(repo.path, out=tmp_path / "tasks.json", sandbox="unconfined", jobs=1, rev=revision)
        return sorted(task.title.partition("\n")[0] for task in found)

    return run


def on_stable(repo, message, files, **options):
    repo.git("checkout", "-q", "stable")
    repo.commit(message, files, **options)
    repo.git("checkout", "-q", "main")


def merge_stable(repo):
    repo.git("merge", "-q", "-s", "ours", "--no-edit", "stable")


@pytest.mark.parametrize(
    ("renaming", "names"),
    [
        pytest.param(RENAMED_FILE, {"module": "packing"}, id="file"),
        pytest.param(RENAMED_VARIABLE, {"size": "room"}, id="variable"),
        pytest.param(RENAMED_VARIABLE, {"size": "room", "tests": "tests/test_new.py"}, id="variable and test file"),
    ],
)
@pytest.mark.parametrize(
    ("revisions", "kept"), [(["main"], "Fix"), (["main", "stable"], "Fix"), (["stable", "main"], "Old release")]
)
def test_a_backport_that_was_typed_again_is_no_second_task(repo, titles, renaming, names, revisions, kept):
    repo.commit("Rename", renaming)
    repo.commit("Fix", fix(**names))
    on_stable(repo, "Old release", fix())
    if revisions == ["main"]:
        merge_stable(repo)
    assert titles(*revisions) == [kept]


@pytest.mark.parametrize("message", ["Fix", "[1.x] Fix\n\n(cherry picked from commit {})"])
def test_a_cherry_pick_is_no_second_task_however_it_was_adapted(repo, titles, message):
    repo.commit("Rename", RENAMED_FILE)
    original = repo.commit("Fix", fix("packing", tests="tests/test_packing.py"))
    adapted = fix(test="test_old", edit="(items + {0} - 1) // {0}")
    on_stable(repo, message.format(original), adapted, authored=repo.day if message == "Fix" else None)
    assert titles("main", "stable") == ["Fix"]


@pytest.mark.parametrize("test", ["test_rest", "test_crates"])
@pytest.mark.parametrize("is_on_a_branch", [False, True])
def test_the_same_edit_in_two_modules_is_two_tasks(repo, titles, test, is_on_a_branch):
    repo.commit("Copy", {"shop/crate.py": SOURCE})
    repo.git("branch", "-f", "stable")
    repo.commit("Fix", fix())
    second = fix("crate", test=test, tests="tests/test_crate.py")
    if is_on_a_branch:
        on_stable(repo, "Fix", second, authored=repo.day)
    else:
        repo.commit("Fix", second, authored=repo.day)
    assert titles("main", "stable") == ["Fix", "Fix"]


def test_the_same_edit_in_two_functions_is_two_tasks(repo, titles):
    repo.commit("Copy", {"shop/pack.py": f"{SOURCE}def crates(items, room):\n    return items // room\n"})
    repo.commit("Boxes", fix())
    repo.commit("Crates", fix(size="room", tests="tests/test_crate.py"))
    assert titles("main") == ["Boxes", "Crates"]


def test_a_like_edit_with_another_test_on_another_branch_is_a_second_task(repo, titles):
    repo.commit("Rename", RENAMED_FILE)
    repo.commit("Fix", fix("packing"))
    on_stable(repo, "Other", fix(test="test_other"))
    assert titles("main", "stable") == ["Fix", "Other"]


def test_a_repeat_gives_way_only_to_an_original_that_gets_into_the_file(repo, titles):
    on_stable(repo, "Original", fix())
    repo.commit("Other", {"shop/other.py": "N = 2\n", "tests/test_other.py": "def test_it(): pass\n"})
    repo.commit("Repeat", fix())
    merge_stable(repo)
    assert [task.title for task in mine(repo.path, sandbox="unconfined", max_tasks=1)] == ["Original"]
