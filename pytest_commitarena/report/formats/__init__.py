"""The report's layouts: the terminal, Markdown, CSV, JSON and the page. `columns.py` defines their tables."""
