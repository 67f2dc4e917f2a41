"""The name pytest-commitarena is not ours on PyPI, so nothing may tell a user to install it from there."""

import re
from pathlib import Path

TOP = Path(__file__).parents[1]


def test_no_example_page_or_message_installs_by_name():
    paths = [TOP / "README.md", *TOP.glob("docs/*.md"), *TOP.glob("examples/*.yml"), *TOP.glob("pytest_*/**/*.py")]
    by_name = re.compile(r"install (?:-\S+ )*[`'\"]?pytest-commitarena|pytest-commitarena\[", re.IGNORECASE)
    assert [path.name for path in paths if by_name.search(path.read_text())] == []
