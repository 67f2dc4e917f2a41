"""Tasks files of large suites, whose tasks share their test ids."""

import dataclasses
import json
import random

import pytest

from pytest_commitarena import ArenaError, load_tasks
from pytest_commitarena.runs import manifest
from pytest_commitarena.runs.folder import RunFolder
from pytest_commitarena.tasks import comparison
from pytest_commitarena.tasks.formats import shared_lists, tasks_file
from pytest_commitarena.tasks.model import SharedRun
from tests.support.results import make_task


def ids(size, project="shop"):
    return [f"{project}/tests/test_module_{n // 40:03}.py::TestCase::test_behaviour_{n:05}" for n in range(size)]


def task_with(number, pass_to_pass, **fields):
    return dataclasses.replace(make_task(number), pass_to_pass=pass_to_pass, **fields)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tasks.json"


def write(path, *tasks):
    tasks_file.write(path, tasks_file.TasksFile(list(tasks)))
    return json.loads(path.read_text())


def test_lists_stay_whole_up_to_5000_tests_and_the_format_stays_2(path):
    small = task_with(1, ids(5000), shared_run=SharedRun("c"))
    content = write(path, small)
    assert (list(content), content["format"]) == (["format", "meta", "tasks"], 2)
    assert content["tasks"][0]["pass_to_pass"] == ids(5000)

    mixed = write(path, small, task_with(2, ids(5001)))
    assert (mixed["format"], mixed["tasks"][0]) == (3, content["tasks"][0])
    assert (mixed["tasks"][1]["pass_to_pass"]["positions"], mixed["tasks"][1]["fail_to_pass"]) == ("0-5000", ["t::a"])
    assert write(path, small) == content


def test_tasks_on_drifting_suites_of_several_repositories_stay_small(path):
    chance, tasks = random.Random(0), []
    for project in ("shop", "blog"):
        suite = set(ids(10_000, project))
        for _ in range(10):
            renamed = chance.sample(sorted(suite), 100)
            suite = suite.difference(renamed) | {f"{test}_b" for test in renamed}
            tasks.append(task_with(len(tasks), sorted(suite), shared_run=SharedRun("c")))
    write(path, *tasks)
    assert path.stat().st_size < 2_000_000, "Whole lists take 14 MB."
    assert tasks_file.read(path).tasks == tasks


@pytest.mark.parametrize("seed", range(6))
def test_any_lists_come_back_the_same_and_in_order(path, monkeypatch, seed):
    monkeypatch.setattr(shared_lists, "MAX_WHOLE", 60)
    chance = random.Random(seed)
    suite = sorted([*ids(150), "", "0-5", "a,b", "t::x[\n]", "t::ü[😀]", "t::\udcff", ' "\\'])

    def some_list():
        kept = chance.choice([0, 0.1, 0.4, 0.95, 1])
        tests = [test for test in suite if chance.random() < kept]
        return chance.choice([tests, tests[::-1], tests + tests[:3], chance.sample(tests, len(tests))])

    for _ in range(3):  # Each write replaces a file of either format.
        tasks = [
            task_with(
                number,
                some_list(),
                fail_to_pass=some_list() or ["t::a"],
                left_out=some_list(),
                shared_run=chance.choice([None, SharedRun("c")]),
            )
            for number in range(chance.randrange(4))
        ]
        before = [dataclasses.asdict(task) for task in tasks]
        write(path, *tasks)
        assert [dataclasses.asdict(task) for task in tasks] == before, "Writing must not change the tasks."
        assert tasks_file.read(path).tasks == tasks


def test_a_run_folder_shares_them_too_and_the_fingerprint_stays(tmp_path):
    task, folder = task_with(1, ids(6000)), RunFolder(tmp_path)
    folder.open(manifest.Manifest(), [task])
    folder.close()
    assert json.loads((tmp_path / "tasks.json").read_text())["format"] == 3
    assert comparison.fingerprint(folder.tasks()[0]) == comparison.fingerprint(task)


def test_unknown_keys_are_kept(path):
    content = write(path, task_with(1, ids(6000), shared_run=SharedRun("c")))
    task = content["tasks"][0]
    for part in (content, task, task["pass_to_pass"], task["shared_run"]):
        part["reviewed_by"] = "payments"
    path.write_text(json.dumps(content))
    assert write(path, *tasks_file.read(path).tasks) == content


@pytest.mark.parametrize("is_shared", [False, True])
def test_what_an_older_file_does_not_score_moves_to_the_tasks_own_list(path, is_shared):
    content = write(path, task_with(1, ["t::b"], left_out=ids(6000), not_scored=["t::c"], shared_run=SharedRun("c")))
    task = content["tasks"][0]
    task["shared_run"]["not_scored"] = task["left_out"] if is_shared else ids(6000)
    path.write_text(json.dumps(content))
    for _ in range(2):
        [found] = tasks_file.read(path).tasks
        assert (found.not_scored, found.shared_run) == (["t::c", *ids(6000)], SharedRun("c"))
        write(path, found)


def test_a_person_can_drop_a_test_or_write_a_whole_list(path):
    content = write(path, task_with(1, ids(6000)), task_with(2, ids(6000)))
    content["tasks"][0]["pass_to_pass"]["without"] = ids(1)
    content["tasks"][1]["pass_to_pass"] = ["t::b"]
    path.write_bytes(json.dumps(content, indent=2).replace("\n", "\r\n").encode("utf-8-sig"))
    tasks = tasks_file.read(path).tasks
    assert [task.pass_to_pass for task in tasks] == [ids(6000)[1:], ["t::b"]]
    assert [task.not_scored for task in tasks] == [ids(1), []]
    write(path, *tasks)
    assert tasks_file.read(path).tasks == tasks


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda shared, reference: shared.pop(7), "'0-5999' is no position or range among the 5,999"),
        (lambda shared, reference: shared.insert(7, "t::new"), "do not match its `crc32`"),
        (lambda shared, reference: shared.append(7), "shared_test_ids: this must be a list"),
        (lambda shared, reference: reference.update(positions="0-5998"), "do not match its `crc32`"),
        (lambda shared, reference: reference.update(positions="9-3"), "'9-3' is no position"),
        (lambda shared, reference: reference.update(positions="-1"), "'-1' is no position"),
        (lambda shared, reference: reference.update(positions=""), "'' is no position"),
        (lambda shared, reference: reference.update(positions=[1]), "tasks.0.pass_to_pass: .*positions"),
        (lambda shared, reference: reference.pop("crc32"), "tasks.0.pass_to_pass: .*crc32"),
        (lambda shared, reference: reference.update(without=["t::typo"]), "names 't::typo', which is not in"),
        (lambda shared, reference: reference.update(withuot=reference.pop("without")), "Did you mean `without`"),
        (lambda shared, reference: reference.update(positions="0-5999," * 9000 + "0"), "more than the limit"),
    ],
)
def test_a_damaged_reference_is_refused(path, damage, message):
    content = write(path, task_with(1, ids(6000)))
    damage(content["shared_test_ids"], content["tasks"][0]["pass_to_pass"])
    path.write_text(json.dumps(content))
    with pytest.raises(ArenaError, match=message):
        load_tasks(path)


@pytest.mark.parametrize("tasks", [None, 3, [3], [{"shared_run": 3}], [{"pass_to_pass": 3}]])
def test_other_damage_is_refused_with_its_place(path, tasks):
    path.write_text(json.dumps({"format": 3, "shared_test_ids": [], "tasks": tasks}))
    with pytest.raises(ArenaError, match="at tasks"):
        load_tasks(path)
