"""Turn a git history into validated tasks. Start reading at `pipeline.py`.

The commands enter at `console.mine_all`. The Python API prints nothing, and calls `open_miners` and `Pool.run` itself.
"""
