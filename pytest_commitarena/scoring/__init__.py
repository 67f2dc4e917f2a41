"""From a change set to a verdict."""
