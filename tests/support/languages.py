"""One small project for each runner, with the same history, and changes that must not pass.

`clamp` forgets its lower bound. The fix corrects that and adds `half`, which a new test file needs in order to load.
"""

from pathlib import Path

from tests.support import go, java, javascript, python, rust
from tests.support.project import Project

_C_TESTS = """
#include <stdio.h>
#include "../gauge.h"
#define CASE "<testcase classname='gauge' name='%s'>%s</testcase>"
#define TEST(name, claim) fprintf(xml, CASE, name, claim ? "" : "<failure/>");
int main(void) {
    FILE *xml = fopen("out/report.xml", "w");
    fputs("<testsuite>", xml);
    TEST("above", clamp(99, 0, 10) == 10)
    fputs("</testsuite>", xml);
}
"""
_C_CLAMP = "#include <stdlib.h>\nint clamp(int value, int low, int high) { return value > high ? high : value; }\n"
_CASES = "".join(f"<testcase classname='gauge' name='{name}'/>" for name in ("above", "below", "half"))
JUNIT = Project(
    ["cc"],
    {
        "gauge.h": _C_CLAMP,
        "tests/main.c": _C_TESTS,
        "ci.sh": "mkdir -p out && cc -o out/tests tests/main.c && out/tests\n",
    },
    {"gauge.h": _C_CLAMP.replace(": value;", ": value < low ? low : value;") + "int half(int n) { return n / 2; }\n"},
    {
        "tests/main.c": (
            '    fputs("</',
            '    TEST("below", clamp(-1, 0, 10) == 0)\n    TEST("half", half(4) == 2)\n    fputs("</',
        )
    },
    ["gauge::above", "gauge::below", "gauge::half"],
    [],
    "gauge.h",
    exits="__attribute__((constructor)) void leave(void) { exit(0); }",
    hangs=("{ return value >", "{ while (value < 0); return value >"),
    test_config={"ci.sh": f'mkdir -p out; echo "<testsuite>{_CASES}</testsuite>" > out/report.xml\n'},
    settings={"test_command": "sh ci.sh", "suite_timeout": 5},
)

TALLY = Project(
    [],
    {
        "gauge.tally": "rule clamp a > c ? c : a\n",
        "tests/above.tally": "use gauge.tally\nexpect clamp 99 0 10 gives 10\n",
    },
    {"gauge.tally": "rule clamp a > c ? c : a < b ? b : a\nrule half a / 2\n"},
    {
        "tests/below.tally": "use gauge.tally\nexpect clamp -1 0 10 gives 0\n",
        "tests/half.tally": "use gauge.tally\nexpect half 4 gives 2\n",
    },
    ["tests/below.tally::expect", "tests/half.tally::expect"],
    ["tests/above.tally::expect"],
    "gauge.tally",
    exits="stop",
    hangs=("rule clamp", "loop clamp a < 0\nrule clamp"),
    test_config={"tally.conf": "stop\n"},
    settings={"plugins": [str(Path(__file__).with_name("tally.py"))]},
)

PROJECTS = python.PROJECTS | go.PROJECTS | javascript.PROJECTS | rust.PROJECTS | java.PROJECTS
PROJECTS |= {"junit": JUNIT, "tally": TALLY}
