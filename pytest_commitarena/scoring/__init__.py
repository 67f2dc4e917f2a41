"""Scores a change set: runs the task's tests on it, gives a verdict, and runs further checks on a pass."""
