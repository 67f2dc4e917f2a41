// A reporter for node's own runner, which is given one file.
"use strict";
const { basename } = require("path");
const { send, describe } = require("./channel.cjs");

module.exports = async function* (events) {
  const file = process.env.COMMITARENA_FILE;
  const [names, firstInside, tests] = [[], [], []];
  let [printed, whole] = ["", undefined];
  send("start", { file });
  for await (const { type, data } of events) {
    if (type === "test:start") {
      names.splice(data.nesting, Infinity, data.name);
      firstInside[data.nesting] = tests.length;
    }
    if (type === "test:stderr") printed = (printed + data.message + "\n").slice(-8000);
    if (type !== "test:pass" && type !== "test:fail") continue;
    send("tick");
    const { error, duration_ms: milliseconds, type: kind } = data.details;
    const cause = (error && error.cause) || error;
    const isLeftOut = data.skip !== undefined || data.todo !== undefined;
    const test = {
      name: [...names.slice(0, data.nesting), data.name].join(" > "),
      outcome: isLeftOut ? "skipped" : type === "test:pass" ? "passed" : "failed",
      detail: cause ? describe(String(cause.stack || cause.message || cause)) : "",
      seconds: milliseconds / 1000,
    };
    if (data.nesting === 0 && basename(data.name) === basename(file)) whole = test;
    else if (kind !== "suite") tests.push(test);
    else if (error && error.failureType !== "subtestsFailed") {
      const inside = tests.slice(firstInside[data.nesting]);
      if (!inside.length) tests.push(test);
      for (const one of inside) {
        if (test.outcome === "failed" || one.outcome === "passed") one.outcome = test.outcome;
        one.detail = one.detail || test.detail;
      }
    }
  }
  // A script of plain assertions is one test.
  if (whole && !tests.length && whole.outcome === "passed") tests.push({ ...whole, name: "the file" });
  const hasFailed = whole && whole.outcome === "failed";
  send("file", { file, tests, error: hasFailed ? describe(printed) || "it ended early" : "" });
};
