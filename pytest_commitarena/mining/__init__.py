"""Turn a git history into validated tasks."""
