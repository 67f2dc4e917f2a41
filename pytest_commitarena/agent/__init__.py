"""Our agent: a model with one bash tool in a workspace. It knows nothing of tasks, so it can be given any job."""
