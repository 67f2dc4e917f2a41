// A reporter for node's own runner, which runs one file at a time.
"use strict";
const { existsSync } = require("fs");
const { basename, resolve } = require("path");
const { send, describe } = require("./channel.cjs");
const { skip } = require("./job.json");

class TestFile {
  constructor(file) {
    Object.assign(this, { file, names: [], firstInside: [], tests: [], printed: "" });
    send("start", { file: skip.includes(file) ? "" : file });
  }

  read(type, data) {
    if (type === "test:start") {
      this.names.splice(data.nesting, Infinity, data.name);
      this.firstInside[data.nesting] = this.tests.length;
    }
    if (type === "test:stderr") this.printed = (this.printed + data.message + "\n").slice(-8000);
    if (type === "test:diagnostic" && data.message.includes("asynchronous activity after the test ended")) {
      send("error", { place: `what outlives the tests of ${basename(this.file)}`, error: data.message });
    }
    if (type === "test:pass" || type === "test:fail") this.note(type, data);
  }

  note(type, data) {
    send("tick");
    const { error, duration_ms: milliseconds, type: kind } = data.details;
    const cause = (error && error.cause) || error;
    const isLeftOut = data.skip !== undefined || data.todo !== undefined;
    const test = {
      name: [...this.names.slice(0, data.nesting), data.name].join(" > "),
      outcome: isLeftOut ? "skipped" : type === "test:pass" ? "passed" : "failed",
      detail: cause ? describe(String(cause.stack || cause.message || cause)) : "",
      seconds: milliseconds / 1000,
    };
    if (data.nesting === 0 && basename(data.name) === basename(this.file)) this.whole = test;
    else if (kind !== "suite") this.tests.push(test);
    else if (error && error.failureType !== "subtestsFailed") {
      const inside = this.tests.slice(this.firstInside[data.nesting]);
      if (!inside.length) this.tests.push(test);
      for (const one of inside) {
        if (test.outcome === "failed" || one.outcome === "passed") one.outcome = test.outcome;
        one.detail = one.detail || test.detail;
      }
    }
  }

  end() {
    const { file, whole, tests, printed } = this;
    if (skip.includes(file)) return;
    // A script of plain assertions is one test.
    if (whole && !tests.length && whole.outcome === "passed") tests.push({ ...whole, name: "the file" });
    const hasFailed = whole && whole.outcome === "failed";
    send("file", { file, tests, error: hasFailed ? describe(printed) || "it ended early" : "" });
  }
}

/** Node runs each file as a test that is named after it. */
const isFile = ({ nesting, name, file }) => nesting === 0 && (file ? file === resolve(name) : existsSync(name));

module.exports = async function* (events) {
  let current;
  for await (const { type, data } of events) {
    if (type === "test:dequeue" && isFile(data) && !(current && current.file === resolve(data.name))) {
      if (current) current.end();
      current = new TestFile(resolve(data.name));
    } else if (current) current.read(type, data);
  }
  if (current) current.end();
  send("end");
};
