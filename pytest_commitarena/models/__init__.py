"""Calls to models, and what they cost.

`gateway` is the way in, and `relay` forwards outside agents' calls through it. Only the controller calls models and
imports litellm; workers use the types in `chat`.
"""
