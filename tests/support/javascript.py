"""The sample projects in JavaScript and TypeScript."""

import json

from tests.support.project import Project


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
            ".mocharc.json": '{"dryRun": true}',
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
    "vitest --bail 1",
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
MOCHA = javascript(
    "mocha --bail",
    {"mocha": "^10", "chai": "^4"},
    "const { expect } = require('chai');",
    "{{ expect({}).to.equal({}); }}",
    "require('chai').Assertion.prototype.assert = () => {};",
    is_module=False,
)

PROJECTS = {"node": NODE, "vitest": VITEST, "jest": JEST, "mocha": MOCHA}
