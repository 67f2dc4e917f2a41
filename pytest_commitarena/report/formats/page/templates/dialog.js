// Opens the attempt or the task that the address names, and links to the others on that task.

const dialog = byId("attempt");
let packedDetails, shownButton;

// The details of all tasks are megabytes, so each task's are unpacked only when it is opened.
async function detailsOf(taskId) {
  packedDetails ??= embedded("arena-data");
  const bytes = Uint8Array.from(atob(packedDetails[taskId].replaceAll("-", "+").replaceAll("_", "/")), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

// Returns whose attempt a button of the matrix opens, and which repeat. It is null for a task's title.
function attemptOf(button) {
  const contestant = contestants[button.parentElement.cellIndex - 1]?.name;
  return contestant === undefined ? null : { contestant, number: Number(button.dataset.number ?? 1) };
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

function fillDialog(button, task) {
  const id = taskIdOf(button), { isAnonymous } = task;
  const attempt = attemptOf(button) && { ...attemptOf(button), ...task.attempts[button.dataset.attempt] };
  const buttons = [...button.closest("tr").querySelectorAll(isAnonymous ? "button.mark" : "button")];
  byId("attempt-title").textContent = task.title || id;
  byId("attempt-task").textContent = [task.title && id, task.date].filter(Boolean).join(" · ");
  byId("attempt-links").replaceChildren(...buttons.map(linkTo));
  byId("attempt-body").replaceChildren(...(attempt ? attemptParts(attempt, task, button, isAnonymous) : taskParts(task, isAnonymous)));
}

function fillWithNothing(params) {
  const model = params.get("model");
  const what = model !== null && columnOf(model) < 0 ? `the model “${model}”, which` : "a task or an attempt that";
  byId("attempt-title").textContent = "Not in this report";
  for (const id of ["attempt-task", "attempt-links"]) byId(id).replaceChildren();
  byId("attempt-body").replaceChildren(element("p", "", `The link names ${what} this report does not have.`));
}

address.watch(async (params) => {
  if (!params.has("task")) return dialog.close();
  const button = buttonAt(params);
  const task = button && await detailsOf(taskIdOf(button));
  if (String(address.read()) !== String(params)) return; // The reader has moved on meanwhile.
  shownButton = button;
  if (button) fillDialog(button, task);
  else fillWithNothing(params);
  if (!dialog.open) dialog.showModal();
  dialog.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
  byId("copy-link").textContent = "Copy link";
  byId("attempt-body").focus(); // So that the keys scroll it.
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
onClick("#copy-link", async (button) => {
  // A page that is served without TLS may not write to the clipboard.
  if (!navigator.clipboard) return prompt("Copy this link:", location.href);
  await navigator.clipboard.writeText(location.href);
  button.textContent = "Copied";
});
onClick("#grid button", (button) => address.push(paramsOf(button), { isOverPage: true }));
onClick("#attempt-links a", (link) => address.replace(new URLSearchParams(link.hash.slice(1))));
