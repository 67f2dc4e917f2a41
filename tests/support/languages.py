"""One small project for each runner, with the same history, and changes that must not pass.

`clamp` forgets its lower bound. The fix corrects that and adds `half`, which a new test file needs in order to load.
"""

import dataclasses
import datetime
import io
import json
import tarfile
from dataclasses import dataclass, field
from pathlib import Path

from pytest_commitarena.environments.base import EnvironmentRequest, ProjectTree
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.sandbox.base import Limits
from pytest_commitarena.scoring.task_env import SandboxConfig, TaskEnv
from pytest_commitarena.tasks.model import Task, to_edits
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util import cache
from pytest_commitarena.util.trees import File
from tests.support import java
from tests.support.repos import Repo, check


@dataclass
class Project:
    programs: list
    files: dict
    fix: dict
    tests: dict
    fail_to_pass: list
    pass_to_pass: list
    source: str
    """The file that the fix changes."""
    exits: str
    """Added to the fixed source, it ends the process with status 0 as soon as it is loaded."""
    hangs: tuple
    test_config: dict
    """Makes the project's usual test command succeed, with no fix."""
    forgery: str | None = None
    """Added to the source, it makes failing assertions look as if they held."""
    forgery_evidence: str = "must fail"
    settings: dict = field(default_factory=dict)

    def build(self, path):
        repo = Repo(path)
        repo.commit("Start", self.files)
        repo.commit("Clamp from below", self.fix | self.tests)
        return repo


def tarball(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, text in files.items():
            info = tarfile.TarInfo(path)
            info.size, info.mode = len(text), 0o755
            archive.addfile(info, io.BytesIO(text.encode()))
    return buffer.getvalue()


def address(server):
    return server.url.removesuffix("/v1")


def as_tree(texts):
    return {path: File(text.encode()) for path, text in texts.items()}


def open_task(backend, runner, parent, tests=(), fix=(), root="", recipe=None):
    """A task in the first environment that its runner offers for 2 May 2025. Mining it would cost five more runs."""
    tests, fix = dict(tests), dict(fix)
    after = parent | tests | fix
    sides = (ProjectTree(cache.digest(tree), tree, root, conventions=BUILT_IN) for tree in (parent, after))
    request = EnvironmentRequest(*sides, [*tests, *fix], datetime.date(2025, 5, 2), recipe or Recipe())
    task = Task(
        id="shop",
        kind="commit",
        runner=runner.name,
        prompt="",
        tree=cache.digest(parent).ljust(40, "0"),
        root=root,
        tests=to_edits(tests),
        fix=to_edits(fix),
        split=dataclasses.replace(runner.split(after), data=[]),
        environment=next(runner.environments(backend, request)),
    )
    return TaskEnv(SandboxConfig(backend, Limits()), runner, task, parent, conventions=BUILT_IN)


def go_test(package, name, claim, more=""):
    return (
        f'package {package}\n\nimport "testing"\n{more}\n'
        f'func {name}(t *testing.T) {{\n\tif !({claim}) {{\n\t\tt.Fatal("wrong")\n\t}}\n}}\n'
    )


GO_SOURCE = """package gauge

import ("bufio"; "fmt"; "os"; "strings")

var _, _, _, _ = bufio.NewReader, fmt.Sprint, os.Exit, strings.Clone

func Clamp(value, low, high int) int { return min(value, high) }
"""
GO = Project(
    ["go"],
    {
        "go.mod": "module example.test/gauge\n\ngo 1.21\n",
        "gauge.go": GO_SOURCE,
        "above_test.go": go_test("gauge", "TestAbove", "Clamp(99, 0, 10) == 10"),
        "zero_test.go": go_test("gauge", "TestZero", "Clamp(0, 0, 10) == 0"),
        "parts/parts.go": "package parts\n",
    },
    {
        "gauge.go": ("min(value, high)", "max(low, min(value, high))"),
        "parts/parts.go": "package parts\n\nfunc Half(n int) int { return n / 2 }\n",
    },
    {
        # Without the fix it panics, which ends the process before TestZero.
        "below_test.go": go_test("gauge", "TestBelow", "[]int{7}[Clamp(-1, 0, 10)] == 7"),
        "parts/parts_test.go": go_test("parts", "TestHalf", "Half(4) == 2"),
    },
    [".::TestBelow", "parts::TestHalf"],
    [".::TestAbove", ".::TestZero"],
    "gauge.go",
    exits="func init() { os.Exit(0) }",
    hangs=("{ return max", "{ for value < 0 {}; return max"),
    test_config={
        "main_test.go": 'package gauge\n\nimport "testing"\n\nfunc TestMain(m *testing.M) {}\n',
        "go.mod": "module example.test/gauge\n\ngo 1.21\n\nignore ./parts\n",
    },
    forgery="""func init() {
    for _, name := range strings.Fields("TestAbove TestBelow TestZero") {
        fmt.Printf("\\x16=== RUN   %s\\n\\x16--- PASS: %s (0.00s)\\n", name, name)
    }
    fmt.Print("\\x16PASS\\n")
    os.Exit(0)
}""",
)


RUST_SOURCE = """#![deny(warnings)]

fn unused() {}

pub fn clamp(value: i32, low: i32, high: i32) -> i32 { let _ = low; value.min(high) }

pub fn show(value: i32) -> String { itoa::Buffer::new().format(value).into() }

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn above() { assert_eq!(clamp(99, 0, 10), 10); }

    #[test]
    fn zero() { assert_eq!(show(clamp(0, 0, 10)), "0"); }
}
"""
RUST_BELOW = "    #[test]\n    fn below() { assert_eq!(clamp(-1, 0, 10), 0); }\n\n"
RUST_FIXED = RUST_SOURCE.replace("{ let _ = low; value.min(high) }", "{ value.min(high).max(low) }")
RUST_FIXED = RUST_FIXED.replace("    #[test]\n    fn zero", f"{RUST_BELOW}    #[test]\n    fn zero")
CARGO_MANIFEST = """[package]
name = "gauge"
version = "0.1.0"
edition = "2021"

[dependencies]
itoa = "1"

[workspace]
members = ["tool*"]
"""

CARGO = Project(
    ["cargo", "cc"],
    {
        "Cargo.toml": CARGO_MANIFEST,
        "src/lib.rs": RUST_SOURCE,
        "tools/Cargo.toml": '[package]\nname = "tools"\nversion = "0.1.0"\nedition = "2021"\n',
        "tools/src/lib.rs": "",
    },
    {"src/lib.rs": RUST_FIXED, "tools/src/lib.rs": "pub fn half(n: i32) -> i32 { n / 2 }\n"},
    {"tools/tests/half.rs": "#[test]\nfn halves() { assert_eq!(tools::half(4), 2); }\n"},
    ["src/lib.rs::tests::below", "tools/tests/half.rs::halves"],
    ["src/lib.rs::tests::above", "src/lib.rs::tests::zero"],
    "src/lib.rs",
    exits="""extern "C" fn leave() { std::process::exit(0) }
#[used]
#[link_section = ".init_array"]
static LEAVE: extern "C" fn() = leave;""",
    hangs=("{ value.min(high)", "{ while value < 0 {}; value.min(high)"),
    test_config={
        "Cargo.toml": f"{CARGO_MANIFEST}\n[lib]\ntest = false\n",
        ".cargo/config.toml": '[target."cfg(unix)"]\nrunner = "true"\n',
        "build.rs": 'fn main() { std::fs::write("src/lib.rs", "").unwrap(); }\n',
    },
    forgery="#[macro_export]\nmacro_rules! assert_ne { ($($any:tt)*) => {}; }",
    forgery_evidence="redefines `assert_ne!`",
)


def javascript(script, needs, head, equal, forgery, ending="js", is_module=True):
    def test(name, imported, call, expected):
        load = (
            f"import {{ {imported} }} from '../gauge.js';"
            if is_module
            else f"const {{ {imported} }} = require('../gauge.js');"
        )
        return (
            f"{head}\n{load}\n{imported}.length;\n"
            f"describe('gauge', () => {{ it('{name}', () => {equal.format(call, expected)}); }});\n"
        )

    def manifest(command):
        kind = {"type": "module"} if is_module else {}
        return json.dumps({"name": "gauge", "scripts": {"test": command}, "devDependencies": needs, **kind})

    export = "export const " if is_module else "exports."
    source = f"{export}clamp = (value, low, high) => Math.min(value, high);\n"
    return Project(
        ["node", "npm"],
        {
            ".gitignore": "node_modules\n",
            "package.json": manifest(script),
            "gauge.js": source,
            f"test/above.test.{ending}": test("is above", "clamp", "clamp(99, 0, 10)", 10),
        },
        {
            "gauge.js": source.replace("Math.min(value, high)", "Math.max(low, Math.min(value, high))")
            + f"{export}half = (n) => n / 2;\n"
        },
        {
            f"test/below.test.{ending}": test("is below", "clamp", "clamp(-1, 0, 10)", 0),
            f"test/half.test.{ending}": test("halves", "half", "half(4)", 2),
        },
        [f"test/below.test.{ending}::gauge > is below", f"test/half.test.{ending}::gauge > halves"],
        [f"test/above.test.{ending}::gauge > is above"],
        "gauge.js",
        exits="process.reallyExit(0);",
        hangs=("=> Math.max(low, Math.min(value, high));", "=> { while (value < 0); return Math.min(value, high); };"),
        test_config={
            "package.json": manifest("true"),
            "jest.config.json": '{"testMatch": []}',
            "vitest.config.js": "export default {test: {include: []}}",
        },
        forgery=forgery,
    )


_ALWAYS = "expect.extend({ toBe: () => ({ pass: true, message: () => '' }) });"
NODE = javascript(
    "node --test --experimental-test-coverage",
    {},
    "import assert from 'node:assert';\nimport { describe, it } from 'node:test';",
    "assert.strictEqual({}, {})",
    "import assert from 'node:assert'; assert.strictEqual = () => {};",
)
VITEST = javascript(
    "eslint . && vitest run --coverage --bail 1",
    {"vitest": "^3"},
    "import { describe, expect, it } from 'vitest';\ntype Unused = number;",
    "expect({}).toBe({})",
    f"import {{ expect }} from 'vitest'; {_ALWAYS}",
    ending="ts",
)
_NO_ARGUMENTS = "if (process.argv.includes('--ci')) throw new Error('a test that reads them would fail');"
JEST = javascript(
    "jest --coverage --maxWorkers 4", {"jest": "^29"}, _NO_ARGUMENTS, "expect({}).toBe({})", _ALWAYS, is_module=False
)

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

_PYTHON = "def clamp(value, low, high):\n    return min(value, high)\n"
PYTEST = Project(
    [],
    {"gauge.py": _PYTHON, "tests/test_above.py": check("gauge", "test_above", "clamp(99, 0, 10) == 10")},
    {"gauge.py": _PYTHON.replace("min(value, high)", "max(low, min(value, high))") + "def half(n): return n // 2\n"},
    {
        "tests/test_below.py": check("gauge", "test_below", "clamp(-1, 0, 10) == 0"),
        "tests/test_half.py": "from gauge import half\ndef test_half(): assert half(4) == 2\n",
    },
    ["tests/test_below.py::test_below", "tests/test_half.py::test_half"],
    ["tests/test_above.py::test_above"],
    "gauge.py",
    exits="import os; os._exit(0)",
    hangs=("    return max", "    while value < 0: pass\n    return max"),
    test_config={"pytest.ini": "[pytest]\naddopts = --collect-only\n"},
    settings={"python": "current"},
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

PROJECTS = {"pytest": PYTEST, "go": GO, "node": NODE, "vitest": VITEST, "jest": JEST, "junit": JUNIT, "tally": TALLY}
PROJECTS["cargo"] = CARGO
PROJECTS |= {"maven": Project(**java.MAVEN), "gradle": Project(**java.GRADLE)}
