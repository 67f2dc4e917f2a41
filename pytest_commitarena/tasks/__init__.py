"""The task, the code that it starts from, and its file formats."""
