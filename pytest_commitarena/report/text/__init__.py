"""The report's sentences, as plain text that every format shows."""
