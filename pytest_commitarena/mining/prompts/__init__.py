"""The last stage of mining: a task's prompt and labels, and its issue from a tracker or a model."""
