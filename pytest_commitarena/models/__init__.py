"""Calls to models, and what they cost. Only the controller imports more than `chat` from here."""
