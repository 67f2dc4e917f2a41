"""From a git history to validated tasks."""
