"""Tasks and results in other tools' formats."""
