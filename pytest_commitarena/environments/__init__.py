"""What the environments of all languages share: building, toolchains, package indexes, services and workspaces."""
