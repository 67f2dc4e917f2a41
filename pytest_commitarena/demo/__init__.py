"""A generated repository and two scripted models, for `commitarena demo`."""
