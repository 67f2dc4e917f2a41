"""The contestants that attempt tasks: our agent, the one-shot harness, outside agents, predictions and controls."""
