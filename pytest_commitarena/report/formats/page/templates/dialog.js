// Opens the attempt or the task that the address names, and links to the others on that task.

const dialog = byId("attempt");
let parsedDetails, shownButton;

// They are megabytes, so they are parsed only when the first is opened.
function details() {
  return parsedDetails ??= embedded("arena-data");
}

function attemptOf(button) {
  return button.dataset.attempt ? details().attempts[button.dataset.attempt] : null;
}

function taskIdOf(button) {
  return tasks[button.closest("tr").sectionRowIndex].id;
}

// Returns the address of a button of the matrix, under the present filters.
function paramsOf(button) {
  const params = filterParams();
  const attempt = attemptOf(button);
  params.set("task", taskIdOf(button));
  if (attempt) params.set("model", attempt.contestant);
  if (attempt?.number > 1) params.set("attempt", attempt.number);
  return params;
}

function buttonAt(params) {
  const row = taskRows[tasks.findIndex(({ id }) => id === params.get("task"))];
  const isNamed = (button) => {
    const attempt = attemptOf(button);
    if (!attempt) return !params.has("model");
    return attempt.contestant === params.get("model") && attempt.number === Number(params.get("attempt") ?? 1);
  };
  return row && [...row.querySelectorAll("button")].find(isNamed);
}

function linkTo(button) {
  const attempt = attemptOf(button);
  const link = element("a", "", "Human fix");
  if (attempt) {
    const name = attempt.contestant + (attempt.number > 1 ? ` #${attempt.number}` : "");
    link.replaceChildren(element("span", button.className, button.textContent), name);
    link.setAttribute("aria-label", `${name}: ${button.title}`);
  }
  link.href = `#${paramsOf(button)}`;
  if (button === shownButton) link.setAttribute("aria-current", "true");
  return link;
}

function fillDialog(button) {
  const { tasks: detailsOfTasks, isAnonymous } = details();
  const id = taskIdOf(button), task = detailsOfTasks[id], attempt = attemptOf(button);
  const buttons = [...button.closest("tr").querySelectorAll(isAnonymous ? "button.mark" : "button")];
  byId("attempt-title").textContent = task.title || id;
  byId("attempt-task").textContent = [task.title && id, task.date].filter(Boolean).join(" · ");
  byId("attempt-links").replaceChildren(...buttons.map(linkTo));
  byId("attempt-body").replaceChildren(...(attempt ? attemptParts(attempt, task, button, isAnonymous) : taskParts(task, isAnonymous)));
}

function fillWithNothing() {
  byId("attempt-title").textContent = "Not in this report";
  for (const id of ["attempt-task", "attempt-links"]) byId(id).replaceChildren();
  byId("attempt-body").replaceChildren(element("p", "", "The link names a task or an attempt that this report does not have."));
}

address.watch((params) => {
  if (!params.has("task")) return dialog.close();
  shownButton = buttonAt(params);
  if (shownButton) fillDialog(shownButton);
  else fillWithNothing();
  const wasOpen = dialog.open;
  if (!wasOpen) dialog.showModal();
  const current = dialog.querySelector("[aria-current]");
  current?.scrollIntoView({ block: "nearest", inline: "center" });
  if (wasOpen) current?.focus();
  byId("attempt-body").scrollTop = 0;
});

// Closing by hand leaves the history as Back would. One that was opened by a link has no page to go back to.
dialog.addEventListener("close", () => {
  if (dialog.open) return;
  if (shownButton && !shownButton.closest("[hidden]")) focusInGrid(shownButton);
  if (!address.read().has("task")) return;
  if (history.state?.isOverPage) history.back();
  else address.replace(filterParams());
});
dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
onClick("#grid button", (button) => address.push(paramsOf(button), { isOverPage: true }));
onClick("#attempt-links a", (link) => address.replace(new URLSearchParams(link.hash.slice(1))));
