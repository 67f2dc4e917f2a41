"""`image`: the team's image, Dockerfile or dev container is used with the packages that it holds."""

import subprocess
import uuid

import pytest

from pytest_commitarena import run_task
from pytest_commitarena.mining.rejections import Reason
from tests.support.repos import check

# No index has `inhouse`, and the image's own copy of the project must not be the one that is tested.
DOCKERFILE = """
FROM {base} AS test
RUN python3 -m venv --without-pip /opt/venv && echo 'TWO = 2' > $(echo /opt/venv/lib/*/site-packages)/inhouse.py
COPY vendor /opt/vendor
COPY . /app
ENV PATH=/opt/venv/bin:$PATH PYTHONPATH=/app:/opt/vendor OF_IMAGE=yes
FROM {base}
RUN false
"""
DEV_CONTAINER = """{
  // Comments and a last comma are allowed here.
  "build": {"dockerfile": "../Dockerfile", "context": "..", "target": "test"},
  "containerEnv": {"OF_CONTAINER": "yes"},
  "postCreateCommand": ["touch", "created"],
}"""
TEST = "import inhouse, os\n" + check("lib", "test_it", "LIMIT == inhouse.TWO and os.environ['OF_IMAGE']")


@pytest.fixture
def project(repo, get_backend, base_image, missing, monkeypatch):
    """A repository with one fix. Its image holds this installation's pytest."""
    from pytest_commitarena.languages.python.provision.install import _host_pytest_files

    get_backend("docker")
    if not base_image:
        missing("Docker has no test image. Run `make docker-base`.")
    files = {f"vendor/{path}": file.data for path, file in _host_pytest_files().items()}
    files |= {"Dockerfile": DOCKERFILE.format(base=base_image), ".devcontainer/devcontainer.json": DEV_CONTAINER}
    repo.commit("Start", files | {"lib.py": "LIMIT = 1\n", "README": uuid.uuid4().hex})
    return repo.commit("Fix", {"lib.py": "LIMIT = 2\n", "tests/test_it.py": TEST})


def test_a_dockerfile_is_built_before_the_fix_and_used_as_it_is(project, mined):
    (task,) = mined(image="Dockerfile#test", sandbox="docker", python=None).tasks
    assert (task.environment.recipe.image, task.environment.pins) == ("Dockerfile#test", [])
    assert [run_task(task, f"builtin/{name}", sandbox="docker").verdict for name in ("gold", "noop")] == [
        "pass",
        "fail",
    ]
    assert "needs Docker" in str(run_task(task, "builtin/gold", sandbox="unconfined"))


def test_a_dev_container_gives_its_variables_and_commands(project, mined):
    (task,) = mined(image=".devcontainer/devcontainer.json", sandbox="docker", python=None).tasks
    assert (task.environment.recipe.test_env, task.environment.recipe.setup) == (
        {"OF_CONTAINER": "yes"},
        "touch created",
    )


@pytest.mark.parametrize(("ignored", "place"), [(".git", "/app/lib.py"), ("lib.py", "/app/.git")])
def test_an_image_that_was_built_after_the_fix_gives_no_task(project, repo, mined, ignored, place):
    name = f"commitarena-test-team:{uuid.uuid4().hex}"
    (repo.path / ".dockerignore").write_text(ignored)
    subprocess.run(["docker", "build", "--network=none", "--target=test", f"--tag={name}", repo.path], check=True)
    try:
        found = mined(image=name, sandbox="docker", python=None)
    finally:
        subprocess.run(["docker", "rmi", name])
    (rejection,) = [one for one in found.meta["rejected"] if one["commit"] == project]
    assert (rejection["reason"], rejection["detail"]) == (Reason.LEAK, place)


def test_a_stage_that_does_not_build_or_a_file_that_is_absent_is_named(project, mined):
    for image, cause in [("Dockerfile", "Dockerfile could not be built"), ("ci/Dockerfile", "before the fix lacks")]:
        assert cause in str(mined(image=image, sandbox="docker", python=None).meta["rejected"])


def test_later_mining_into_the_same_file_keeps_the_image(project, repo, mined, tmp_path):
    settings = {"out": tmp_path / "kept.json", "sandbox": "docker", "python": None}
    mined(image="Dockerfile#test", **settings)
    repo.commit("Fix", {"lib.py": "LIMIT = 2\nMORE = 1\n", "tests/test_more.py": check("lib", "test_more", "MORE")})
    assert [task.environment.recipe.image for task in mined(**settings).tasks] == ["Dockerfile#test"] * 2
