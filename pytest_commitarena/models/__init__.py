"""Calls to models, and what they cost.

`endpoints` resolves a contestant to all that a call needs. `gateway` makes the call: in the model's queue, under the
`ledger`'s cap, with `retries`. `relay` forwards outside agents' calls through it. Only the controller does any of this
and imports litellm. Workers use `chat`, `reasoning` and `relay.api_formats`.
"""
