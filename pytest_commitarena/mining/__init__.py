"""Turn a git history into validated tasks. Start reading at `pipeline.py`."""
