"""Merges, repeats, dates, clones and the file that is kept."""

import datetime
import json
import shutil

import pytest

from pytest_commitarena import ArenaError, load_tasks, mine, run_task
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.mining.candidates.commits import CommitReader
from pytest_commitarena.mining.candidates.history import History
from pytest_commitarena.mining.rejections import Reason
from pytest_commitarena.registry import Registry
from pytest_commitarena.settings import loader
from pytest_commitarena.tasks.repos.repository import Repository
from tests.support.driving import flags
from tests.support.repos import Repo, check
from tests.support.scripted_mining import mine_command, script_validation

START = {"lib/__init__.py": "", "lib/m.py": "A = 1\n\n\n\n\nB = 1\n"}


def fix(name):
    return {"lib/m.py": (f"{name} = 1", f"{name} = 2")}


def new_test(name):
    return {f"tests/test_{name}.py": check("lib.m", "test_it", f"{name} == 2")}


def merge(repo, *commits, message="Merge", title="Work"):
    repo.git("checkout", "-qB", "topic")
    made = [repo.commit(title, files) for files in commits]
    repo.git("checkout", "-q", "main")
    repo.day += datetime.timedelta(days=9)
    repo.git("merge", "-q", "--no-ff", "-m", message, "topic")
    return *made, repo.git("rev-parse", "HEAD")


@pytest.fixture
def script(monkeypatch, tmp_path):
    return script_validation(monkeypatch, tmp_path)


def test_each_commit_gets_the_runner_of_the_tests_that_it_changes(repo):
    others = {"package.json": '{"devDependencies": {"jest": "29"}}', "go.mod": "module a", "tests/old.test.js": ""}
    repo.commit("Start", START | new_test("old") | others)
    changed = {"pytest": "tests/test_a.py", "jest": "tests/a.test.js", "go": "tests/a_test.go"}
    commits = {name: repo.commit("Fix", {path: "", "lib/m.py": name}) for name, path in changed.items()}
    settings = loader.from_keywords({})
    reader = CommitReader(
        History(Repository(str(repo.path)), settings), Registry(settings).runners_for_mining(), BUILT_IN
    )
    assert [reader.examine(commit).runner.name for commit in commits.values()] == list(changed)


def test_a_merged_branch_is_one_task_unless_one_of_its_commits_is(repo, mined, script):
    start = repo.commit("Start", START)
    *_, split = merge(repo, new_test("A"), fix("A"))
    whole, _, outer = merge(repo, new_test("B") | fix("B"), {"README.md": "x"})
    found = mined()
    assert [task.commit for task in found.tasks] == [whole, split]
    assert found.reasons[outer] == Reason.IN_BRANCH
    merged = found.tasks[1]
    assert (merged.parent, (merged.date - merged.public_date).days) == (start, 10)


def test_a_fix_and_its_review_commit_are_one_task(repo, mined, script):
    repo.commit("Start", START)
    first, review, whole = merge(repo, new_test("A") | fix("A"), new_test("B") | {"lib/m.py": "A = B = 2\n"})
    found = mined()
    assert [task.commit for task in found.tasks] == [whole]
    assert found.reasons[first] == found.reasons[review] == Reason.IN_REQUEST


def test_stored_tasks_stay_and_their_fix_is_not_mined_again(repo, mined, script, tmp_path):
    repo.commit("Start", START)
    first, review, whole = merge(repo, new_test("A") | fix("A"), new_test("B") | {"lib/m.py": "A = B = 2\n"})
    mined(rev=first, out=tmp_path / "part.json")
    assert [task.commit for task in mined(out=tmp_path / "part.json").tasks] == [review, first]
    mined(out=tmp_path / "whole.json")
    assert [task.commit for task in mined(rev=review, out=tmp_path / "whole.json").tasks] == [whole]


def test_the_commits_of_a_request_that_is_no_task_stand_alone(repo, mined, script):
    script.rejections["Merge"] = Reason.BREAKS
    repo.commit("Start", START)
    *commits, _ = merge(repo, new_test("A") | fix("A"), new_test("B") | {"lib/m.py": "A = B = 2\n"})
    assert [task.commit for task in mined().tasks] == commits[::-1]


@pytest.mark.parametrize(
    "names",
    [
        {"message": "Merge branch 'stable'"},
        {"message": "Merge branch '3.0' into dev"},
        {"message": "Merge branch 'topic' of example.invalid:shop"},
        {"title": "Work (#12)"},
    ],
)
def test_a_merge_of_separate_work_is_no_task(repo, mined, script, names):
    repo.commit("Start", START)
    *commits, joining = merge(repo, new_test("A") | fix("A"), new_test("B") | {"lib/m.py": "A = B = 2\n"}, **names)
    found = mined()
    assert ([task.commit for task in found.tasks], found.reasons[joining]) == (commits[::-1], Reason.JOINS)


def test_a_merge_gives_way_only_to_a_commit_that_gets_into_the_file(repo, mined, script):
    repo.commit("Start", START)
    repo.git("checkout", "-qb", "topic")
    inner = repo.commit("Fix", new_test("A") | fix("A"))
    repo.commit("Docs", {"README.md": "x"})
    repo.git("checkout", "-q", "main")
    repo.commit("Other", new_test("B") | {"lib/other.py": "B = 2\n"})
    repo.git("merge", "-q", "--no-ff", "-m", "Merge", "topic")
    assert [task.commit for task in mined(max_tasks=1).tasks] == [inner]
    assert [task.title for task in mined(since=repo.day).tasks] == ["Merge", "Other"]


def test_min_lines_takes_large_changes_with_no_other_setting(repo, mined, script):
    repo.commit("Start", START)
    small = repo.commit("Small", new_test("A") | fix("A"))
    repo.commit("Large", new_test("B") | {f"lib/part{n}.py": "x = 1\n" * 50 for n in range(20)})
    found = mined(min_lines=150)
    assert ([task.title for task in found.tasks], found.reasons[small]) == (["Large"], Reason.TOO_SMALL)
    assert not mined(min_lines=150, max_files=19).tasks
    with pytest.raises(ArenaError, match="Raise `max-lines`"):
        mined(min_lines=150, max_lines=100)


def test_reverts_and_repeats_are_left_out(repo, mined, script):
    repo.commit("Start", START)
    first = repo.commit("Fix", fix("A") | new_test("A"), authored="2020-02-02")
    revert = repo.commit("Undo", {"lib/m.py": ("A = 2", "A = 1"), "tests/test_A.py": ("2", "1")})
    again = repo.commit("Again", fix("A") | new_test("A"))
    found = mined()
    assert [(task.commit, str(task.public_date.date())) for task in found.tasks] == [(first, "2020-02-02")]
    assert (found.reasons[revert], found.reasons[again]) == (Reason.REVERT, Reason.REPEAT)


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        ({"since": "2025-05-04"}, "B"),
        ({"until": "2025-05-03"}, "A"),
        ({"scan": 1}, "B"),
        ({"max_tasks": 1}, "B"),
        ({"rev": "HEAD~"}, "A"),
    ],
)
def test_the_range_is_chosen(repo, mined, script, settings, names):
    repo.commit("Start", START)
    for name in "AB":
        repo.commit(name, fix(name) | new_test(name))
    assert "".join(task.title for task in mined(**settings).tasks) == names


def test_a_project_in_a_subfolder_is_found(repo, mined, options):
    def inside(files):
        return {f"services/api/{path}": content for path, content in files.items()}

    repo.commit(
        "Start",
        inside(START | {"pytest.ini": "[pytest]\n"}) | {"other/tests/test_o.py": "def test_o(): pass\n"},
    )
    repo.commit("Fix", inside(fix("A") | new_test("A")))
    task = mined().tasks[0]
    assert (task.root, task.fail_to_pass, task.pass_to_pass) == (
        "services/api",
        ["tests/test_A.py::test_it"],
        [],
    )
    assert run_task(task, "builtin/gold", **options).passed


def test_a_submodule_is_used_where_it_is_available(repo, mined, tmp_path, options):
    inner = Repo(tmp_path / "inner")
    inner.commit("Data", {"value": "2"})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", inner.path, "tests/data")
    repo.commit(
        "Start",
        START | {"tests/test_data.py": "value = open('tests/data/value').read()\ndef test_data(): pass\n"},
    )
    repo.commit("Fix", fix("A") | new_test("A"))
    assert mined().tasks[0].pass_to_pass == ["tests/test_data.py::test_data"]

    repo.git("clone", "-q", ".", tmp_path / "without-submodule")
    task = mined(source=tmp_path / "without-submodule", retry=True, test_timeout=19).tasks[0]
    assert task.left_out == ["tests/test_data.py"]
    assert run_task(task, "builtin/gold", **options).passed


def test_a_tasks_file_moves_with_its_repository_or_is_given_a_clone(sample_folder, tmp_path, options, monkeypatch):
    monkeypatch.setenv("COMMITARENA_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)  # The code is also looked for in the current folder's repository.
    shutil.copy(sample_folder / "one.json", tmp_path)
    assert json.loads((tmp_path / "one.json").read_text())["tasks"][0]["repo"] == "gauge"
    task = load_tasks(tmp_path / "one.json")[0]
    assert "Name a clone that has it with `repo`" in run_task(task, "builtin/gold", **options).message
    assert run_task(task, "builtin/gold", repo=sample_folder / "gauge", **options).passed


def test_each_unusable_source_has_its_own_message(repo, tmp_path, options, capsys):
    with pytest.raises(ArenaError, match="no commits yet"):
        mine(repo.path)
    repo.commit("Start", START)
    repo.commit("Fix", fix("A") | new_test("A"))
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "-q", "--filter=blob:none", f"file://{repo.path}", tmp_path / "partial")
    repo.git("clone", "-q", "--depth=1", f"file://{repo.path}", tmp_path / "shallow")
    for source, settings, message in [
        (tmp_path, {}, "is not a git repository"),
        (tmp_path / "absent", {}, "does not exist"),
        (f"file://user:secret@{tmp_path}/absent", {}, "^(?!.*secret).*could not be cloned"),
        (repo.path, {"rev": "v9"}, "no branch, tag or commit `v9`"),
        (tmp_path / "partial", {}, "is a partial clone"),
    ]:
        with pytest.raises(ArenaError, match=message):
            mine(source, **settings)
    done = mine_command(capsys, tmp_path / "shallow", f"--out={tmp_path / 'out'}", *flags(options))
    assert (done.status, "git fetch --unshallow" in done.text) == (1, True)


def test_commits_that_need_a_missing_object_are_left_out_with_the_remedy(repo, tmp_path, options, capsys):
    repo.commit("Start", START)
    repo.commit("Add the picture", fix("A") | new_test("A") | {"demo.gif": b"large"})
    repo.commit("Only have the picture", fix("B") | new_test("B"))
    blob = repo.git("rev-parse", "HEAD:demo.gif")
    (repo.path / ".git/objects" / blob[:2] / blob[2:]).unlink()
    done = mine_command(capsys, repo.path, f"--out={tmp_path / 'out'}", *flags(options))
    assert (done.status, f"2 {Reason.NO_FILE}" in done.text, "git fsck" in done.text) == (1, True, True)
