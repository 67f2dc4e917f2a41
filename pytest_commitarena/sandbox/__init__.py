"""Run commands in isolation. A backend starts the resident executor; `client` talks to it."""
