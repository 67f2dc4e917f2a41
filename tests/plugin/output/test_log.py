"""run.log shows where each attempt and worker is, holds no key, and never harms the run."""

import logging
import re
import threading
from contextlib import ExitStack
from types import SimpleNamespace

import execnet
import pytest

from pytest_commitarena.plugin.output.log import RunLog, log_to_channel, log_to_file
from tests.support.driving import finish, wait_for
from tests.support.sample import FIX
from tests.support.server import KEY

LINE = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z (controller|gw\d+) (.+)")
LOGGER = logging.getLogger("pytest_commitarena.example")

# It logs a key that is in no variable with a secret's name, so only the gateway knows it for one.
CARELESS_PLUGIN = """
import logging, os
from pytest_commitarena.contestants.agent import Agent

class Careless(Agent):
    def attempt(self, ctx):
        logging.getLogger("pytest_commitarena.careless").info("using %s", os.environ["LOGIN"])
        return super().attempt(ctx)

def pytest_commitarena_contestant(spec):
    return Careless()
"""


def entries(folder):
    """Return the process and the message of each complete line."""
    return [LINE.fullmatch(line).groups() for line in (folder / "run.log").read_text().split("\n")[:-1]]


@pytest.fixture
def config():
    """Stands in for pytest's config, of which the log uses only the clean-ups."""
    with ExitStack() as stack:
        yield SimpleNamespace(add_cleanup=stack.callback, clean_up=stack.close)


def test_a_stuck_attempt_shows_with_its_worker_and_stage(runs, server, task):
    released = threading.Event()
    server.scripts = {"slow": [lambda _: released.wait(120) and FIX], "quick": [FIX]}
    models = "".join(f"- {{model: openai/{name}, api_key_env: LOGIN}}\n" for name in server.scripts)
    (runs.cwd / "settings.yaml").write_text(f"models:\n{models}")
    (runs.cwd / "careless.py").write_text(CARELESS_PLUGIN)
    runs.env = {"LOGIN": KEY, "OPENAI_API_KEY": ""}
    process = runs.start(["slow", "quick"], "-n2", config="settings.yaml", plugins="careless.py")
    try:
        wait_for(lambda: runs.verdicts() or process.poll() is not None)
        wait_for(lambda: sum("using" in message for _, message in entries(runs.out)) == 2)
        name = f"{task.id}[openai/slow]"
        while_stuck = entries(runs.out)
        assert runs.verdicts() == {"quick": "pass"}
    finally:
        released.set()
        done = finish(process)

    stages = [(worker, text) for worker, text in while_stuck if text.startswith(name) and worker != "controller"]
    worker, stage = stages[-1]
    assert stage == f"{name}: running the contestant"
    assert ("controller", f"worker {worker} is starting") in while_stuck
    assert any(who == worker and text.startswith("worker started in process ") for who, text in while_stuck)
    assert (worker, "using [redacted]") in while_stuck

    assert done.status == 0, done.output
    at_end = entries(runs.out)
    assert at_end[0][1].startswith("run started")
    assert ("controller", f"worker {worker} ended") in at_end
    assert at_end[-1][1].startswith("run ended with exit status 0")
    assert KEY not in (runs.out / "run.log").read_text()


def test_a_record_is_one_printable_line_with_no_secret(config, tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "a-token-of-the-host")
    log_to_file(config, tmp_path, [KEY])
    try:
        raise ValueError(f"bad key {KEY}")
    except ValueError:
        LOGGER.info("a\r\nb\u2028\x1b[31mc\0\ud800 https://me:pw@host/ a-token-of-the-host", exc_info=True)
    ((process, text),) = entries(tmp_path)
    assert process == "controller"
    assert text.startswith("a\\nb\\nc\ufffd\ufffd https://host/ [redacted]\\nTraceback")
    assert text.endswith("ValueError: bad key [redacted]")


def test_a_long_record_is_cut_after_its_keys_are_removed(config, tmp_path):
    log_to_file(config, tmp_path, [KEY])
    LOGGER.info(KEY * 5000)
    ((_, text),) = entries(tmp_path)
    assert len(text) < 11_000
    assert KEY[:5] not in text


def test_only_warnings_reach_other_handlers_until_the_run_ends(config, tmp_path, caplog, capsys):
    log_to_file(config, tmp_path, [])
    LOGGER.debug("detail")
    LOGGER.info("stage")
    LOGGER.info("%d", KEY)
    LOGGER.warning("notice")
    config.clean_up()
    with caplog.at_level(logging.INFO):
        LOGGER.info("afterwards")
    stage, malformed, notice = (text for _, text in entries(tmp_path))
    assert (stage, notice) == ("stage", "warning: notice")
    assert malformed.endswith("could not be formatted")
    assert caplog.messages == ["notice", "afterwards"]
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("target", ["/dev/full", "missing/run.log"])
def test_a_log_that_cannot_be_written_raises_and_prints_nothing(config, tmp_path, capsys, target):
    (tmp_path / "run.log").symlink_to(target)
    log_to_file(config, tmp_path, [])
    LOGGER.info("lost")
    config.clean_up()
    assert capsys.readouterr() == ("", "")


def test_a_line_after_a_torn_one_starts_afresh(tmp_path):
    (tmp_path / "run.log").write_text("2026-01-0")
    log = RunLog(tmp_path, [])
    log.write("gw0", "next")
    log.close()
    log.write("gw0", "too late")
    _, line = (tmp_path / "run.log").read_text().splitlines()
    assert LINE.fullmatch(line).groups() == ("gw0", "next")


def test_a_worker_hides_its_own_secrets_and_outlives_its_channel(config, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "a-token-of-the-host")
    gateway = execnet.Group().makegateway("popen")
    try:
        channel = gateway.remote_exec("channel.send(channel.receive())")
        log_to_channel(config, channel)
        LOGGER.info("with a-token-of-the-host")
        assert channel.receive(30) == "with [redacted]"
        channel.waitclose(30)
        LOGGER.info("after the channel closed")
    finally:
        gateway.exit()
    LOGGER.info("after the other process ended")
