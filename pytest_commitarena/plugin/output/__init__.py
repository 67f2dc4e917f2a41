"""What a run prints and writes: progress, notices, the log and the report."""
