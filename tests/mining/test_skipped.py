"""A commit whose new tests are skipped is not said to fix nothing."""

import pytest

from pytest_commitarena.mining import outcomes

HEAD = "import pytest\nfrom gauge import *\n\n\ndef test_old():\n    pass\n"
SKIP = "\n\n@pytest.mark.skip(reason='needs a printer')\n@pytest.mark.parametrize('n', [\n    1,\n])\n"
SKIPPED = f"{SKIP}def test_print(n):\n    assert n\n"
PASSING = "\n\ndef test_more():\n    pass\n"


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        (HEAD, HEAD + SKIPPED, outcomes.NOT_RUN),
        (HEAD + SKIPPED, HEAD + SKIPPED + "    assert SIZE\n", outcomes.NOT_RUN),
        (HEAD + SKIPPED, HEAD + SKIPPED.replace("    1,\n", "    1,\n    2,\n"), outcomes.NOT_RUN),
        (HEAD + SKIPPED, HEAD + SKIPPED + PASSING, outcomes.PASSES_BEFORE),
    ],
    ids=["new", "longer", "another case", "untouched"],
)
def test_the_reason_is_the_skip_only_if_the_commit_touched_that_test(repo, mined, before, after, reason):
    repo.commit("start", {"gauge.py": "SIZE = 0\n", "tests/test_gauge.py": before, "pytest.ini": "[pytest]\n"})
    commit = repo.commit("fix", {"gauge.py": "SIZE = 1\n", "tests/test_gauge.py": after})
    (found,) = [one for one in mined().meta["rejected"] if one["commit"] == commit]
    assert (found["reason"], "needs a printer" in found["detail"]) == (reason, reason == outcomes.NOT_RUN)
