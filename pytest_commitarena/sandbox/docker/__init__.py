"""The backend for Docker, and for engines with its API, such as Podman."""
