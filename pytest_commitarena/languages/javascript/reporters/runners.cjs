// The arguments for each test runner: the script's own, our reporter, and the runner's options for running each file
// once, one at a time, with no watching, early stop, coverage gate or writing of snapshots.
"use strict";
const fs = require("fs");
const path = require("path");

const beside = (name) => path.join(__dirname, name);

/** Return `args` without the options that `switches` and `valued` match. The latter may have their value behind them. */
function without(args, switches, valued = /^$/) {
  const isValue = (word, before = "") => valued.test(before) && !word.startsWith("-");
  return args.filter((word, index) => {
    const [name] = word.split("=");
    return !switches.test(name) && !valued.test(name) && !isValue(word, args[index - 1]);
  });
}

function withOptions(args, options) {
  const end = args.includes("--") ? args.indexOf("--") : args.length;
  return [...process.execArgv, process.argv[1], ...args.slice(0, end), ...options, ...args.slice(end)];
}

function jest(args) {
  const switches = /^(-[iuo]|--(run-?in-?band|watch(-?all)?|update-?snapshot|only-?changed|randomize|(collect-?)?coverage))$/i;
  const kept = without(args, switches, /^(-w|--(max-?workers|test-?sequencer))$/i);
  const bail = kept.findIndex((word) => /^(-b|--bail)(=|$)/.test(word));
  if (bail >= 0) kept.splice(bail, /^\d+$/.test(kept[bail + 1]) ? 2 : 1);
  return withOptions(kept, [
    ...[`--reporters=${beside("jest.cjs")}`, `--testSequencer=${beside("jest-order.cjs")}`, "--runInBand", "--ci"],
    ...["--coverage=false", "--watchman=false", "--bail=0", "--passWithNoTests", "--forceExit"],
    "--testFailureExitCode=97",
  ]);
}

function vitest(args) {
  // Its options for one file at a time differ from version to version, and these variables do not.
  for (const kind of ["THREADS", "FORKS", "WORKERS"]) {
    process.env[`VITEST_MIN_${kind}`] = process.env[`VITEST_MAX_${kind}`] = "1";
  }
  const switches = /^(-[uw]|--(run|watch|ui|update|passWithNoTests|(no-)?coverage(\.enabled)?))$/;
  const kept = without(args, switches, /^--coverage\./);
  return withOptions(kept, [`--reporter=${beside("vitest.mjs")}`, "--run", "--no-coverage", "--passWithNoTests"]);
}

function mocha(args, major) {
  const options = ["--require", beside("mocha.cjs")];
  if (major >= 6) options.push("--no-watch");
  if (major >= 8) options.push("--no-parallel");
  return withOptions(without(args, /^(-[wp]|--watch|--parallel)$/), options);
}

function node() {
  const switches = /^--(watch|experimental-test-coverage|test-update-snapshots|test-randomize)$/;
  const valued = /^--(watch-path|(experimental-)?test-(reporter.*|concurrency|coverage-.*|isolation))$/;
  const { NODE_OPTIONS } = process.env;
  if (NODE_OPTIONS) process.env.NODE_OPTIONS = without(NODE_OPTIONS.split(" "), switches, valued).join(" ");
  const options = [`--require=${beside("node-guard.cjs")}`, `--test-reporter=${beside("node.cjs")}`];
  return [...options, "--test-concurrency=1", ...without(process.execArgv, switches, valued), ...process.argv.slice(1)];
}

/** Return Node.js's arguments for running the package `tool` with our reporter, or nothing if it is no test runner. */
exports.argumentsFor = ({ name, major }, args) => {
  if (name === "jest" || name === "jest-cli") return jest(args);
  if (["react-scripts", "@craco/craco"].includes(name) && args[0] === "test") return jest(args);
  if (name === "vitest") return vitest(args);
  if (name === "mocha") return mocha(args, major);
  if (name === "node") return node();
};

/** Let our set-up file import the very Vitest that runs. Each package of a workspace may have its own. */
exports.linkVitest = (folder) => {
  fs.rmSync(beside("node_modules"), { recursive: true, force: true });
  fs.mkdirSync(beside("node_modules"));
  fs.symlinkSync(folder, beside("node_modules/vitest"));
};
