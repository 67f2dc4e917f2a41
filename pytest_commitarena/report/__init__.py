"""From results to statistics, and from those to the terminal, the page and files."""
