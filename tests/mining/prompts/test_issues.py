"""Issue text as the prompt: finding the issue, what is kept of it, and what a model then sees."""

import datetime
import json
import time

import httpx
import pytest

from pytest_commitarena import ArenaError, load_tasks, mine, run_task
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.mining.prompts.issues import Fix, FoundIssue, attach, references
from pytest_commitarena.mining.prompts.trackers import NO_LINK, UNREADABLE, open_tracker
from pytest_commitarena.tasks.repos import snapshots
from tests.support import sample
from tests.support.driving import Runs, commitarena, flags
from tests.support.forges import AFTER, BEFORE, TOKEN, Forge
from tests.support.server import says

COMMIT = "abcdef12" * 5
PULLS = f"/api/v3/repos/acme/gauge/commits/{COMMIT}/pulls"
ISSUE = "/api/v3/repos/acme/gauge/issues/7"
LAB = "/api/v4/projects/acme%2Fteam%2Fgauge"


def fix(message):
    return Fix([COMMIT], [message], datetime.datetime(2025, 5, 3, tzinfo=datetime.UTC))


@pytest.fixture
def forge():
    with Forge() as running:
        running.on_github(7, "Too low", "It goes below.")
        running.on_gitlab(7, "Too low", "It goes below.")
        yield running


@pytest.fixture
def github(forge):
    return lambda message: open_tracker(f"github+{forge.site}/acme/gauge", None).find(fix(message))


@pytest.fixture
def gitlab(forge):
    return lambda message: open_tracker(f"gitlab+{forge.site}/acme/team/gauge.git", None).find(fix(message))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Clamp (#9)\n\nFixes: #7, as in #3", [("o/r", 7), ("o/r", 9)]),
        ("Clamp\n\nCLOSES https://forge.test/x/y/issues/7", [("x/y", 7)]),
        ("Clamp\n\nResolves https://forge.test/g/s/p/-/issues/7#note_1", [("g/s/p", 7)]),
        ("Clamp (fixes x/y#7, issue8, GH-9)", [("x/y", 7), ("o/r", 8), ("o/r", 9)]),
        ("Fix a regression from #100", []),
        ("Clamp\n\nBroken since #3. <!-- Fixes #1234 -->", []),
        ("Fixes https://elsewhere.test/x/y/issues/7 and fixes ../../x#1", []),
    ],
)
def test_links_are_those_that_close_and_those_in_the_title(text, expected):
    found = [link for links in references([text], "forge.test", "o/r") for link in links]
    assert list(dict.fromkeys(found)) == expected


@pytest.mark.parametrize(
    ("origin", "identity"),
    [
        ("git@github.com:acme/gauge.git", ["https://github.com", "acme/gauge"]),
        ("https://GitHub.com/acme/gauge/issues/", ["https://github.com", "acme/gauge"]),
        ("ssh://git@gitlab.acme.test:2222/a/b/c.git", ["https://gitlab.acme.test", "a/b/c"]),
    ],
)
def test_the_origin_names_the_project(origin, identity):
    assert open_tracker("Origin", origin).identity[:2] == identity


@pytest.mark.parametrize(
    ("source", "said"),
    [("origin", "no origin"), ("https://code.test/a/b", r"github\+https"), ("nowhere", "not a folder")],
)
def test_a_source_that_names_no_tracker_is_refused(source, said):
    with pytest.raises(ArenaError, match=said):
        open_tracker(source, None)


def test_github_finds_the_issue_in_the_message_or_through_the_pull_request(forge, github):
    assert (github("Fixes #7").title, github("Clamp")) == ("Too low", NO_LINK)
    request = forge.on_github(9, "Clamp with max()", "Closes #7", pull_request={}, merged_at=AFTER)
    assert github("Clamp (#9)").requests == [9]
    forge.pages[PULLS] = [request | {"number": 8, "body": "Closes #1", "merged_at": None}, request]
    assert (github("Clamp").body, github("Clamp").requests) == ("It goes below.", [9])
    forge.on_github(5, "Another bug", "")
    assert github("Clamp, as in #5").title == "Too low"
    request["body"] = "No issue."
    assert github("Clamp (#9)") == NO_LINK
    assert not any("comments" in asked["path"] for asked in forge.requests)


def test_a_missing_a_moved_and_a_private_issue(forge, github, gitlab, monkeypatch):
    assert github("Fixes #404") == gitlab("Fixes #404") == UNREADABLE
    forge.moved["/api/v3/repos/acme/gauge/issues/6"] = ISSUE
    assert github("Fixes #6").title == "Too low"
    forge.private |= {ISSUE, f"{LAB}/issues/7"}
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)  # It is github.com's, and this is another host.
    assert github("Fixes #7") == gitlab("Fixes #7") == UNREADABLE
    for name in ("GH_ENTERPRISE_TOKEN", "GITLAB_TOKEN"):
        monkeypatch.setenv(name, TOKEN)
    assert github("Fixes #7").title == gitlab("Fixes #7").title == "Too low"


def test_no_token_goes_to_a_host_that_only_the_origin_names(monkeypatch):
    for name in ("GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITLAB_TOKEN"):
        monkeypatch.setenv(name, TOKEN)
    hosts = {"github.com": True, "gitlab.com": True, "github.stranger.test": False, "gitlab.stranger.test": False}
    assert {host: open_tracker("origin", f"https://{host}/a/b").identity[2] for host in hosts} == hosts


def test_a_private_project_and_a_wrong_token_name_the_variable(forge, gitlab, monkeypatch):
    forge.private.add(LAB)
    with pytest.raises(ArenaError, match="If it is private, export GITLAB_TOKEN"):
        gitlab("Fixes #7")
    monkeypatch.setenv("GITLAB_TOKEN", "wrong")
    with pytest.raises(ArenaError, match=r"refused the token\. Check GITLAB_TOKEN"):
        gitlab("Fixes #7")


@pytest.mark.parametrize("status", [403, 429])
def test_a_rate_limit_is_waited_out(forge, github, monkeypatch, status):
    waits, until = [], int(time.time()) + 30
    monkeypatch.setattr(time, "sleep", waits.append)
    headers = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": until} if status == 403 else {"Retry-After": 30}
    forge.limit(ISSUE, status, headers)
    assert github("Fixes #7").title == "Too low"
    assert until - time.time() <= max(waits) <= 31  # A limit that names no time is waited out for a minute.


def test_a_server_error_is_tried_four_times(forge, github, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: None)
    forge.limit(ISSUE, 502, {}, times=3)
    assert github("Fixes #7").title == "Too low"
    forge.limit(ISSUE, 502, {}, times=4)
    with pytest.raises(ArenaError, match=r"does not answer \(HTTP 502\)"):
        github("Fixes #7")


def test_an_edit_after_the_fix_is_told_from_closing(forge, github, gitlab, monkeypatch):
    notes = forge.pages["/api/v4/projects/5/issues/7/notes"] = [{"body": "closed", "system": True, "created_at": AFTER}]
    forge.private.add("/api/v4/projects/5/issues/7/notes")
    assert github("Fixes #7").is_edited is gitlab("Fixes #7").is_edited is None
    for name in ("GH_ENTERPRISE_TOKEN", "GITLAB_TOKEN"):
        monkeypatch.setenv(name, TOKEN)
    for when, expected in ((BEFORE, False), (AFTER, True)):
        forge.edits["I_7"] = (when, None)
        notes.append({"body": "changed the description", "system": True, "created_at": when})
        assert github("Fixes #7").is_edited is gitlab("Fixes #7").is_edited is expected
    forge.edits["I_7"] = (None, AFTER)
    forge.on_github(8, "Filed afterwards", None, created_at=AFTER)
    assert github("Fixes #7").is_edited is github("Fixes #8").is_edited is True


def test_gitlab_asks_what_the_merge_request_closes(forge, gitlab):
    request = forge.on_gitlab(3, "Clamp", None, state="merged")
    forge.pages[f"{LAB}/repository/commits/{COMMIT}/merge_requests"] = [
        request | {"iid": 2, "state": "opened"},
        request,
    ]
    forge.pages[f"{LAB}/merge_requests/3/closes_issues"] = [{"id": "JIRA-1", "title": "x"}, {"iid": 7, "project_id": 5}]
    assert (gitlab("Clamp").title, gitlab("Clamp").requests) == ("Too low", [3])


def test_a_folder_serves_any_tracker(tmp_path):
    (tmp_path / "Shop-17.TXT").write_bytes("Too low\r\n\r\nIt goes below.\r\n".encode("utf-16"))
    (tmp_path / "007.md").write_text("# By number\nText")
    tracker = open_tracker(str(tmp_path), None)
    assert (tracker.find(fix("SHOP-17: clamp")).body.strip(), tracker.find(fix("Fixes #7")).title) == (
        "It goes below.",
        "By number",
    )
    assert (tracker.find(fix("Fixes #8")), tracker.find(fix("Use utf-8"))) == (UNREADABLE, NO_LINK)
    (tmp_path / f"{COMMIT[:7]}.md").write_text("By hash")
    assert open_tracker(str(tmp_path), None).find(fix("Clamp")).title == "By hash"


def test_links_to_the_fix_are_removed_and_a_quotation_is_flagged(task):
    def attached(body):
        return attach(task, snapshots.read(task), fix(""), FoundIssue("7.md", "Too low", body, False, [9]), BUILT_IN)

    plain = attached(
        f"<!-- hint -->Like #90 and 1234567. See #9, {COMMIT[:9]} and (https://forge.test/o/r/pull/9/files)."
    )
    assert plain.issue.body == "Like #90 and 1234567. See [link removed], [link removed] and ([link removed])."
    assert attached("It drops `<!-- this -->`.").issue.body == "It drops `<!-- this -->`."
    assert plain.labels == attached("It has `return min(value, high)`.").labels == []
    assert attached("Try max( low, min(value,high) ).").labels == ["issue_quotes_fix"]


def test_a_long_rate_limit_loses_nothing_and_the_run_shows_only_the_issue(
    forge, sample_folder, tmp_path, server, options
):
    older, newer = (task.commit for task in load_tasks(sample_folder / "tasks.json")[::-1])
    request = forge.on_github(9, "SECRET-REQUEST", "Closes #7", pull_request={}, merged_at=AFTER)
    forge.pages[PULLS.replace(COMMIT, older)] = [request]
    forge.limit(ISSUE, 403, {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + 3000})
    mining = [
        "mine",
        sample_folder / "gauge",
        "--python=current",
        f"--issues=github+{forge.site}/acme/gauge",
        *flags(options),
    ]
    done = commitarena(*mining, cwd=tmp_path)
    assert (done.status, "rate limit" in done.text, "GH_ENTERPRISE_TOKEN" in done.text) == (1, True, True)
    runs = Runs(tmp_path, tmp_path / "tasks", server, options)
    assert "None of the tasks has an issue" in runs(["m"], prompt="issue").text

    done = commitarena(*mining, cwd=tmp_path)
    assert "1 of 2 tasks can be run with --prompt=issue. In 1, no issue is linked." in done.text
    assert sum(newer in asked["path"] for asked in forge.requests) == 1
    server.scripts["m"] = ["grep -rl test_below . || echo HIDDEN; git log --oneline | wc -l", sample.FIX]
    server.scripts["wrong"] = [sample.WRONG_FIX]
    done = runs(["m", "wrong"], prompt="issue")
    assert runs.verdicts() == {"m": "pass", "wrong": "fail"}
    assert server.told("m")[0].startswith("HIDDEN\n1\n")
    sent = json.dumps(server.requests_to("m")[0]["messages"])
    assert "Too low" in sent
    assert not any(word in sent for word in ("test_below", "test_limits", "SECRET", forge.site))
    assert "Left out for want of one: 1 task" in done.text
    assert "Left out for want of one: 1 task" in (runs.out / "report.html").read_text()


def test_the_one_shot_prompt_hides_the_new_tests_too_and_is_another_row(
    sample_folder, task, tmp_path, server, attempt, options
):
    with pytest.raises(ArenaError, match="has no issue"):
        run_task(task, "builtin/gold", prompt="issue")
    (tmp_path / f"{task.commit[:8]}.md").write_text("clamp goes too low\n\nSee tests/test_limits.py")
    with_issue = mine(sample_folder / "gauge", python="current", issues=tmp_path, **options)[1]
    result = attempt(says("No."), task=with_issue, harness="diff", prompt="issue")
    (shown,) = server.told("m", "user")
    assert ("def clamp" in shown, "test_above" in shown, "test_below" in shown) == (True, True, False)
    assert result.harness_hash != attempt(says("No."), task=with_issue, harness="diff").harness_hash


NO_PERMISSION = {"message": "Resource not accessible by personal access token"}


@pytest.fixture
def tokens(monkeypatch):
    for name in ("GH_ENTERPRISE_TOKEN", "GITLAB_TOKEN"):
        monkeypatch.setenv(name, TOKEN)


@pytest.mark.parametrize("path", ["/api/v3/repos/acme/gauge", PULLS, ISSUE])
def test_a_github_token_without_permission_is_named_and_gives_no_reason_to_store(forge, github, tokens, path):
    forge.pages[PULLS] = [forge.on_github(9, "Clamp", "Closes #7", pull_request={}, merged_at=AFTER)]
    forge.refuse(path, 403, NO_PERMISSION, {"X-Accepted-GitHub-Permissions": "issues=read"})
    with pytest.raises(ArenaError, match=r"GH_ENTERPRISE_TOKEN has no permission.*not accessible.*issues=read"):
        github("Clamp")
    assert github("Clamp").title == "Too low"


@pytest.mark.parametrize("path", [LAB, f"{LAB}/issues/7", "/api/v4/projects/5/issues/7"])
def test_a_gitlab_token_without_the_scope_is_named(forge, gitlab, tokens, path):
    forge.pages[f"{LAB}/repository/commits/{COMMIT}/merge_requests"] = [forge.on_gitlab(3, "x", "", state="merged")]
    if "/5/" in path:
        forge.pages[f"{LAB}/merge_requests/3/closes_issues"] = [{"iid": 7, "project_id": 5}]
    forge.refuse(path, 403, {"error": "insufficient_scope", "scope": "api read_api"})
    with pytest.raises(ArenaError, match=r"GITLAB_TOKEN has no permission.*insufficient_scope.*read_api"):
        gitlab("Clamp" if "/5/" in path else "Fixes #7")


def test_a_refusal_that_a_better_token_may_not_lift_does_not_stop_mining(forge, github, gitlab, monkeypatch):
    forge.refuse(f"{LAB}/issues/7", 403, {"message": "403 Forbidden"})
    assert "GITLAB_TOKEN" in gitlab("Fixes #7")
    monkeypatch.setenv("GH_ENTERPRISE_TOKEN", TOKEN)
    forge.refuse("/api/v3/repos/x/y/issues/1", 403, NO_PERMISSION)
    assert "no permission" in github("Fixes x/y#1")
    forge.refuse(PULLS, 403, NO_PERMISSION)
    forge.refuse("/api/graphql", 403, NO_PERMISSION)
    assert github("Fixes #7") == FoundIssue(f"{forge.site}/acme/gauge/issues/7", "Too low", "It goes below.", None)


def test_only_an_answer_that_means_missing_is_taken_as_missing(forge, github):
    forge.refuse(PULLS, 422, {"message": "No commit found for SHA"})
    forge.refuse(ISSUE, 410, {"message": "This issue was deleted"})
    assert github("Fixes #7") == UNREADABLE
    forge.refuse(ISSUE, 407, {"message": "Log in to the proxy"})
    with pytest.raises(ArenaError, match="HTTP 407: Log in to the proxy"):
        github("Fixes #7")


@pytest.mark.parametrize(("kind", "remaining"), [("RATE_LIMIT", 0), ("RATE_LIMIT", 4), ("RATE_LIMITED", 0)])
def test_a_graphql_rate_limit_is_waited_out(forge, github, tokens, kind, remaining):
    forge.edits["I_7"] = (AFTER, None)
    headers = {"x-ratelimit-remaining": remaining, "Retry-After": 0}
    forge.refuse("/api/graphql", 200, {"errors": [{"type": kind, "message": "Exceeded."}]}, headers)
    assert github("Fixes #7").is_edited is True


@pytest.mark.parametrize("origin", ["https://octo.ghe.com/acme/gauge", "octo@octo.ghe.com:acme/gauge.git"])
def test_a_ghe_com_host_has_its_api_on_a_subdomain(forge, monkeypatch, origin):
    def to_loopback(method, url, **options):
        assert url.startswith("https://api.octo.ghe.com/")
        path = url.removeprefix("https://api.octo.ghe.com")
        return request(method, f"{forge.site}/api{'' if path == '/graphql' else '/v3'}{path}", **options)

    request = httpx.request
    monkeypatch.setattr(httpx, "request", to_loopback)
    monkeypatch.setenv("GH_TOKEN", TOKEN)
    found = open_tracker("origin", origin).find(fix("Fixes #7"))
    assert (found.title, found.is_edited) == ("Too low", False)
