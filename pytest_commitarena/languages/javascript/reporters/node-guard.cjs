// Loaded into each test file's process. Without it, source that calls process.exit(0) would pass a script of assertions.
"use strict";
if (process.env.NODE_TEST_CONTEXT && process.env.COMMITARENA_FILE) {
  const assert = require("assert");
  const { canaries } = require("./channel.cjs");
  let hasDrained = process.execArgv.includes("--test-force-exit");
  delete process.env.COMMITARENA_FILE; // A program that the tests fork may exit as it likes.
  process.on("beforeExit", () => (hasDrained = true));
  process.on("exit", () => {
    canaries(assert);
    canaries(assert.strict);
    if (!hasDrained) process.exitCode = 1;
  });
}
