"""What the measurements share: generated tasks, a scripted server, and measuring a process."""

import dataclasses
import itertools
import statistics
import time
from contextlib import suppress
from pathlib import Path

import psutil

from pytest_commitarena import Task, mine
from pytest_commitarena.tasks.formats import tasks_file
from tests.support import sample
from tests.support.driving import Runs
from tests.support.repos import Repo
from tests.support.server import Server

MB = 1 << 20


@dataclasses.dataclass
class ProcessUsage:
    """The time and memory that one process used."""

    seconds: float
    memory: list[int]
    """The process's own resident bytes, ten times a second."""
    child_memory: int
    """The most that one of its Python children held."""
    processor: float
    """Seconds, without its children's."""
    status: int


class Workload:
    """Generates the folders, tasks and runs of one measurement, against a scripted model server."""

    def __init__(self, folder: Path, server: Server, image: str | None, earlier: Path | None = None) -> None:
        self.folder, self.server, self.image = folder, server, image
        self.programs = ["commitarena", *([earlier] if earlier else [])]
        """This version's command, and perhaps an earlier one's."""
        self._numbers = itertools.count()

    def new_folder(self) -> Path:
        """Return a new, empty folder."""
        folder = self.folder / str(next(self._numbers))
        folder.mkdir()
        return folder

    def options(self, sandbox: str) -> dict[str, str]:
        """Return the settings that choose `sandbox` and the base image."""
        return {"sandbox": sandbox} | ({"base_image": self.image} if self.image else {})

    def task(self, files: dict[str, str] | None = None) -> Task:
        """Return the tests' sample task, mined from a new repository that also has `files`."""
        repo = Repo(self.new_folder() / "gauge")
        repo.commit("Start", sample.FILES | (files or {}))
        fix = {"gauge/limits.py": ("min(value, high)", sample.HUMAN_FIX)}
        repo.commit("Fix", fix | {"tests/test_limits.py": sample.TESTS + sample.NEW_TESTS})
        return mine(repo.path, python="current", sandbox="bubblewrap")[0]

    def runs(self, task: Task, copies: int = 1, sandbox: str = "bubblewrap") -> Runs:
        """Return a `Runs` that starts runs on `copies` copies of `task`."""
        folder = self.new_folder()
        tasks = [dataclasses.replace(task, id=f"task-{number}") for number in range(copies)]
        tasks_file.write(folder / "tasks.json", tasks_file.TasksFile(tasks))
        return Runs(folder, folder / "tasks.json", self.server, self.options(sandbox))


def measure_process(start, interval: float = 0.1) -> ProcessUsage:
    """Call `start`, and sample the process that it returns until it ends. Its output must fit in its pipe."""
    began, process = time.perf_counter(), start()
    own, memory, children, processor = psutil.Process(process.pid), [], 0, 0.0
    while process.poll() is None:
        with suppress(psutil.Error):
            memory.append(own.memory_info().rss)
            processor = sum(own.cpu_times()[:2])
            children = max([children, *(one.memory_info().rss for one in own.children() if "python" in one.name())])
        time.sleep(interval)
    seconds = time.perf_counter() - began
    process.communicate()
    return ProcessUsage(seconds, [size for size in memory if size], children, processor, process.returncode)


def timed(work) -> float:
    """Return the seconds that the call `work()` takes."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def print_ratio(name: str, ours: list[float], theirs: list[float], unit: str) -> None:
    """Print the medians of two series and of their ratios. They were measured alternately, so each pair compares."""
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    medians = f"{statistics.median(ours):.4g} {unit} against {statistics.median(theirs):.4g} {unit}"
    spread = f"{min(ratios):.3g} to {max(ratios):.3g}, n = {len(ratios)}"
    print(f"{name}: {medians}; ratio {statistics.median(ratios):.3g} ({spread})", flush=True)
