"""Get the files that a task starts from: out of git, the disk or the cache, and without removed credentials."""
