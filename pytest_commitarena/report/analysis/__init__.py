"""The report's figures. Start at `leaderboard.py`, which collects those of the other modules."""
