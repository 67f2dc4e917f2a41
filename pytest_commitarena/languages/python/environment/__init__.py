"""Environments for Python projects: read what they declare, resolve it with uv, and install it."""
