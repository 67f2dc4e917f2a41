"""Measure the longest waits that are ours alone: a large report and its page, a large repository, and the demo."""

import itertools
import shutil
import subprocess
import time
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from benchmarks.speed import large_run
from benchmarks.speed.workload import MB, ProcessUsage, Workload, measure_process, print_ratio, timed
from tests.support import sample
from tests.support.driving import start

_PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def _measure(program: str | Path, *arguments: object, cwd: Path) -> ProcessUsage:
    usage = measure_process(lambda: start(program, *arguments, cwd=cwd, stdout=subprocess.DEVNULL))
    assert usage.status == 0
    return usage


def report(workload: Workload, repeats: int) -> None:
    """Measure the report of 500 tasks by 12 models, and of 5,000: its processor time and memory, then its page."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for tasks in (500, 5000):
            folder = large_run.write(workload.new_folder() / "run", tasks, 12)
            for program in reversed(workload.programs):
                usage = _measure(program, "report", folder, cwd=workload.folder)
                print(f"{tasks} tasks, by {program}: {usage.processor:.1f} s, {max(usage.memory) // MB} MB", flush=True)
            waits = ", ".join(f"{name} {seconds:.2f} s" for name, seconds in _use(browser.new_page(), folder).items())
            print(f"Its page, of {(folder / 'report.html').stat().st_size / MB:.1f} MB: {waits}", flush=True)


def _use(tab: Page, folder: Path) -> dict[str, float]:
    """Return the seconds from each of a reader's actions until its result is painted."""
    search, cell = tab.locator("input[type=search]"), "document.querySelector('#grid td button')"
    actions = {
        "load": lambda: tab.goto((folder / "report.html").as_uri(), timeout=300_000),
        "search": lambda: search.fill("shop-0000001"),
        "clearing it": lambda: search.fill(""),
        "an attempt": lambda: tab.evaluate(f"{cell}.click()"),
    }
    return {name: timed(lambda act=act: (act(), tab.evaluate(_PAINTED))) for name, act in actions.items()}


def repository(workload: Workload, repeats: int) -> None:
    """Measure a later attempt in 5,000 and 50,000 files. Its model and its tests take next to no time."""
    starts: list[float] = []

    def fix(_: object) -> str:
        starts.append(time.perf_counter())
        return f"{sample.FIX}; echo '# {len(starts)}' >> gauge/limits.py"  # No verdict is reused.

    workload.server.scripts["quick"] = [fix]
    for count in (5000, 50_000):
        task = workload.task({f"data/{n % 500}/{n}.py": f"VALUE = {n}\n" * 100 for n in range(count)})
        runs, rounds = workload.runs(task), min(repeats, 3)
        assert runs(["quick"], repeat=rounds + 2).status == 0
        ours = [after - before for before, after in itertools.pairwise(starts[-rounds - 1 :])]
        copies = [["cp", "-R", Path(task.repo, "data"), workload.new_folder()] for _ in ours]
        plain = [timed(lambda copy=copy: subprocess.run(copy, check=True)) for copy in copies]
        print_ratio(f"A later attempt in {count} files, against a plain copy", ours, plain, "s")


def demo(workload: Workload, repeats: int) -> None:
    """Measure the whole demo, with the cache of an earlier one."""
    for program in workload.programs:
        found = [_measure(program, "demo", cwd=workload.new_folder()).seconds for _ in range(1 + min(repeats, 3))]
        print(f"The demo, by {program}: {found[0]:.1f} s, and then {', '.join(f'{one:.1f} s' for one in found[1:])}")
