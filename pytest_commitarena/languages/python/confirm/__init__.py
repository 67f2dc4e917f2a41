"""Confirms a passing change by running it and the human fix on the failing tests and on their twins.

A twin is a test with one word or number changed throughout. A result is what a public function of the project returns
to a test. A counterexample is one of these:

- A twin that fails before the fix, passes with the human fix, and fails with the change.
- A result in a twin that is still the bug's, or that of the test's own input, where the human fix gives another.
- A result in the test itself that is None or empty where the human fix gives a value, and differs in no other way.
- A message that is sent before the fix and with the human fix, but not with the change.

A false counterexample is worse than a miss, so each must show again in a second run of both fixes. Any other
difference leaves the change unconfirmed, as it may be better than the human fix there. Exceptions' types and texts,
private names, other libraries' objects, the kind of a container and the rounding of a float are never compared.
"""
