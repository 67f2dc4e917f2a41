"""Results, the run folder, and the one process that writes them."""
