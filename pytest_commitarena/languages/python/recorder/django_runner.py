"""A pytest plugin that lets a Django project's own `TEST_RUNNER` prepare the tests. PYTEST_DONT_REWRITE

Such a class often changes settings, for a fast password hasher or for mail that is sent at once. pytest-django ignores
it. Here it is created, and its `setup_test_environment` is called. pytest still finds and runs the tests.
"""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Iterator
from typing import Any

import pytest

_runners: list[Any] = []


def pytest_sessionstart() -> None:
    """Create the project's runner before the tests are imported, as `manage.py test` does."""
    settings = importlib.import_module("django.conf").settings
    if not settings.configured:
        return
    try:
        runner_class = importlib.import_module("django.test.utils").get_runner(settings)
        _runners[:] = [runner_class(verbosity=0, interactive=False, enable_faulthandler=False)]
    except Exception as error:  # It may need a package or an argument that the tests do not.
        warnings.warn(f"Django's TEST_RUNNER could not be created: {error!r}", stacklevel=1)


@pytest.fixture(scope="session", autouse=True)
def _django_runner_environment(request: Any) -> Iterator[None]:
    """Run what the project's runner adds to Django's set-up and teardown of the test environment."""
    if _runners:
        request.getfixturevalue("django_test_environment")
    _call_own_part("setup_test_environment")
    yield
    _call_own_part("teardown_test_environment")


def _call_own_part(name: str) -> None:
    """Call the runner's method `name`, without the part that it inherits from Django. pytest-django does that part."""
    for runner in _runners:
        base = importlib.import_module("django.test.runner").DiscoverRunner
        inherited = getattr(base, name)
        setattr(base, name, lambda *arguments, **keywords: None)
        try:
            getattr(runner, name)()
        except Exception as error:
            warnings.warn(f"{name} of Django's TEST_RUNNER failed: {error!r}", stacklevel=1)
        finally:
            setattr(base, name, inherited)
