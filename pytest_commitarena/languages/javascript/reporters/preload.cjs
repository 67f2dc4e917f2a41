// Loaded first into each Node.js process of the project's scripts, by the `node` that start.sh puts first on the PATH.
// It sees which package's program the process is, and then:
// - a test runner is started again with our reporter, and a type checker as it is. The failure of either is reported,
//   and the script goes on, so that it hides no later test;
// - a linter or formatter succeeds without running, and a coverage tool has the status of the command that it runs.
// Nothing that a test runner starts is touched.
"use strict";
const childProcess = require("child_process");
const fs = require("fs");
const Module = require("module");
const path = require("path");
const { send, describe } = require("./channel.cjs");
const job = require("./job.json");
const runners = require("./runners.cjs");

const TYPE_CHECKERS = ["typescript", "@typescript/native-preview", "vue-tsc", "svelte-check", "tsd", "flow-bin"];
const COVERAGE_TOOLS = ["c8", "nyc", "istanbul"];
const LINTERS = [
  ...["eslint", "oxlint", "tslint", "jshint", "jscs", "xo", "standard", "semistandard", "ts-standard", "stylelint"],
  ...["prettier", "@biomejs/biome", "dprint", "oxfmt", "markdownlint-cli", "markdownlint-cli2", "cspell", "knip"],
  ...["publint", "lockfile-lint", "editorconfig-checker", "eclint", "codecov", "coveralls"],
];
const WITH_LINT_COMMAND = ["gts", "next", "@vue/cli-service", "tsdx"];

const node = process.execPath;
const ownFolder = path.join(__dirname, "bin");

/** Return the installed package that holds `script`, or {} if it is the project's own. */
function packageOf(script) {
  try {
    const [folder] = require.resolve(script).match(/.*\/node_modules\/(@[^/]+\/)?[^/]+/);
    const { name, version } = JSON.parse(fs.readFileSync(`${folder}/package.json`, "utf8"));
    return { name, folder, major: parseInt(version) };
  } catch (error) {
    return {};
  }
}

/** Call `work` once no other program is reporting, as their events would mix. */
function inTurn(work) {
  const lock = `${fs.realpathSync(path.join(__dirname, "events"))}.lock`;
  for (;;) {
    try {
      fs.mkdirSync(lock);
      break;
    } catch (error) {
      if (error.code !== "EEXIST") throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
    }
  }
  work();
  fs.rmdirSync(lock);
}

function runNode(args, tool, stdio) {
  const PATH = (process.env.PATH || "").split(":").filter((one) => one !== ownFolder).join(":");
  const env = { ...process.env, PATH, COMMITARENA_TOOL: tool.folder || node };
  return childProcess.spawnSync(node, args, { env, stdio, maxBuffer: Infinity });
}

function runTests(program, args, tool) {
  inTurn(() => {
    send("begin", { program, folder: process.cwd() });
    if (tool.name === "vitest") runners.linkVitest(tool.folder);
    send("exit", { has_failed: runNode(args, tool, "inherit").status !== 0 });
  });
  process.exit(0);
}

function checkTypes(program, tool) {
  const { status, stdout, stderr } = runNode([...process.execArgv, ...process.argv.slice(1)], tool, "pipe");
  if (status !== 0) inTurn(() => send("error", { program, folder: process.cwd(), error: describe(stdout, stderr) }));
  // Our own output would be cut short by the exit.
  childProcess.spawnSync("cat", { input: stdout, stdio: ["pipe", "inherit", "inherit"] });
  process.exit(0);
}

function keepStatusOfCommand() {
  let status = 0;
  const { spawn } = childProcess.ChildProcess.prototype;
  childProcess.ChildProcess.prototype.spawn = function (...args) {
    this.prependListener("exit", (code) => (status = code === null ? 1 : code));
    return spawn.apply(this, args);
  };
  const { reallyExit } = process;
  process.reallyExit = () => reallyExit.call(process, status);
  process.on("exit", () => (process.exitCode = status));
}

/** Return whether this is a package of the workspace that holds none of the files to run. */
function isUnwanted() {
  const folder = process.cwd();
  const isMember = folder.startsWith(`${job.root}/`) && fs.existsSync("package.json");
  return isMember && job.only && !job.only.some((file) => file.startsWith(`${folder}/`));
}

function intercept() {
  const [script, ...args] = process.argv.slice(1);
  const isNodeTest = process.execArgv.includes("--test");
  const tool = isNodeTest ? { name: "node" } : packageOf(script);
  const words = isNodeTest ? ["node", ...process.execArgv, ...process.argv.slice(1)] : [path.parse(script || "").name, ...args];
  const isLintCommand = WITH_LINT_COMMAND.includes(tool.name) && ["lint", "check"].includes(args[0]);
  if (LINTERS.includes(tool.name) || isLintCommand) process.exit(0);
  if (COVERAGE_TOOLS.includes(tool.name)) keepStatusOfCommand();

  const program = words.filter((word) => !word.includes("node_modules/")).join(" ");
  if (TYPE_CHECKERS.includes(tool.name)) checkTypes(program, tool);
  const withReporter = runners.argumentsFor(tool, args);
  if (withReporter && isUnwanted()) process.exit(0);
  if (withReporter) runTests(program, withReporter, tool);
}

const own = process.execArgv.indexOf(`--require=${__filename}`);
if (own >= 0) process.execArgv.splice(own, 1);
if (require("worker_threads").isMainThread && !process.env.COMMITARENA_TOOL) {
  process.execPath = path.join(ownFolder, "node"); // Yarn, tsx and others start Node.js by this path.
  intercept();
  // Old versions of nyc start a program by changing process.argv and calling this.
  const { runMain } = Module;
  const first = process.argv[1];
  Module.runMain = function (...args) {
    if (process.argv[1] !== first && process.argv[1].includes("/node_modules/")) intercept();
    return runMain.apply(this, args);
  };
}
