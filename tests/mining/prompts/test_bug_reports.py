"""`mine --describe-with`, with scripted writers: what is stored, what it costs, and that nothing is paid for twice."""

import functools
import json
import os
import signal
import threading
import time

import pytest

from pytest_commitarena import ArenaError, Budget, load_tasks, mine, run_task
from pytest_commitarena.util import cache
from tests.support.driving import Runs, commitarena, flags
from tests.support.repos import Repo, check
from tests.support.server import Fault, runs, says

REPORT = "Nine items need three boxes\n\nA box that is partly filled is not counted, and should be."
GOOD = says(REPORT)
STATED = [says("1-2: stated")]
REFUSAL = says("I'm sorry, but I can't help with that.")


def writer(draft, reading=STATED):
    """Return a script that follows `draft` in the first conversation about a task, and `reading` in the second."""

    def step(request):
        number = sum(message["role"] == "assistant" for message in request["messages"])
        steps = reading if request["messages"][0]["content"].startswith("You check") else draft
        found = [*steps[number:], says("Done.")][0]
        return found(request) if callable(found) else found

    return [step] * 10


USUAL = writer(["true", GOOD])


def forget_drafts(task):
    for path in cache.folder("replies").glob(f"{task.commit[:8]}-*"):
        path.unlink()


@pytest.fixture(scope="module")
def project(tmp_path_factory, options):
    """A repository with one task, mined already. Its commit is no other test's, and so neither are its drafts."""
    repo = Repo(tmp_path_factory.mktemp("written") / "shop")
    repo.commit("Start", {"pack.py": "def boxes(items, size):\n    return items // size\n", "conftest.py": ""})
    test = check("pack", "test_rest", "boxes(9, 4) == 3") + "\n\ndef test_type():\n    assert boxes(1, 2) == 1\n"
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


def test_a_report_is_written_without_the_fix_added_to_an_existing_file_and_paid_for_once(write, server, tmp_path):
    look = "cat pack.py ../new-tests.diff; git log --all -p; python -c 'import pack; print(pack.boxes(9, 4) * 111)'"
    server.scripts["w"] = writer([look, GOOD])
    assert write(None).issue is None
    budget = Budget()
    task = write(budget=budget, price=(1, 2))
    assert (task.issue.source, task.issue.title, task.labels) == ("written by openai/w", REPORT.split("\n")[0], [])
    assert budget.spent > 0
    sent = json.dumps(server.requests)
    assert all(text in sent for text in ("assert 2 == 3", "222", "+def test_rest"))
    assert not any(secret in sent for secret in ("-(-items", "SECRET", task.commit[:7]))
    assert [write(), write(None), write(out="other"), write("another")] == [task] * 4
    assert load_tasks(tmp_path / "other") == [task]
    assert len(server.requests) == 3


def test_a_new_file_gets_the_report_of_the_writer_that_was_asked_for(write, server):
    server.scripts |= {"w": USUAL, "another": USUAL}
    assert write().issue.writer == "openai/w"
    assert write("another", out="other").issue.writer == "openai/another"
    write(out="third", params={"top_p": 0.5})
    assert len(server.requests) == 9


def test_a_writer_that_ran_nothing_is_told_to_run_its_examples(write, server):
    server.scripts["w"] = writer([says("Guess\n\nIt may be wrong."), "true", GOOD])
    assert write().issue.title == "Nine items need three boxes"
    assert "run your examples" in json.dumps(server.requests)


def test_the_second_reading_amends_the_report_and_an_open_test_is_not_scored(write, server, options):
    amended = "<issue>\nToo few boxes\n\nNine items in boxes of four take three.\n</issue>"
    server.scripts["w"] = writer(["true", GOOD], [says(f"**1**: stated\n{amended}"), says("2. open")])
    task = write()
    assert (task.issue.title, task.issue.open_tests) == ("Too few boxes", ["tests/test_pack.py::test_type"])
    assert REPORT in server.told("w", "user")[0]
    server.scripts["m"] = ["sed -i 's|// size|// size + (items > size)|' pack.py"]
    attempt = functools.partial(run_task, task, "openai/m", api_base=server.url, no_confirm=True, **options)
    assert [attempt(prompt=prompt).verdict for prompt in ("issue", "tests")] == ["pass", "fail"]


@pytest.mark.parametrize("findings", ["1-2: open", "1: open\n2: old"])
def test_a_report_that_determines_no_new_test_is_no_prompt(write, server, options, findings):
    server.scripts["w"] = writer(["true", GOOD], [says(findings)])
    with pytest.raises(ArenaError, match="determines no test"):
        run_task(write(), "builtin/gold", prompt="issue", **options)


def test_a_report_that_names_a_test_or_was_not_checked_is_labelled(write, server):
    server.scripts["w"] = writer(["true", says("Wrong count\n\nSee test_rest, which fails.")], [REFUSAL])
    assert write().labels == ["issue_unchecked", "issue_copies_tests"]


def test_a_model_that_only_refuses_is_asked_again_only_with_retry(write, server):
    server.scripts["w"] = [REFUSAL] * 9
    for _ in range(2):
        with pytest.raises(ArenaError, match="No reply was a report"):
            write()
    assert len(server.requests) == 4
    server.scripts["w"] = USUAL
    assert write(retry=True).issue


def test_the_cap_and_a_fault_keep_the_task_and_the_replies(write, server, tmp_path):
    server.scripts["w"] = [
        runs("true", usage={"prompt_tokens": 1000, "completion_tokens": 8500}),
        Fault(401, "bad key"),
    ]
    with pytest.raises(ArenaError, match="Raise `max-cost`"):
        write(price=(1, 1), max_cost=0.015, max_tokens=9000)
    assert (load_tasks(tmp_path / "tasks")[0].issue, len(server.requests)) == (None, 1)
    with pytest.raises(ArenaError, match="refused the key"):
        write()
    server.scripts["w"] = USUAL
    assert write().issue
    assert len(server.requests) == 4


def test_ctrl_c_keeps_the_reply_in_flight(write, server):
    def interrupt(_request):
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.4)
        return GOOD

    server.scripts["w"] = writer(["true", interrupt])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            write()
    finally:
        signal.signal(signal.SIGINT, previous)
    assert write().issue
    assert len(server.requests) == 3


def test_several_reports_are_written_at_once(repo, mined, server):
    repo.commit("Start", {"conftest.py": "", "README": str(repo.path)})
    for name in "ab":
        repo.commit("Fix", {f"{name}.py": "N = 2\n", f"tests/test_{name}.py": check(name, "test_it", "N == 2")})
    both_have_asked = threading.Barrier(2, timeout=120)

    def wait(_request):
        both_have_asked.wait()
        return "true"

    server.scripts["w"] = writer(["echo", wait, GOOD])  # The very first call goes alone.
    assert all(task.issue for task in mined(describe_with="openai/w", api_base=server.url).tasks)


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
    server.scripts["w"] = USUAL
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
    assert all(text in done.text for text in ("bug reports: $0.00", "cap of $3.00", "written by openai/w"))


def test_a_run_that_mines_pays_under_its_cap_and_resumes_without_the_cache(write, project, server, options, tmp_path):
    server.scripts["w"] = USUAL
    arena = Runs(tmp_path, None, server, options)
    settings = {"repo": project[0], "python": "current", "describe_with": "openai/w", "price": "openai/w=1,2"}
    for _ in range(2):
        done = arena(["builtin/gold"], prompt="issue", **settings)
        assert (done.status, "has no effect" in done.text) == (0, False), done.output
        forget_drafts(project[1])
    assert (len(server.requests), len(arena.lines())) == (3, 1)
    assert [line["usd"] > 0 for line in arena.lines("ledger.jsonl")] == [True]
