"""Write report pages of made-up runs, for the tests in a browser."""

import dataclasses
import datetime
import random

import filelock

from pytest_commitarena.tasks.model import Edit
from tests.support.driving import commitarena
from tests.support.results import make_task, write_run

MARKUP = "</script><img src=x onerror=alert(1)>\"'<!--"
ODD_NAME = "a&b+c%41#d"
"""It has every character that an address treats specially."""
FAILURE = """\
___ tests/test_boxes.py::test_last_box: failed
tests/test_boxes.py:9: in test_last_box
    assert boxes(10) == 3
E   assert 2 == 3
E    +  where 2 = boxes(10)"""
LONG_NAMES = [f"openrouter/some-provider/a-rather-long-model-name-{size}b-instruct-2025" for size in (7, 70, 120)]
LARGE_MODELS = ["model-2", "model-10", *LONG_NAMES, *(f"vendor/model-{n}" for n in range(1, 8))]
REMEMBERS = "vendor/model-3"
_TOPICS = ("paging", "rounding", "parsing", "caching", "logging")


def large_run(path):
    """Write 210 tasks of three repositories by 12 models, with errors, labels and unknown cutoffs."""
    chance = random.Random(1)
    tasks = [_varied_task(number) for number in range(210)]
    difficulty = [chance.random() for _ in tasks]

    def letter(skill, hardness):
        if chance.random() < 0.004:
            return "e"
        return chance.choices("cd+", [90, 4, 6])[0] if hardness + chance.gauss(0, 0.12) < skill else "-"

    outcomes = {}
    for rank, name in enumerate(LARGE_MODELS):
        skill = 0.74 - 0.035 * max(rank - 1, 0)
        seen = 105 if name == REMEMBERS else 0
        outcomes[name] = "".join(letter(skill + 0.3 * (n < seen), hard) for n, hard in enumerate(difficulty))
    fields = {"output": FAILURE, "changed_lines": 6, "human_changed_lines": 4}
    write_run(path, outcomes, tasks=tasks, **fields)
    dates = {REMEMBERS: "2024-06-05", "model-2": "2023-10-01", "model-10": "2025-01-20", LONG_NAMES[0]: "2024-02-01"}
    return [f"--cutoff={name}={day}" for name, day in dates.items()]


def winner_run(path):
    """Write a clear winner, a cheap model that `stop-early` dropped, and a control."""
    outcomes = {"strong": "+++++++++++-" * 2, "weak": "+--+--------" * 2, "dropped": "-+" + "-" * 13 + "l" * 9}
    write_run(path, outcomes | {"builtin/gold": "+" * 24}, cutoff="2025-03-20", output=FAILURE)
    return []


def repeats_run(path):
    """Write three repeats, with an error, each kind of pass, and a name that needs escaping in an address."""
    outcomes = {"careful": "cc+-c-,cd+-c-,cc--ce", ODD_NAME: "cd---c,cd---c,c-p--t"}
    write_run(path, outcomes, cutoff="2025-01-10", output=FAILURE, changed_lines=6, human_changed_lines=2)
    return []


def markup_run(path):
    """Write a run that has markup in every text."""
    task = make_task(0, MARKUP)
    tasks = [dataclasses.replace(task, id="<b>&-1234567", fail_to_pass=[MARKUP]), make_task(1, MARKUP)]
    output = f"___ t: failed\nE   {MARKUP}"
    write_run(path, {f"m{MARKUP}": "-d", "other": "ec"}, text=MARKUP, cutoff="2025-01-02", tasks=tasks, output=output)
    return []


def limited_run(path):
    """Write nine repositories by eight models. `max-steps` may have decided the order, and one is not judged."""
    tasks = [dataclasses.replace(make_task(n), id=f"project{n}-{n:08x}", repo=f"project{n}") for n in range(9)]
    outcomes = {"a": "cccccc---", **dict.fromkeys(LARGE_MODELS[:6], "cccc-----"), "late": "cc"}
    write_run(path, outcomes, tasks=tasks, stop_reason="max_steps")
    return []


def long_run(path):
    """Write more tasks than the matrix shows at first."""
    write_run(path, {"a": "c-" * 150, "b": "-" * 300}, tasks=[_varied_task(number) for number in range(300)])
    return []


def errors_run(path):
    """Write a run in which no attempt has a verdict."""
    write_run(path, {"a": "ee"})
    return []


def anonymous_run(path):
    """Write a run of one model, for an anonymous report."""
    write_run(path, {"a": "cd-e"}, cutoff="2025-01-10", output=FAILURE)
    return ["--anonymous"]


def page_of(write, shared_folder):
    """Return the path of the page for one of the functions above, which return their flags for `commitarena report`.

    It is written once for all xdist workers.
    """
    run, out = shared_folder / write.__name__, shared_folder / f"{write.__name__}_page"
    with filelock.FileLock(f"{out}.lock"):
        if not out.exists():
            done = commitarena("report", run.name, f"--out={out}", *write(run), cwd=shared_folder)
            assert done.status == 0, done
    return out / "report.html"


def _varied_task(number):
    """Return a task whose repository, topic and labels follow from its number. They are five days apart."""
    repository, topic = ("shop", "billing", "search")[number % 3], _TOPICS[number % 5]
    day = datetime.datetime(2023, 1, 1, tzinfo=datetime.UTC) + datetime.timedelta(days=5 * number)
    detail = ", which went wrong whenever the input was empty or had only one element" if number % 7 == 0 else ""
    return dataclasses.replace(
        make_task(number),
        id=f"{repository}-{number:08x}",
        repo=f"https://example.org/acme/{repository}",
        title=f"Fix {topic} in case {number}{detail}",
        date=day,
        public_date=day,
        labels=["feature"] if number % 10 == 0 else [],
        fix=[Edit(f"src/module_{number % 50}.py", None)],
    )
