"""A run may have dozens of workers, so each must stay small."""

import subprocess
import sys


def test_a_worker_loads_nothing_that_only_the_controller_needs():
    heavy = "{'litellm', 'httpx', 'rich', 'scipy', 'pygit2'}"
    code = f"import sys, pytest_commitarena.plugin.worker; print(*sorted({heavy} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
