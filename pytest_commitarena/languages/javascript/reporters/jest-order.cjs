// A sequencer for Jest: it picks the files, fixes their order, and adds the canaries to the project's own set-up.
"use strict";
const { join } = require("path");
const { skip } = require("./job.json");

const canaries = join(__dirname, "jest-canaries.cjs");

module.exports = class {
  sort(tests) {
    const contexts = new Map();
    for (const { context } of tests) {
      const setupFilesAfterEnv = [...context.config.setupFilesAfterEnv, canaries];
      if (!contexts.has(context)) contexts.set(context, { ...context, config: { ...context.config, setupFilesAfterEnv } });
    }
    return tests
      .filter(({ path }) => !skip.includes(path))
      .sort((one, other) => (one.path < other.path ? -1 : 1))
      .map((test) => ({ ...test, context: contexts.get(test.context) }));
  }

  cacheResults() {}
};
