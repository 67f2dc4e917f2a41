// A reporter for Vitest. Its hooks changed in version 3, so both kinds are here; they lead to the same tree of tasks.
import { readFileSync } from "fs";
import { relative } from "path";
import { fileURLToPath } from "url";
import channel from "./channel.cjs";

const { send, describe } = channel;
const beside = (name) => fileURLToPath(new URL(name, import.meta.url));
const { skip } = JSON.parse(readFileSync(beside("job.json"), "utf8"));

function errorsOf({ result = {} }) {
  const errors = result.errors || (result.error ? [result.error] : []);
  return errors.map((error) => describe(error.stack || error.message || String(error), error.diff)).join("\n");
}

function* testsOf(suite, above, inherited) {
  for (const task of suite.tasks) {
    const [name, result] = [[...above, task.name], task.result || {}];
    const detail = errorsOf(task) || inherited;
    if (task.tasks) yield* testsOf(task, name, detail);
    else {
      const outcome = inherited || result.state === "fail" ? "failed" : result.state === "pass" ? "passed" : "skipped";
      yield { name: name.join(" > "), outcome, detail, seconds: (result.duration || 0) / 1000 };
    }
  }
}

export default class {
  constructor() {
    this.reported = new Set();
  }

  onInit(vitest) {
    this.state = vitest.state;
    this.ignoresErrors = vitest.config.dangerouslyIgnoreUnhandledErrors;
    for (const config of new Set([vitest, ...(vitest.projects || [])].map((project) => project.config))) {
      const pattern = (file) => relative(config.dir || config.root, file).replace(/[^\w/.-]/g, "\\$&");
      Object.assign(config, { bail: 0, retry: 0, exclude: [...config.exclude, ...skip.map(pattern)] });
      config.sequence.shuffle = false;
      if (!(config.browser || {}).enabled) config.setupFiles = [...config.setupFiles, beside("vitest-canaries.mjs")];
    }
  }

  report(file) {
    if (this.reported.has(file.id) || !["pass", "fail", "skip"].includes((file.result || {}).state)) return;
    this.reported.add(file.id);
    const tests = [...testsOf(file, [], "")];
    send("file", { file: file.filepath, project: file.projectName || "", tests, error: errorsOf(file) });
  }

  onTaskUpdate() {
    send("tick");
  }

  onTestModuleQueued({ moduleId }) {
    send("start", { file: moduleId });
  }

  onTestModuleEnd({ task }) {
    this.report(task);
  }

  onTestRunEnd() {
    this.onFinished();
  }

  onCollected(files = []) {
    this.state.getFiles().forEach((file) => files.some(({ id }) => id === file.id) || this.report(file));
    files.forEach(({ filepath }) => send("start", { file: filepath }));
  }

  onFinished() {
    this.state.getFiles().forEach((file) => this.report(file));
    const errors = this.ignoresErrors ? [] : this.state.getUnhandledErrors();
    if (errors.length) send("error", { error: errorsOf({ result: { errors } }) });
    send("end");
  }
}
