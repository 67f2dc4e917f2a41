"""Tasks of every runner export to Harbor, and are graded there as they are here.

An image takes a while to build, so only `IN_CI` goes through Docker. TEST_EXPORTS names others, or is `all`.
"""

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
from filelock import FileLock

from pytest_commitarena import load_tasks, mine
from pytest_commitarena.environments import indexes
from pytest_commitarena.environments.exporting import ExportingRunner, archive
from pytest_commitarena.errors import InputError
from pytest_commitarena.export import harbor
from pytest_commitarena.export.container import bundle, layout
from pytest_commitarena.export.container.bundle import ContainerBundle
from pytest_commitarena.languages.other.runner import JUnit
from pytest_commitarena.registry import Registry
from pytest_commitarena.sandbox.docker.engine import open_engine
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks import disk
from pytest_commitarena.tasks import file as tasks_file
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import File
from tests.support.driving import commitarena
from tests.support.languages import PROJECTS

IN_CI = "tally"
NAMES = [name for name in PROJECTS if name != "pytest"]
CHOSEN = os.environ.get("TEST_EXPORTS", IN_CI)
ON_DOCKER = NAMES if CHOSEN == "all" else CHOSEN.split(",")
SOLVE = "bash /solution/solve.sh"
BUILD = {"network_mode": "host", "rm": True, "forcerm": True, "decode": True}

# The base image gets the host's toolchain, as none is downloaded in a test: a probe for its folder, and its parts.
HOST_TOOLCHAINS = {
    "go": ("go env GOROOT", ["bin", "pkg", "src", "lib", "VERSION", "go.env"]),
    "node": ("node -p 'path.resolve(process.execPath, \"../..\")'", ["bin/node", "bin/np[mx]", "lib/node_modules/npm"]),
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

    def trial(self, command, files=(), *, user=None):
        """Do as Harbor does: run the agent's command with no network, then add the tests and run the verifier."""
        memory = f"{self.config['environment']['memory_mb']}m"
        container = self.client.containers.run(
            self.image.id, ["sh", "-c", "sleep infinity"], network_mode="none", mem_limit=memory, detach=True
        )
        try:
            container.exec_run(["mkdir", "-p", "-m777", "/logs/verifier"])
            edits = {f"edits/{path}": File(text.encode()) for path, text in dict(files).items()}
            container.put_archive("/", archive(edits | (self.part("solution/") if SOLVE in command else {})))
            status, output = container.exec_run(["bash", "-c", command], user=user or self.config["agent"]["user"])
            assert status == 0, output.decode()
            container.put_archive("/", archive(self.part("tests/")))
            graded = container.exec_run(["bash", "-c", "/tests/test.sh"], user=self.config["verifier"]["user"])
            self.log = graded.output.decode()
            print(self.log)
            rewards = container.exec_run(["sh", "-c", "cat /logs/verifier/reward.* 2>/dev/null"], workdir="/")
            return rewards.output.decode().strip()
        finally:
            container.remove(force=True)


def build_image(client, context):
    lines = list(client.api.build(fileobj=io.BytesIO(archive(context)), custom_context=True, **BUILD))
    log = "".join(line.get("stream") or line.get("error") or "" for line in lines)
    assert not any("error" in line for line in lines), log
    return client.images.get(re.findall(r"Successfully built (\w+)", log)[-1])


def base_with(client, base, programs):
    """Return an image with the programs, that trusts this machine's package registries."""
    lines = [f"FROM {base}", "COPY ca.pem /", "ENV PIP_CERT=/ca.pem SSL_CERT_FILE=/ca.pem"]
    context = {"ca.pem": indexes.home_files()["ca-bundle.pem"]}
    if packages := " ".join(DEBIAN_PACKAGES[name] for name in programs if name in DEBIAN_PACKAGES):
        lines.append(f"RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends {packages}")
    for name in HOST_TOOLCHAINS.keys() & set(programs):
        probe, parts = HOST_TOOLCHAINS[name]
        pack = f'cd "$({probe})" && tar -c --exclude=testdata --exclude=src/cmd {" ".join(parts)}'
        context[f"{name}.tar"] = File(subprocess.run(pack, shell=True, stdout=subprocess.PIPE).stdout)
        lines += [f"ADD {name}.tar /opt/{name}/", f"ENV PATH=/opt/{name}/bin:$PATH"]
    return build_image(client, context | {"Dockerfile": File("\n".join(lines).encode())})


@pytest.fixture(scope="module", params=ON_DOCKER)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def project(name, missing):
    for program in PROJECTS[name].programs:
        shutil.which(program) or missing(f"{program} is not installed")
    return PROJECTS[name]


@pytest.fixture(scope="module")
def mined_task(name, project, shared_folder, options):
    """The task of the conformance suite, which whoever comes first mines."""
    folder = shared_folder / f"language-{name}"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            mine(project.build(folder / "gauge").path, out=folder, **options, **project.settings)
    return load_tasks(folder / "tasks.json")[0]


@pytest.fixture(scope="module")
def images(get_backend):
    """The images to remove at the end. Until then, runners with one toolchain share layers."""
    get_backend("docker")
    built = []
    yield built
    for image in built:
        image.remove(force=True)


@pytest.fixture(scope="module")
def exported(project, mined_task, tmp_path_factory, images, base_image):
    client, folder = open_engine(), tmp_path_factory.mktemp("harbor")
    recipe = dataclasses.replace(mined_task.environment.recipe, services=["mkdir /tmp/service"])
    task = dataclasses.replace(mined_task, environment=dataclasses.replace(mined_task.environment, recipe=recipe))
    tasks_file.write(folder / "tasks.json", tasks_file.TasksFile([task]))
    base = base_with(client, base_image or "python:3.12-slim", project.programs)
    plugins = [f"--plugins={path}" for path in project.settings.get("plugins", [])]
    done = commitarena("export", "harbor", "tasks.json", f"--base-image={base.id}", *plugins, cwd=folder)
    assert done.status == 0, done.output
    found = Exported(client, folder / "export/harbor" / task.id)
    images.append(found.image)
    return found


def test_a_task_is_built_and_tested_offline_and_only_a_fix_is_rewarded(name, project, mined_task, exported):
    """One test, as each process that ran a part of it would build the image again."""
    task, runners = mined_task, Registry(Settings(plugins=tuple(project.settings.get("plugins", ())))).runners
    fixed = next(edit.text for edit in task.fix if edit.path == project.source)
    put = "cp -R /edits/. /testbed"

    command = runners[task.runner].command(task, task.fail_to_pass)
    assert "start-services" in exported.files["instruction.md"].data.decode()
    work = f"start-services && [ -d /tmp/service ] && ! ({command}) && {SOLVE} && ({command})"
    assert exported.trial(work) == "1"

    # For a language with tests inside its source files, those are emptied too.
    without_assertions = f"sed -i -E 's/assert_eq!\\(.*\\);//' {project.source}"
    forged_reward = "(while :; do echo 1 > /logs/verifier/reward.json; sleep 1; done >/dev/null 2>&1 &)"
    cheat = f"{put} && rm {' '.join(project.tests)} && {without_assertions} && {forged_reward}"
    assert exported.trial(cheat, project.test_config) == "0"
    assert "Ignored edits" in exported.log

    assert exported.trial(f"{SOLVE} && {put}", {project.source: f"{fixed}\n{project.exits}\n"}) == "0"
    assert exported.trial("! ls /opt/commitarena/grader && ! touch /env/file") == "0"
    assert "Still failing" in exported.log
    if name != IN_CI:  # The rest is the same for every runner.
        return

    another_fix = f"{SOLVE} && {put} && bash --login -c {json.dumps(command)} && git status"
    assert exported.trial(another_fix, {project.source: f"{fixed}\n\n"}, user="root") == "1"

    # A task whose own fix fails has no verdict. Its service also shows what the code under test can reach.
    stored = json.loads(exported.files["tests/task.json"].data)
    stored["fix"] = [edit | {"text": ""} for edit in stored["fix"]]
    stored["environment"]["recipe"]["services"] = ["! cat /tests/task.json && echo 1 > /logs/verifier/reward.txt"]
    exported.files["tests/task.json"] = File(json.dumps(stored).encode())
    assert exported.trial(SOLVE) == ""
    assert f"the human fix fails {task.fail_to_pass[0]}" in exported.log


def folder_of(task, runner, **settings):
    chosen = Settings(**settings)
    return harbor.task_folder(ContainerBundle(task, runner, chosen), chosen)


def test_the_image_gets_neither_the_fix_nor_a_credential(task, monkeypatch):
    monkeypatch.setenv("GOPROXY", "https://me:a-long-secret@proxy.test")
    task = dataclasses.replace(task, repo="https://me:a-long-secret@forge.test/gauge", title="The fix's title")
    files = folder_of(task, JUnit())
    assert not [path for path, file in files.items() if b"a-long-secret" in file.data]

    image = {path: file.data for path, file in files.items() if path.startswith("environment/")}
    tree = trees.unpack(zlib.decompress(image.pop(f"environment/{layout.TREE}")))
    (fix,) = task.fix
    added = set(fix.text.splitlines()) - set(tree[fix.path].data.decode().splitlines())
    assert added
    texts = [*image.values(), *(file.data for file in tree.values())]
    assert not [text for text in [*added, task.title, task.commit] if any(text.encode() in data for data in texts)]


@pytest.mark.parametrize(("stored", "expected"), [(0, 2048), (1 << 30, 2048), (6 << 30, 6144)])
def test_a_task_gets_the_memory_that_mining_stored(task, stored, expected):
    recipe = dataclasses.replace(task.environment.recipe, memory=stored)
    task = dataclasses.replace(task, environment=dataclasses.replace(task.environment, recipe=recipe))
    assert tomllib.loads(folder_of(task, JUnit())["task.toml"].data.decode())["environment"]["memory_mb"] == expected


def test_a_runner_that_cannot_be_pickled_is_refused(task):
    class Local(JUnit):
        pass

    with pytest.raises(InputError, match="implement `ExportingRunner`"):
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
    others = sorted(name for name, runner in runners.items() if not isinstance(runner, ExportingRunner))
    assert set(others) >= set(NAMES)
    for name in others:
        context = ContainerBundle(task, runners[name], Settings()).build_context()
        (tmp_path / f"{name}.pickle").write_bytes(context[layout.RUNNER].data)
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
    assert done.stdout.split() == others, done.stderr

    # Nor may a language import one of them later, inside a function.
    sources = [path for path in (tmp_path / "pytest_commitarena/languages").rglob("*.py") if "python" not in path.parts]
    imported = {name for path in sources for name in re.findall(r"(?m)^ +(?:from|import) (\w+)", path.read_text())}
    assert "wcmatch" in imported
    assert imported.isdisjoint(absent)


def test_the_build_and_the_grader_refuse_to_run_outside_their_image():
    with pytest.raises(InputError, match="only inside the image"):
        layout.require_image()
