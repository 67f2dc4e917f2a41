"""Set-up for every test: a cache of the tests' own, and the backends that this machine has."""

import functools
import os

import pytest
from hypothesis import HealthCheck, settings

from pytest_commitarena.errors import SandboxError
from pytest_commitarena.sandbox import open_backend

pytest_plugins = ["pytester", "tests.support.fixtures"]

TEST_IMAGE = "commitarena-test-base"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark as `slow` each test that needs a sandbox, a browser or a toolchain. All those ask for `missing`."""
    for item in items:
        if not {"missing", "base_image"}.isdisjoint(item.fixturenames):
            item.add_marker("slow")


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """One folder for all xdist workers."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base


@pytest.fixture(scope="session", autouse=True)
def _own_cache_and_no_keys(shared_folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COMMITARENA_CACHE", str(shared_folder / "cache"))
        for name in list(os.environ):
            if name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL")) or name.startswith("OLLAMA_"):
                patch.delenv(name)
        for name in ("GITHUB_STEP_SUMMARY", "GITHUB_TOKEN", "GH_TOKEN", "GITLAB_TOKEN"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def missing():
    """Skip for want of a backend or a program, except in CI, where nothing may be missing."""

    def skip_or_fail(reason):
        if os.environ.get("CI") and not (os.environ.get("CI_WITHOUT_DOCKER") and "Docker" in reason):
            pytest.fail(reason)
        pytest.skip(reason)

    return skip_or_fail


@pytest.fixture(scope="session")
def base_image():
    """The image from `make docker-base` if it is there; otherwise the product's default."""
    from pytest_commitarena.sandbox.docker.engine import open_engine

    try:
        return TEST_IMAGE if open_engine().images.list(TEST_IMAGE) else None
    except SandboxError:
        return None


@pytest.fixture(scope="session")
def get_backend(missing, base_image):
    @functools.cache
    def get(name):
        try:
            return open_backend(name, base_image)
        except SandboxError as error:
            return missing(str(error))

    return get


@pytest.fixture(scope="session")
def backend(get_backend):
    """The quickest backend that isolates, for tests of something else. TEST_SANDBOX names another."""
    if name := os.environ.get("TEST_SANDBOX"):
        return get_backend(name)
    try:
        return open_backend("bubblewrap")
    except SandboxError:
        return get_backend("docker")


@pytest.fixture(scope="session", params=["bubblewrap", "docker"])
def each_backend(request, get_backend):
    return get_backend(request.param)
