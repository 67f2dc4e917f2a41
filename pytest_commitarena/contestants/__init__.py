"""Who makes an attempt: the agent, the one-shot diff, outside agents and the controls."""
