// Listens to Mocha's runner, beside the project's own reporter. Mocha loads all files into one process before it runs
// any test, so outcomes are sent at the end. A file that is not to run is still loaded, as it may define shared hooks.
"use strict";
const assert = require("assert");
const { createRequire } = require("module");
const { send, describe, canaries } = require("./channel.cjs");
const { skip, left_out: leftOut } = require("./job.json");

const loaded = require(process.env.COMMITARENA_TOOL);
const { prototype } = loaded.default || loaded;
const { ui, loadFiles, loadFilesAsync, run } = prototype;
const loadErrors = new Map();
let style;

const textOf = (error) => describe(String((error && (error.stack || error.message)) || error));
const fileOf = (runnable) => runnable.file || (runnable.parent ? fileOf(runnable.parent) : "");
const titlesOf = (runnable) => (runnable.parent ? [...titlesOf(runnable.parent), runnable.title] : []);

prototype.ui = function (name) {
  style = name;
  return ui.call(this, name);
};

/** Give `mocha` its files one by one, so that one which cannot be loaded does not end the run. */
function* oneByOne(mocha) {
  const { files } = mocha;
  for (const file of files.filter((one) => !leftOut.includes(one))) {
    mocha.files = [file];
    send("start", { file });
    yield (error) => {
      loadErrors.set(file, textOf(error));
      mocha.ui(style); // Otherwise later files would go on inside the suite that threw.
    };
  }
  mocha.files = files;
  send("start");
}

prototype.loadFiles = function (done) {
  for (const fail of oneByOne(this)) {
    try {
      loadFiles.call(this);
    } catch (error) {
      fail(error);
    }
  }
  if (done) done();
};

if (loadFilesAsync) {
  prototype.loadFilesAsync = async function (...args) {
    for (const fail of oneByOne(this)) await loadFilesAsync.apply(this, args).catch(fail);
  };
}

/** Take the unwanted tests out of `suite`, and let it go on after a failure. */
function prepare(suite) {
  suite.bail(false);
  suite.tests = suite.tests.filter((test) => !skip.includes(fileOf(test)) && !loadErrors.has(fileOf(test)));
  suite.suites.forEach(prepare);
}

function checkChai() {
  let chai;
  try {
    chai = createRequire(`${process.cwd()}/`)("chai");
  } catch (error) {
    return;
  }
  canaries(chai.assert, undefined, {
    "expect().to.equal": () => chai.expect(1).to.equal(2),
    "expect().to.eql": () => chai.expect(1).to.eql(2),
  });
}

function listen(runner) {
  const results = new Map();
  const original = (test) => (test.retriedTest && test.retriedTest()) || test;
  const note = (test, outcome, error) => {
    const known = results.get(original(test));
    if (known && known.outcome === "failed") return;
    const name = titlesOf(test).join(" > ");
    const detail = error ? textOf(error) : "";
    results.set(original(test), { file: fileOf(test), name, outcome, detail, seconds: (test.duration || 0) / 1000 });
  };
  runner.abort = () => runner; // Mocha gives up at an error that comes between two tests.
  for (const event of ["test", "hook"]) runner.on(event, (runnable) => send("start", { file: fileOf(runnable) }));
  runner.on("pass", (test) => note(test, "passed"));
  runner.on("pending", (test) => note(test, "skipped"));
  runner.on("fail", (runnable, error) => {
    if (runnable.type === "test") return note(runnable, "failed", error);
    const suite = runnable.parent || runner.suite;
    send("error", { place: ["a hook", ...titlesOf(suite)].join(" > "), error: textOf(error) });
    if (runnable.type !== "hook") return;
    suite.eachTest((test) => results.has(original(test)) || note(test, test.pending ? "skipped" : "failed", error));
  });
  runner.prependListener("end", () => {
    const files = new Map([...loadErrors.keys()].map((file) => [file, []]));
    for (const { file, ...test } of results.values()) {
      if (!files.has(file)) files.set(file, []);
      files.get(file).push(test);
    }
    send("start");
    for (const [file, tests] of files) send("file", { file, tests, error: loadErrors.get(file) || "" });
    canaries(assert);
    canaries(assert.strict);
    checkChai();
    send("end");
    process.on("uncaughtExceptionMonitor", (error) => send("error", { error: textOf(error) }));
  });
}

prototype.run = function (...args) {
  const runner = run.apply(this, args);
  prepare(this.suite);
  listen(runner);
  return runner;
};
