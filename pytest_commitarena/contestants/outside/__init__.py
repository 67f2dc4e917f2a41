"""Other makers' agents as contestants. They run inside the sandbox, and their model calls are relayed."""
