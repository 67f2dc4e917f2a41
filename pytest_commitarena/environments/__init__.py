"""From a commit to a cached, runnable environment."""
