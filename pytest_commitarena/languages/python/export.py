"""TEMPORARY: delete this module once the Python runner and the tests no longer import it."""
