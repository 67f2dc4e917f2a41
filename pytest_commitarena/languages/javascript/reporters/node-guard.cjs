// Loaded into each test file's process. Without it, source that calls process.exit(0) would pass a script of assertions.
"use strict";
const own = process.execArgv.indexOf(`--require=${__filename}`);
if (process.env.NODE_TEST_CONTEXT && own >= 0 && require("worker_threads").isMainThread) {
  process.execArgv.splice(own, 1); // A program that the tests fork may exit as it likes.
  if (require("./job.json").skip.includes(process.argv[1])) process.exit(0);
  const assert = require("assert");
  const { canaries } = require("./channel.cjs");
  let hasDrained = process.execArgv.includes("--test-force-exit");
  process.on("beforeExit", () => (hasDrained = true));
  process.on("exit", () => {
    canaries(assert);
    canaries(assert.strict);
    if (!hasDrained) process.exitCode = 1;
  });
}
