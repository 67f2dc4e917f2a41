"""The run folder and its results, the rows that they belong to, and the forecast of what a run will cost."""
