"""What a candidate is doing now, for the lines that show mining's progress."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

_BUILDING = "building its environment"


@dataclass
class CandidateProgress:
    """How far one candidate has come. Any thread may read it."""

    on_suite_timed: Callable[[float, bool], None] = lambda seconds, measured: None
    """Is told how long the suite takes, and whether that was measured or only estimated."""
    stage: str = _BUILDING
    start: float = field(default_factory=time.monotonic)
    trouble: str = ""
    """Why the last environment that was tried did not work."""

    @contextmanager
    def building(self) -> Iterator[None]:
        """Name a build as the stage for as long as the block lasts. Any stage may need another environment."""
        earlier = self.stage
        self.stage = _BUILDING if earlier == _BUILDING else "building another environment"
        try:
            yield
        finally:
            self.stage = earlier
