// Builds what the dialog shows of one attempt, or of a task with its human fix.

const STEP_TITLES = new Map([
  ["system", "Instructions"], ["user", "Prompt"], ["assistant", "Model"], ["reasoning", "Reasoning"], ["tool", "Output"],
]);
const CHECK_TEXTS = {
  "confirmed": "Checked against the human fix, with no counterexample.",
  "counterexample": "But it does not do what the human fix does.",
  "not checked": "Not checked against the human fix.",
};

function diff(title, text, absent) {
  const kind = (line) => (/^(\+\+\+|---) /.test(line) ? "file" : { "+": "added", "-": "removed", "@": "hunk" }[line[0]] || "");
  const lines = text.trimEnd().split("\n").map((line) => element("span", kind(line), line + "\n"));
  return element("div", "", element("h3", "", title), text ? element("pre", "diff", ...lines) : element("p", "hint", absent));
}

function failure(title, className, found) {
  if (!found) return "";
  const [test, lines] = found;
  return element("div", `failure ${className}`, element("h3", "", title, " ", element("code", "", test)), lines && element("pre", "", lines));
}

function counterexamples(texts) {
  if (!texts.length) return "";
  const title = element("h3", "", texts.length > 1 ? "Counterexamples" : "Counterexample");
  return element("div", "counterexamples", title, ...texts.map((text) => element("pre", "", text)));
}

function trajectory(steps) {
  let commands = 0;
  return steps.map(([kind, text], index) => {
    const name = kind === "command" ? `Command ${++commands}` : STEP_TITLES.get(kind) ?? kind;
    const step = element("details", "step", element("summary", "", name), element("pre", "", text));
    step.dataset.kind = kind;
    step.open = kind === "command" || (index > 1 && kind !== "reasoning");
    return step;
  });
}

function humanFix(task) {
  return diff("The human fix", task.fix, "This task has none.");
}

function taskParts(task, isAnonymous) {
  if (isAnonymous) return [element("p", "hint", "An anonymous report has no source code.")];
  return [failure("The bug:", "", task.failure), humanFix(task)];
}

function attemptParts(attempt, task, mark, isAnonymous) {
  const repeat = attempt.number > 1 ? `, attempt ${attempt.number}` : "";
  const verdict = element("b", mark.className.replace("mark", "verdict"), mark.title);
  const outcome = [
    element("p", "", element("b", "", attempt.contestant + repeat), " ", verdict, " ", attempt.headline, " ", CHECK_TEXTS[attempt.check] ?? ""),
    element("p", "hint", attempt.facts.join(" · ")),
  ];
  if (isAnonymous) return [...outcome, ...taskParts(task, isAnonymous)];
  if (mark.matches(".left-out")) return [failure("The bug:", "", task.failure), ...outcome, humanFix(task)];
  const parts = [
    attempt.failure ? failure("Fails after this attempt:", "remains", attempt.failure) : failure("The bug:", "", task.failure),
    ...outcome,
    counterexamples(attempt.counterexamples),
    element("div", "pair", diff("Its change", attempt.patch, "No change to the source."), humanFix(task)),
  ];
  for (const [title, names] of Object.entries(attempt.lists)) {
    parts.push(element("h3", "", title), element("ul", "", ...names.map((name) => element("li", "", name))));
  }
  if (attempt.ignored) parts.push(diff("Its ignored edits", attempt.ignored));
  if (attempt.output) parts.push(element("details", "step", element("summary", "", "Log"), element("pre", "", attempt.output)));
  if (attempt.steps.length) parts.push(element("h3", "", attempt.hasOnlyCommands ? "Its commands" : "Step by step"), ...trajectory(attempt.steps));
  if (attempt.files.length) parts.push(element("p", "hint", `In full, in the run folder: ${attempt.files.join(", ")}`));
  return parts;
}
