// A reporter for Jest.
"use strict";
const { send, describe } = require("./channel.cjs");

module.exports = class {
  constructor() {
    process.argv.length = 2; // In Jest's workers, where they usually run, tests see none of its arguments.
  }

  onTestStart({ path }) {
    send("start", { file: path });
  }

  onTestCaseResult() {
    send("tick");
  }

  onTestResult({ path }, { testResults, testExecError, failureMessage }) {
    const tests = testResults.map(({ ancestorTitles, title, status, failureMessages, duration }) => ({
      name: [...ancestorTitles, title].join(" > "),
      outcome: status === "passed" || status === "failed" ? status : "skipped",
      detail: describe(...failureMessages),
      seconds: (duration || 0) / 1000,
    }));
    const error = testExecError ? describe(failureMessage || testExecError.message) || "it could not be run" : "";
    send("file", { file: path, tests, error });
  }

  onRunComplete() {
    send("end");
    // 97 is the status that runners.cjs chose for failed tests.
    process.on("exit", (status) => [0, 97].includes(status) || send("error"));
  }
};
