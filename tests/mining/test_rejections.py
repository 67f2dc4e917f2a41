"""The cause that a rejection names, and the remedy that follows from it."""

from types import SimpleNamespace

import pytest

from pytest_commitarena.environments.services import migrations
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.mining import diagnosis
from pytest_commitarena.mining.diagnosis import error_line
from pytest_commitarena.mining.rejections import Outcome, Reason, remedy_for
from pytest_commitarena.tasks.repos.repository import Repository
from tests.support.driving import flags
from tests.support.repos import check
from tests.support.scripted_mining import mine_command


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("lib.NotFound: 'a\nerror page'", "lib.NotFound: 'a"),
        ("ValueError: a\nKeyError was expected", "ValueError: a"),
        ("assert 'a' == 'b'\n- KeyError", "assert 'a' == 'b'"),
        ("x.py:1\nE   ValueError: a\nE   \nE   KeyError b", "ValueError: a"),
        ("E   KeyError: a\nDuring handling\nE   lib.NotFound: b\nE   page'", "lib.NotFound: b"),
        ("E     File 'a.py'\nE   SyntaxError: a", "SyntaxError: a"),
        ("OSError: it ended\nTraceback (most recent call last):\nKeyError: a", "KeyError: a"),
        ("error: no manifest\n\nCaused by:\n  no a\n\nCaused by:\n  no index", "error: no manifest: no index"),
    ],
)
def test_the_line_that_names_the_exception_is_chosen(text, line):
    assert error_line(text) == line


@pytest.mark.parametrize("cause", ["OperationalError: no such table: a", "sh: alembic: not found"])
def test_a_failed_migration_leads_with_its_own_remedy(cause):
    detail = error_line(f"{migrations.FAILED} (make db): {cause}\n{cause}")
    advice = remedy_for(Reason.NO_START, detail, BUILT_IN)
    assert advice.startswith("Correct the command with `migrate`")
    assert "no tables yet" not in advice


@pytest.mark.parametrize(
    ("reason", "detail", "expected"),
    [
        (Reason.NOT_RUN, "Skipped: requires Python 3.13+", "`python`."),
        (Reason.NOT_RUN, "Skipped: Windows only", "no setting helps"),
        (Reason.NOT_RUN, "Skipped: could not import 'lxml'", "Install"),
        (Reason.NOT_RUN, "Skipped: need --runslow", "Pass the option"),
        (Reason.NOT_RUN, "Skipped: needs a label printer", "what the skip asks for"),
        (Reason.NO_ENVIRONMENT, "mysqlclient==2.2 could not be built.", "`leave-out`"),
        (Reason.FAILS_AFTER, "OSError: [Errno 28] No space left on device", "raise `memory`"),
        (Reason.NO_START, "Error 111 connecting to localhost:6379. Connection refused.", "--services redis."),
        (Reason.FAILS_AFTER, "sqlite3.OperationalError: no such table: item", "`migrate`."),
    ],
)
def test_the_remedy_follows_what_the_tests_printed(reason, detail, expected):
    assert expected in remedy_for(reason, detail, BUILT_IN)


def test_only_duplicates_have_no_remedy():
    lacking = {reason for reason in Reason if not remedy_for(reason, "", BUILT_IN)}
    assert lacking == {Reason.IN_BRANCH, Reason.IN_REQUEST, Reason.REPEAT, Reason.REVERT}


@pytest.mark.parametrize("lasting", [True, False])
def test_no_setting_is_advised_if_the_machine_made_the_build_fail(lasting):
    outcome = diagnosis.no_environment("It failed.", "", BuildError("It failed.", lasting=lasting)).outcome("a")
    assert (outcome.lasting, bool(outcome.advice(BUILT_IN))) == (lasting, lasting)


@pytest.mark.parametrize(
    ("error", "reason", "detail", "advice"),
    [
        ("No module named 'protos.schemas'", Reason.NO_SUBMODULE, "protos/schemas", "git submodule update"),
        ("OSError: Cannot connect to the Docker daemon", Reason.NEEDS_DOCKER, "OSError", "cannot start containers"),
        ("Connection refused: localhost:1025", Reason.FAILS_AFTER, "needs mailpit on port 1025", "takes a command"),
        ("Connection refused: localhost:5433", Reason.FAILS_AFTER, "needs PostgreSQL", "postgresql://localhost:5433"),
        ("no such table: a", Reason.FAILS_AFTER, "needs tables", "--migrate 'bash migrate.sh'"),
    ],
)
def test_the_projects_files_show_the_cause(repo, error, reason, detail, advice):
    compose = "services: {mail: {image: mailpit, ports: ['1025:1025']}, db: {image: postgres, ports: ['5433:5432']}}"
    submodules = '[submodule "s"]\n\tpath = protos/schemas\n\turl = /absent\n'
    commit = repo.commit("Start", {".gitmodules": submodules, "compose.yml": compose, "migrate.sh": "true"})
    candidate = SimpleNamespace(tree=repo.git("rev-parse", "HEAD^{tree}"), root="", conventions=BUILT_IN)
    failed = Outcome(commit, None, Reason.FAILS_AFTER, error)
    found = diagnosis.with_cause(failed, candidate, Repository(str(repo.path)))
    assert (found.reason, found.detail[: len(detail)], advice in found.advice(BUILT_IN)) == (reason, detail, True)


OLD = "import pytest\n\n\ndef test_old():\n    pass\n"
SKIP = "\n\n@pytest.mark.skip(reason='needs a printer')\n@pytest.mark.parametrize('n', [\n    1,\n])\n"
SKIPPED = f"{SKIP}def test_print(n):\n    assert n\n"


@pytest.mark.parametrize(
    ("after", "changed"),
    [
        (SKIPPED + "    assert n > 0\n", "test_print"),
        (SKIPPED.replace("    1,\n", "    1,\n    2,\n"), "test_print"),
        (SKIPPED + "\n\ndef test_more():\n    pass\n", "test_more"),
    ],
    ids=["longer", "another case", "untouched"],
)
def test_a_skipped_test_counts_only_if_the_commit_touched_it(after, changed):
    files = (OLD + SKIPPED).encode(), (OLD + after).encode()
    assert diagnosis._changed_tests(*files, {"test_old", "test_print", "test_more"}, BUILT_IN) == {changed}


def test_real_failures_are_explained_and_why_shows_the_log(repo, options, capsys, monkeypatch):
    monkeypatch.chdir(repo.path)
    repo.commit("Start", {"gauge.py": "SIZE = 0\n", "tests/test_gauge.py": OLD})
    skipped = repo.commit("Print", {"gauge.py": "SIZE = 1\n", "tests/test_gauge.py": OLD + SKIPPED})
    database = "import socket\ndef test_it():\n    socket.create_connection(('127.0.0.1', 5672))\n"
    commit = repo.commit("Store", {"gauge.py": "SIZE = 2\n", "tests/test_db.py": database})
    done = mine_command(capsys, "--python=current", "--scan=1", *flags(options))
    assert done.status == 1
    assert f"{Reason.FAILS_AFTER} (needs RabbitMQ on port 5672: ConnectionRefusedError" in done.text
    assert "start one with `services`" in done.text
    assert "socket.create_connection" in mine_command(capsys, "--why", commit[:8]).output

    pager = "import subprocess\ndef test_it():\n    subprocess.run(['no-such-pager'])\n"
    new = check("gauge", "test_new", "SIZE == 3")
    repo.commit("Fix", {"gauge.py": "SIZE = 3\n", "tests/test_db.py": pager, "tests/test_new.py": new})
    done = mine_command(capsys, "--python=current", *flags(options))
    assert done.status == 0
    assert all(part in done.text for part in ("1 test fails", "no-such-pager", "`system-packages`"))
    text = mine_command(capsys, "--why", skipped).text
    assert all(part in text for part in (Reason.NOT_RUN, "needs a printer"))
