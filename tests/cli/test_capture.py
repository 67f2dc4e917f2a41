import pytest

from pytest_commitarena import load_tasks
from tests.support import sample
from tests.support.driving import commitarena, flags
from tests.support.repos import write


@pytest.fixture
def capture(repo, options):
    repo.commit("Start", sample.FILES)
    return lambda *more: commitarena(
        "capture", "--python=current", "--out=tasks/001", *flags(options), *more, cwd=repo.path
    )


FIXED = {
    "gauge/limits.py": ("min(value, high)", sample.HUMAN_FIX),
    "tests/test_new.py": sample.TESTS + sample.NEW_TESTS,
}


def test_the_uncommitted_fix_becomes_a_task_without_ignored_files(repo, capture):
    key = "AKIA" + "IOSFODNN7ABCDEFG"
    write(repo.path, FIXED | {"generated_secret": "x", "tests/settings.py": f"aws = '{key}'\n"})
    status = repo.git("status", "--short")
    done = capture("--problem=Negative values get through.")
    assert done.status == 0, done.output
    assert "repo_snapshot/tests/settings.py, line 1 (AWS Access Key)" in done.output
    assert key not in done.output
    assert not (repo.path / "tasks/001/repo_snapshot/generated_secret").exists()
    assert repo.git("status", "--short").replace("?? tasks/\n", "") == status

    task = load_tasks(repo.path / "tasks")[0]
    assert task.prompt == "Negative values get through."


def test_a_commit_is_captured_with_a_narrower_check_if_the_suite_fails(repo, capture):
    repo.commit("Break", {"tests/test_broken.py": "def test_broken(): assert 0\n"})
    repo.commit("SECRET-TITLE", FIXED)
    assert capture("HEAD").status == 0
    assert (repo.path / "tasks/001/test.sh").read_text().endswith("-q tests/test_new.py\n")
    assert "SECRET-TITLE" not in (repo.path / "tasks/001/task.md").read_text()


@pytest.mark.parametrize(
    ("files", "message"), [({}, "no change to the source"), ({"gauge/units.py": ("0.3", "0.30")}, "pass with no fix")]
)
def test_what_proves_nothing_is_not_written(repo, capture, files, message):
    write(repo.path, files)
    done = capture()
    assert (done.status, message in done.text, (repo.path / "tasks").exists()) == (1, True, False)
