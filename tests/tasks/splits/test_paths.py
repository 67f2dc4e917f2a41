"""Kinds of file that are told by their paths."""

from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.tasks import splits


def test_a_change_log_is_no_source_and_code_with_a_similar_name_is_no_change_log():
    for path in ("CHANGES", "a/b/RELEASE_NOTES.md", "changelog/12.bugfix", "a/b/changelog.d/x.md", ".changeset/x.md"):
        assert (splits.is_change_log(path), splits.is_source(path, BUILT_IN)) == (True, False), path
    for path in ("news/views.py", "lib/history.py", "src/main/resources/db/changelog/001.sql"):
        assert not splits.is_change_log(path), path


def test_ci_files_are_at_the_top():
    paths = [".github/workflows/test.yml", ".gitlab-ci.yml", ".github/dependabot.yml", "vendor/a/.travis.yml"]
    assert list(filter(splits.is_ci_file, paths)) == paths[:2]
