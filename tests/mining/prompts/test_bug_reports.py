"""`mine --describe-with`, with scripted writers: what is stored, what it costs, and that nothing is paid for twice."""

import json
import os
import signal
import time

import pytest

from pytest_commitarena import ArenaError, Budget, load_tasks, mine
from pytest_commitarena.util import cache
from tests.support.driving import Runs, commitarena, flags
from tests.support.repos import Repo, check
from tests.support.server import Fault, says

GOOD = says("Nine items need three boxes\n\nA box that is partly filled is not counted, and should be.")
COPY = says("Wrong count\n\nIn tests/test_pack.py, test_rest has `assert boxes(9, 4) == 3`, which fails.")
REFUSAL = says("I'm sorry, but I can't help with that.")


def forget_drafts(task):
    for path in cache.folder("bug-reports").glob(f"{task.commit[:8]}-*"):
        path.unlink()


@pytest.fixture(scope="module")
def project(tmp_path_factory, options):
    """A repository with one task, mined already. Its commit is no other test's, and so neither are its drafts."""
    repo = Repo(tmp_path_factory.mktemp("written") / "shop")
    repo.commit("Start", {"pack.py": "def boxes(items, size):\n    return items // size\n", "conftest.py": ""})
    test = check("pack", "test_rest", "boxes(9, 4) == 3")
    repo.commit(f"SECRET {repo.path}", {"pack.py": ("items // size", "-(-items // size)"), "tests/test_pack.py": test})
    return repo.path, mine(repo.path, python="current", **options)[0]


@pytest.fixture
def write(project, server, options, tmp_path):
    """Mine the project through the API, with no draft in the cache at first."""
    forget_drafts(project[1])

    def run(model="w", out="tasks", **more):
        writer = {"describe_with": f"openai/{model}", "api_base": server.url} if model else {}
        return mine(project[0], out=tmp_path / out, python="current", **options, **writer, **more)[0]

    return run


def test_a_report_is_added_to_an_existing_file_and_is_paid_for_once(write, server, tmp_path):
    server.scripts["w"] = [COPY, GOOD]
    assert write(None).issue is None
    budget = Budget()
    task = write(budget=budget, price=(1, 2))
    assert (task.issue.source, task.issue.title, task.labels) == (
        "written by openai/w",
        "Nine items need three boxes",
        [],
    )
    assert budget.spent > 0
    assert "names tests" in server.told("w", "user")[1]
    sent = json.dumps(server.requests)
    assert "assert 2 == 3" in sent
    assert not any(secret in sent for secret in ("-(-items", "SECRET", task.commit[:7]))
    assert [write(), write(None), write(out="other"), write("another")] == [task] * 4
    assert load_tasks(tmp_path / "other") == [task]
    assert len(server.requests) == 2


def test_a_new_file_gets_the_report_of_the_writer_that_was_asked_for(write, server):
    server.scripts |= {"w": [GOOD], "another": [says("Too few boxes\n\nNine items in boxes of four need three.")]}
    assert write().issue.writer == "openai/w"
    assert write("another", out="other").issue.writer == "openai/another"
    write(out="third", params={"top_p": 0.5})
    assert len(server.requests) == 3


def test_the_best_of_three_replies_is_kept_labelled_and_without_the_tests_names(write, server):
    server.scripts["w"] = [REFUSAL, COPY, says("Cut", finish="length"), GOOD]
    task = write()
    assert (task.issue.title, task.labels, len(server.requests)) == ("Wrong count", ["issue_copies_tests"], 3)
    assert "test_" not in task.issue.body


def test_a_model_that_only_refuses_is_asked_again_only_with_retry(write, server):
    server.scripts["w"] = [REFUSAL] * 3
    for _ in range(2):
        with pytest.raises(ArenaError, match="None of 3 replies was a report"):
            write()
    assert len(server.requests) == 3
    server.scripts["w"] = [GOOD]
    assert write(retry=True).issue


def test_the_cap_and_a_fault_keep_the_task_and_the_replies(write, server, tmp_path):
    server.scripts["w"] = [COPY | {"usage": {"prompt_tokens": 1000, "completion_tokens": 8500}}, Fault(401, "bad key")]
    with pytest.raises(ArenaError, match="Raise `max-cost`"):
        write(price=(1, 1), max_cost=0.015, max_tokens=9000)
    assert (load_tasks(tmp_path / "tasks")[0].issue, len(server.requests)) == (None, 1)
    with pytest.raises(ArenaError, match="refused the key"):
        write()
    server.scripts["w"] = [REFUSAL, GOOD]
    assert write().issue
    assert len(server.requests) == 3


def test_ctrl_c_keeps_the_reply_in_flight(write, server, tmp_path):
    def interrupt(_request):
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.4)
        return GOOD

    server.scripts["w"] = [interrupt]
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            write()
    finally:
        signal.signal(signal.SIGINT, previous)
    assert load_tasks(tmp_path / "tasks")[0].issue


def test_a_linked_issue_is_preferred(write, project, server, tmp_path):
    (tmp_path / f"{project[1].commit[:8]}.md").write_text("By a person\n\nToo few boxes.")
    assert write(issues=tmp_path).issue.title == write().issue.title == "By a person"
    assert not server.requests


@pytest.mark.parametrize(("price", "message"), [(None, "price of openai/w is not known"), ((1, 2), "NO_SUCH_KEY")])
def test_a_missing_price_or_key_is_refused_before_the_repository_is_read(tmp_path, price, message):
    writer = {"describe_with": "openai/w", "api_base": "https://provider.invalid", "api_key_env": "NO_SUCH_KEY"}
    with pytest.raises(ArenaError, match=message):
        mine(tmp_path / "nowhere", price=price, **writer)


def test_the_command_takes_an_alias_for_one_repository(write, project, server, options, tmp_path):
    server.scripts["w"] = [GOOD]
    settings = {
        "models": [{"alias": "scribe", "model": "openai/w", "api_base": server.url}],
        "repos": [{"repo": str(project[0]), "describe-with": "scribe"}],
    }
    (tmp_path / "commitarena.yaml").write_text(json.dumps(settings))
    words = ["mine", "--python=current", "--price=scribe=1,2", "--max-cost=3", *flags(options)]
    assert "calls no model" in commitarena(*words, "--dry-run", cwd=tmp_path).text
    assert not server.requests
    done = commitarena(*words, cwd=tmp_path)
    assert done.status == 0, done.output
    assert all(text in done.text for text in ("bug reports: $0.000", "cap of $3.00", "written by openai/w"))


def test_a_run_that_mines_pays_under_its_cap_and_resumes_without_the_cache(write, project, server, options, tmp_path):
    server.scripts["w"] = [GOOD]
    runs = Runs(tmp_path, None, server, options)
    settings = {"repo": project[0], "python": "current", "describe_with": "openai/w", "price": "openai/w=1,2"}
    for _ in range(2):
        done = runs(["builtin/gold"], prompt="issue", **settings)
        assert (done.status, "has no effect" in done.text) == (0, False), done.output
        forget_drafts(project[1])
    assert (len(server.requests), len(runs.lines())) == (1, 1)
    assert [line["usd"] > 0 for line in runs.lines("ledger.jsonl")] == [True]
