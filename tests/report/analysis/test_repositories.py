"""The report of a run whose tasks come from several repositories."""

import dataclasses
import json
import re
from pathlib import PurePosixPath

import pytest

from pytest_commitarena.report.analysis.leaderboard import Leaderboard
from pytest_commitarena.report.analysis.provenance import by_repository
from pytest_commitarena.runs.stored import StoredRun
from pytest_commitarena.tasks.model import Edit
from tests.support.reports import csv_records, render
from tests.support.results import make_task, write_run

FOLDER = None


def tasks_of(*repos, first=0):
    """Return one task for each of `repos`, with the id that mining would give it."""
    found = []
    for number, repo in enumerate(repos, first):
        if repo is FOLDER:
            fields = {"id": f"own-{number}", "kind": "folder", "check": [Edit("test.sh", "100755", "")]}
        else:
            fields = {"id": f"{PurePosixPath(repo.partition('?')[0]).stem}-{number:08x}", "repo": repo}
        found.append(dataclasses.replace(make_task(number), **fields))
    return found


def board(path, outcomes, *repos):
    return Leaderboard(StoredRun([write_run(path, outcomes, tasks=tasks_of(*repos))]), {})


@pytest.mark.parametrize(
    ("repos", "names"),
    [
        (["/home/me/shop", FOLDER, "https://h.test/a/wiki.git", FOLDER], ["shop", "wiki", "task folders"]),
        (["https://h.test/A/shop/", "git@h.test:a/shop.git", "ssh://git@H.test:22/a/shop"], ["shop"]),
        (["https://h.test/a/shop", "https://h.test/b/shop", "/w/wiki"], ["a/shop", "b/shop", "wiki"]),
        (["https://me:p@ss@a.test/shop", "https://b.test/shop?token=x/y"], ["a.test/shop", "b.test/shop"]),
        (["/home/me/one/src/shop", "/home/me/two/src/shop"], ["one/.../shop", "two/.../shop"]),
        (["/home/me/shop", "/home/me/shop.bundle"], ["shop (1)", "shop (2)"]),
        (["/w/task folders", FOLDER], ["task folders (1)", "w/task folders"]),
    ],
)
def test_names_are_short_distinct_and_hold_no_secret(repos, names):
    tasks = tasks_of(*repos)
    assert [group.name for group in by_repository(tasks)] == names
    assert by_repository(reversed(tasks)) == by_repository(tasks)


@pytest.mark.parametrize(
    ("projects", "names"),
    [
        ([("mono-api", "api"), ("mono-web", "web")], ["mono-api", "mono-web"]),
        ([("mono", "api"), ("mono", "web")], ["mono"]),
        ([("old", ""), ("new", ""), ("new", "")], ["new"]),
    ],
)
def test_projects_of_one_repository_are_grouped_apart(projects, names):
    tasks = [
        dataclasses.replace(make_task(number), id=f"{name}-{number:08x}", repo="/w/mono", root=root)
        for number, (name, root) in enumerate(projects)
    ]
    assert [group.name for group in by_repository(tasks)] == names


def test_each_rate_counts_what_the_pooled_rate_counts(tmp_path):
    # The cap stopped b at the third task, so that counts for nobody. An error counts in no rate.
    found = board(tmp_path, {"a": "+-+e+,+", "b": "--s+ "}, *["/w/shop"] * 3, "/w/wiki", FOLDER, "/w/unused")
    a, b = found.rows
    assert {name: (str(one), one.rate) for name, one in a.repositories.items()} == {
        "shop": ("2/3", 0.5),
        "wiki": ("-", None),
        "task folders": ("1/1", 1),
    }
    assert [str(one) for one in (*b.repositories.values(), b.overall, a.overall)] == ["0/2", "1/1", "-", "1/3", "3/4"]


def test_every_format_has_the_rates_beside_the_pooled_one(tmp_path):
    found = board(tmp_path, {"a": "++-+"}, *["/secret/shop"] * 3, "https://me:secret@h.test/=<b>|x")
    shown = render(found)
    assert r"| Contestant | =\<b\>\|x (1 task) | shop (3 tasks) |" in shown["report.md"]
    assert "| a | 100% (1/1) | 67% (2/3) |" in shown["report.md"]
    assert re.search(r"(?s)=&lt;b&gt;\|x \(1 task\).*shop.*100% .*\(1/1\).*67% .*\(2/3\)", shown["report.html"])
    (row,) = csv_records(shown["report.csv"])
    assert (row["passes[shop]"], row["attempts[shop]"], row["rate[shop]"]) == ("2", "3", "0.666667")
    attempts = csv_records(shown["attempts.csv"])
    assert [one["repository"] for one in attempts] == ["shop", "shop", "shop", "'=<b>|x"]
    content = json.loads(shown["report.json"])
    assert (content["format"], content["repositories"][0]) == (1, {"name": "=<b>|x", "tasks": ["=<b>|x-00000003"]})
    assert content["leaderboard"][0]["repositories"]["shop"]["passes"] == 2
    assert not [text for text in shown.values() if "secret" in text]


@pytest.mark.parametrize("repo", ["/w/shop", FOLDER])
def test_one_repository_adds_no_rates(tmp_path, repo):
    found = board(tmp_path, {"a": "+-"}, repo, repo)
    assert not [text for text in render(found).values() if re.search(r"by kind of task|rate\[", text)]


def test_a_repository_stays_one_where_run_folders_were_moved_or_come_from_two_machines(tmp_path):
    write_run(tmp_path / "one", {"a": "+++"}, tasks=tasks_of("/w/wiki", "/ci/1/shop", "/ci/1/shop"))
    write_run(tmp_path / "two", {"b": "++"}, tasks=tasks_of("/ci/2/shop", "/ci/2/shop", first=2))
    found = Leaderboard(StoredRun([tmp_path / "one", tmp_path / "two"]), {})
    assert [(group.name, len(group.tasks)) for group in found.repositories] == [("shop", 3), ("wiki", 1)]

    inside = [dataclasses.replace(task, repo=str(tmp_path / "shop")) for task in tasks_of("shop")]
    write_run(tmp_path / "shop/runs/first", {"a": "++"}, tasks=[*inside, *tasks_of("/w/wiki", first=1)])
    moved = (tmp_path / "shop").rename(tmp_path / "downloads") / "runs/first"
    assert [group.name for group in Leaderboard(StoredRun([moved]), {}).repositories] == ["shop", "wiki"]
