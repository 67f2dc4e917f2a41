"""Confirms a passing change by running it and the human fix on variants of the failing tests."""
