"""Find the issue that a fix closed, and store its text with the task."""
