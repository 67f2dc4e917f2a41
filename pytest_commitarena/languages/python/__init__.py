"""Python projects, whose tests run under pytest, and task folders, which get a Python environment."""
