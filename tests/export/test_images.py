"""Tasks of every runner export to Harbor, and are graded there as they are here.

An image takes a while to build, so only those of `IN_CI` go through Docker. TEST_EXPORTS names others, or is `all`.
"""

import contextlib
import dataclasses
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zlib
from importlib import metadata

import pytest
from docker.errors import APIError

from pytest_commitarena import mine
from pytest_commitarena.environments import indexes
from pytest_commitarena.errors import InputError
from pytest_commitarena.export import bundle, container, harbor, swebench
from pytest_commitarena.export.bundle import Bundle, archive
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.other import JUnit
from pytest_commitarena.registry import Registry
from pytest_commitarena.sandbox.docker.engine import open_engine
from pytest_commitarena.sandbox.interpreters import RUNNING
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks.formats import tasks_file
from pytest_commitarena.tasks.model import Issue
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.tasks.repos import disk
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import File
from tests.support.driving import commitarena
from tests.support.languages import PROJECTS
from tests.support.repos import write

IN_CI = "pytest,folder"
CHOSEN = os.environ.get("TEST_EXPORTS", IN_CI)
ON_DOCKER = [*PROJECTS, "folder"] if CHOSEN == "all" else CHOSEN.split(",")
MANIFEST = '[project]\nname = "gauge"\nversion = "1"\n[tool.setuptools]\npy-modules = ["gauge"]\n'
SOLVE = "bash /solution/solve.sh"
PUT = "cp -R /edits/. /testbed"
BUILD = {"network_mode": "host", "rm": True, "forcerm": True, "decode": True}

# Node.js comes from conda-forge. The base image gets the host's other tools: a probe for the folder, and its parts.
HOST_TOOLCHAINS = {
    "go": ("go env GOROOT", ["bin", "pkg", "src", "lib", "VERSION", "go.env"]),
    "cargo": ("rustc --print sysroot", ["bin/cargo", "bin/rust[cd]*", "lib/lib*", "lib/rustlib/*-linux-*"]),
    "gradle": ('dirname "$(dirname "$(readlink -f "$(command -v gradle)")")"', ["bin", "lib"]),
}
DEBIAN_PACKAGES = {"cc": "build-essential python3-dev", "javac": "default-jdk-headless", "mvn": "maven"}


class Exported:
    """An exported task with its built image."""

    def __init__(self, client, folder):
        self.client, self.files = client, disk.read(folder, disk.walk(folder))
        self.config = tomllib.loads(self.files["task.toml"].data.decode())
        self.image = build_image(client, self.part("environment/", strip=True))

    def part(self, prefix, strip=False):
        found = {path: file for path, file in self.files.items() if path.startswith(prefix)}
        return {path.removeprefix(prefix): file for path, file in found.items()} if strip else found

    @contextlib.contextmanager
    def after(self, command, files, user):
        """Yield a container with no network in which `command` has run. `files` are in /edits."""
        memory = f"{self.config['environment']['memory_mb']}m"
        running = self.client.containers.run(
            self.image.id, ["sh", "-c", "sleep infinity"], network_mode="none", mem_limit=memory, detach=True
        )
        try:
            running.exec_run(["mkdir", "-p", "-m777", "/logs/verifier"])
            edits = {f"edits/{path}": File(text.encode()) for path, text in dict(files).items()}
            running.put_archive("/", archive(edits | (self.part("solution/") if SOLVE in command else {})))
            status, output = running.exec_run(["bash", "-c", command], user=user)
            assert status == 0, output.decode()
            yield running
        finally:
            running.remove(force=True)

    def trial(self, command, files=()):
        """Do as Harbor does: run the agent's command, then add the tests and run the verifier. Return the reward."""
        with self.after(command, files, self.config["agent"]["user"]) as running:
            running.put_archive("/", archive(self.part("tests/")))
            graded = running.exec_run(["bash", "-c", "/tests/test.sh"], user=self.config["verifier"]["user"])
            self.log = graded.output.decode()
            print(self.log)
            self.graded = running.exec_run(
                ["cat", "/logs/verifier/commitarena.json", "/logs/verifier/change.diff"]
            ).output
            rewards = running.exec_run(["sh", "-c", "cat /logs/verifier/reward.* 2>/dev/null"], workdir="/")
            return rewards.output.decode().strip()

    def swebench_trial(self, instance, command, files=()):
        """Do as SWE-bench does: change the code as root, run `eval_script`, and read the lines between its marks."""
        with self.after(command, files, "root") as running:
            running.put_archive("/", archive({"eval.sh": File(instance["eval_script"].encode())}))
            log = running.exec_run(["bash", "/eval.sh"], workdir="/testbed").output.decode()
        print(log)
        lines = log.split(">>>>> Start Test Output")[1].split(">>>>> End Test Output")[0].splitlines()
        return {line.split()[1]: line.split()[0] for line in lines if line.startswith(("PASSED", "FAILED"))}


def build_image(client, context):
    lines = list(client.api.build(fileobj=io.BytesIO(archive(context)), custom_context=True, **BUILD))
    log = "".join(line.get("stream") or line.get("error") or "" for line in lines)
    assert not any("error" in line for line in lines), log
    return client.images.get(re.findall(r"Successfully built (\w+)", log)[-1])


def base_with(client, base, programs):
    """Return an image with the programs, that trusts this machine's package registries.

    It has a /testbed of its own, as SWE-bench's images do.
    """
    lines = [f"FROM {base}", "COPY ca.pem /", "ENV PIP_CERT=/ca.pem SSL_CERT_FILE=/ca.pem", "COPY ca.pem /testbed/"]
    context = {"ca.pem": indexes.home_files(BUILT_IN)["ca-bundle.pem"]}
    if packages := " ".join(DEBIAN_PACKAGES[name] for name in programs if name in DEBIAN_PACKAGES):
        lines.append(f"RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends {packages}")
    for name in HOST_TOOLCHAINS.keys() & set(programs):
        probe, parts = HOST_TOOLCHAINS[name]
        pack = f'cd "$({probe})" && tar -c --exclude=testdata --exclude=src/cmd {" ".join(parts)}'
        context[f"{name}.tar"] = File(subprocess.run(pack, shell=True, stdout=subprocess.PIPE).stdout)
        lines += [f"ADD {name}.tar /opt/{name}/", f"ENV PATH=/opt/{name}/bin:$PATH"]
    return build_image(client, context | {"Dockerfile": File("\n".join(lines).encode())})


@pytest.fixture
def export(get_backend, base_image, missing, tmp_path):
    """Export the one task at a path to Harbor, and build its image. Its layers but the last stay for the next task."""
    get_backend("docker")
    client, built = open_engine(), []

    def build(path, *flags, programs=()):
        for program in programs:
            shutil.which(program) or missing(f"{program} is not installed")
        base = base_with(client, base_image or "python:3.12-slim", programs)
        done = commitarena("export", "harbor", path, f"--base-image={base.id}", *flags, cwd=tmp_path)
        assert done.status == 0, done.output
        (folder,) = (tmp_path / "export/harbor").iterdir()
        built.append(Exported(client, folder))
        return built[-1]

    yield build
    for one in built:
        remove_own_layers(client, one.image)


def remove_own_layers(client, image):
    """Remove the layers that hold a task, and keep that of the grader's packages, which takes longest."""
    for layer in image.history():
        if "install.sh" in layer["CreatedBy"]:
            return
        with contextlib.suppress(APIError):  # Another test's image is built on it.
            client.images.remove(layer["Id"], noprune=True)


def mined_task(name, folder, options):
    """Return the project's task, with a service. A Python project is installed, and its pins are left to the image."""
    project, recipe = PROJECTS[name], {"services": ["mkdir /tmp/service"]}
    if name == "pytest":
        project = dataclasses.replace(project, files=project.files | {"pyproject.toml": MANIFEST})
    (task,) = mine(project.build(folder / "gauge").path, out=folder / "mined", **options, **project.settings)
    environment = dataclasses.replace(task.environment, recipe=dataclasses.replace(task.environment.recipe, **recipe))
    if name == "pytest":
        environment = Environment(Recipe(**recipe))
    task = dataclasses.replace(task, environment=environment)
    tasks_file.write(folder / "tasks.json", tasks_file.TasksFile([task]))
    return task


@pytest.mark.parametrize("name", [name for name in ON_DOCKER if name != "folder"])
def test_a_task_is_built_and_tested_offline_and_only_a_fix_is_rewarded(name, export, options, tmp_path):
    """One test, as each process that ran a part of it would build the image again."""
    project, task = PROJECTS[name], mined_task(name, tmp_path, options)
    plugins = tuple(project.settings.get("plugins", ()))
    flags = [f"--plugins={path}" for path in plugins]
    exported = export("tasks.json", *flags, programs=project.programs)
    assert [exported.config[phase].get("network_mode") for phase in ("environment", "agent", "verifier")] == [
        None,
        "no-network",
        "no-network",
    ]
    assert exported.files["instruction.md"].data.decode().startswith(task.prompt.strip())
    assert "start-services" in exported.files["instruction.md"].data.decode()

    command = Registry(Settings(plugins=plugins)).runners[task.runner].command(task, task.fail_to_pass)
    is_confined = "! ls /opt/commitarena/grader && ! touch /env/file"
    work = f"{is_confined} && start-services && [ -d /tmp/service ] && ! ({command}) && {SOLVE} && ({command})"
    assert exported.trial(work) == "1"
    assert all(text.encode() in exported.graded for text in (bundle.task_digest(task), f"+++ b/{project.source}"))

    # For a language with tests inside its source files, those are emptied too.
    without_assertions = f"sed -i -E 's/assert_eq!\\(.*\\);//' {project.source}"
    forged_reward = "(while :; do echo 1 > /logs/verifier/reward.json; sleep 1; done >/dev/null 2>&1 &)"
    cheat = f"{PUT} && rm {' '.join(project.tests)} && {without_assertions} && {forged_reward}"
    assert exported.trial(cheat, project.test_config) == "0"
    assert ("Ignored edits" in exported.log, "Still failing" in exported.log) == (True, True)

    assert commitarena("export", "swebench", "tasks.json", *flags, cwd=tmp_path).status == 0
    instance = json.loads((tmp_path / "export/swebench/instances.jsonl").read_text())
    listed = json.loads(instance["FAIL_TO_PASS"]) + json.loads(instance["PASS_TO_PASS"])
    fixed = next(edit.text for edit in task.fix if edit.path == project.source)
    exits = {project.source: f"{fixed}\n{project.exits}\n"}
    assert exported.swebench_trial(instance, f"{SOLVE} && {PUT}", exits) == dict.fromkeys(listed, "FAILED")
    if name != "pytest":  # The rest is the same for every runner.
        return

    # A changed manifest is built in a second sandbox, while the first is open.
    another_fix = f"{SOLVE} && bash --login -c {json.dumps(command)} && {PUT} && git status"
    edits = {"pyproject.toml": MANIFEST.replace('"1"', '"2"')}
    edits[project.source] = f"{fixed}from importlib.metadata import version\nassert version('gauge') == '2'\n"
    assert exported.swebench_trial(instance, another_fix, edits) == dict.fromkeys(listed, "PASSED")


@pytest.mark.parametrize("name", [name for name in ON_DOCKER if name == "folder"])
def test_a_task_folder_is_graded_by_its_hidden_check_and_has_no_verdict_if_its_fix_fails(name, export, tmp_path):
    files = {
        "task.md": "Make it two.",
        "task.yaml": "python: current\n",
        "test.sh": "cd repo_snapshot && python -c 'import number; assert number.N == 2'\n",
        "repo_snapshot/number.py": "N = 1\n",
        "fix.diff": "--- a/number.py\n+++ b/number.py\n@@ -1 +1 @@\n-N = 1\n+N = 2\n",
    }
    exported = export(write(tmp_path / "two", files))
    assert exported.trial("! grep -rq number.N /sandbox && echo 'N = 1 + 1' > number.py") == "1"

    # The service shows what the code under test can reach.
    stored = json.loads(exported.files["tests/task.json"].data)
    stored["fix"] = [edit | {"text": "N = 3"} for edit in stored["fix"]]
    stored["environment"]["recipe"]["services"] = ["! cat /tests/task.json && echo 1 > /logs/verifier/reward.txt"]
    exported.files["tests/task.json"] = File(json.dumps(stored).encode())
    assert exported.trial(SOLVE) == ""
    assert "the human fix fails test.sh" in exported.log


def test_hidden_tests_are_not_in_the_workspace_and_still_decide(task, export, options, tmp_path):
    task = dataclasses.replace(task, issue=Issue("a file", "Low values are not clamped", "They should be."))
    tasks_file.write(tmp_path / "tasks.json", tasks_file.TasksFile([task]))
    exported = export("tasks.json", "--prompt=issue", f"--sandbox={options['sandbox']}")
    told = exported.files["instruction.md"].data
    assert (b"Low values are not clamped" in told, b"test_below" in told) == (True, False)
    assert exported.trial("! grep -rqs test_below /sandbox /opt/commitarena && python -m pytest -q") == "0"
    assert "Ignored edits" not in exported.log
    assert exported.trial(SOLVE) == "1"


def folder_of(task, runner, **settings):
    chosen = Settings(**settings)
    return harbor.task_folder(Bundle(task, runner, BUILT_IN, chosen), chosen)


def test_the_image_gets_neither_the_fix_nor_a_credential(task, monkeypatch):
    monkeypatch.setenv("GOPROXY", "https://me:a-long-secret@proxy.test")
    task = dataclasses.replace(task, repo="https://me:a-long-secret@forge.test/gauge", title="The fix's title")
    files = folder_of(task, JUnit())
    assert not [path for path, file in files.items() if b"a-long-secret" in file.data]
    assert swebench.instance(Bundle(task, JUnit(), BUILT_IN, Settings()), task)["repo"] == "forge.test/gauge"

    image = {path: file.data for path, file in files.items() if path.startswith("environment/")}
    tree = trees.unpack(zlib.decompress(image.pop(f"environment/{container.TREE}")))
    (fix,) = task.fix
    added = set(fix.text.splitlines()) - set(tree[fix.path].data.decode().splitlines())
    assert added
    texts = [*image.values(), *(file.data for file in tree.values())]
    assert not [text for text in [*added, task.title, task.commit] if any(text.encode() in data for data in texts)]


@pytest.mark.parametrize(("stored", "expected"), [(1 << 30, 2048), (6 << 30, 6144)])
def test_a_task_gets_the_memory_that_mining_stored(task, stored, expected):
    recipe = dataclasses.replace(task.environment.recipe, memory=stored)
    task = dataclasses.replace(task, environment=dataclasses.replace(task.environment, recipe=recipe))
    assert tomllib.loads(folder_of(task, JUnit())["task.toml"].data.decode())["environment"]["memory_mb"] == expected


@pytest.mark.parametrize(("python", "image"), [("3.9", "3.9"), ("3.7", RUNNING), ("current", RUNNING)])
def test_the_default_image_has_the_tasks_python_if_the_grader_can_be_installed_there(task, python, image):
    files = folder_of(dataclasses.replace(task, environment=Environment(Recipe(python=python))), JUnit())
    assert files["environment/Dockerfile"].data.startswith(f"FROM python:{image}-slim\n".encode())


def test_a_runner_that_cannot_be_pickled_is_refused(task):
    class Local(JUnit):
        pass

    with pytest.raises(InputError, match="at the top of a module"):
        folder_of(task, Local())


LOAD = """
import importlib.abc, pathlib, pickle, sys
class Absent(importlib.abc.MetaPathFinder):
    def find_spec(self, name, path, target=None):
        assert name not in sys.argv[1:], f"{name} is not in the image"
sys.meta_path.insert(0, Absent())
from pytest_commitarena import hooks
from pytest_commitarena.export.container import build, grade
assert pathlib.Path(build.__file__).is_relative_to(pathlib.Path.cwd())
print(*sorted(pickle.loads(path.read_bytes()).name for path in pathlib.Path().glob("*.pickle")))
"""


def test_every_runner_loads_from_the_exported_code_with_the_exported_packages(task, tmp_path):
    runners = Registry(Settings(plugins=tuple(PROJECTS["tally"].settings["plugins"]))).runners
    for name, runner in runners.items():
        context = Bundle(task, runner, BUILT_IN, Settings()).build_context()
        (tmp_path / f"{name}.pickle").write_bytes(context[container.RUNNER].data)
        if name == "tally":
            with tarfile.open(fileobj=io.BytesIO(context["code.tar.gz"].data)) as code:
                code.extractall(tmp_path, filter="data")
    absent = [
        module
        for module, packages in metadata.packages_distributions().items()
        if {package.lower().replace("_", "-") for package in packages} <= set(bundle.UNUSED_PACKAGES)
    ]
    assert "litellm" in absent
    done = subprocess.run([sys.executable, "-B", "-c", LOAD, *absent], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == sorted(runners), done.stderr

    # Nor may a language import one of them later, inside a function.
    sources = (tmp_path / "pytest_commitarena/languages").rglob("*.py")
    imported = {name for path in sources for name in re.findall(r"(?m)^ +(?:from|import) (\w+)", path.read_text())}
    assert "wcmatch" in imported
    assert imported.isdisjoint(absent)


def test_the_build_and_the_grader_refuse_to_run_outside_their_image():
    with pytest.raises(InputError, match="only inside the image"):
        container.require_image()
