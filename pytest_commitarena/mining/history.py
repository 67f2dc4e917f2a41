"""FORWARDER"""

from collections.abc import Sequence

from pytest_commitarena.mining.candidates import Candidate as Candidate
from pytest_commitarena.mining.candidates import history
from pytest_commitarena.mining.candidates.commits import CommitReader
from pytest_commitarena.mining.candidates.commits import split_tests_from_fix as split_tests_from_fix
from pytest_commitarena.mining.rejections import Reason, Rejected
from pytest_commitarena.scoring.runner import Runner
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks.conventions import ALL
from pytest_commitarena.tasks.repos.repository import Repository


class History(history.History):
    """TEMPORARY: use `CommitReader(History(repository, settings), runners, conventions).examine(commit)`."""

    def __init__(self, repository: Repository, settings: Settings, runners: Sequence[Runner]) -> None:
        super().__init__(repository, settings)
        self._reader = CommitReader(self, runners, ALL)

    def examine(self, commit: str) -> Candidate:
        """Return the candidate, or raise `Rejected`."""
        found = self._reader.examine(commit)
        if not isinstance(found, Candidate):
            raise Rejected(Reason(found.reason), found.detail)
        return found
