"""TEMPORARY: read `leaderboard.memory` in place of `memory.answers(leaderboard)`, and delete this module."""

from operator import attrgetter

answers = attrgetter("memory")
