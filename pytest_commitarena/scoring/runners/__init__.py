"""The built-in test runners."""
