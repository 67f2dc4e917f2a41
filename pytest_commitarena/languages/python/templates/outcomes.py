"""Print each wanted test's outcome as SWE-bench's pytest parser reads it. Exit with 0 if all passed."""

import json
import re
import sys

if __name__ == "__main__":
    outcomes = json.load(sys.stdin)["outcomes"]
    with open(sys.argv[1]) as file:
        wanted = json.load(file)
    for test in wanted:
        print("PASSED" if outcomes.get(test) == "passed" else "FAILED", re.sub(r"\s", "%20", test))
    sys.exit(any(outcomes.get(test) != "passed" for test in wanted))
