"""Runs a task's failing tests and their twins inside a sandbox, and reports what they see. PYTEST_DONT_REWRITE

A twin is a test with one word or number changed throughout. `plugin` or `listener` takes over the
framework's run loop for `runs`. For each test, `inputs` finds its code and data, `twins` chooses the twins, and
`rewriting` compiles the code of each with its calls observed. `calls` and `values` record what happens. On the host,
`languages/python/confirm/` compares the reports.
"""
