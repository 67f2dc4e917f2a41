// Searches and filters the matrix. Each field of the form is a parameter of the address.

const { contestants, tasks, firstRows } = embedded("matrix-data");
const form = byId("filters");
const fields = [...form.querySelectorAll("input, select")];
const taskRows = [...grid.tBodies[0].rows];
let appliedFilters = null;
let mostRows = firstRows;

// Each takes the models' scores on a task, and the task's row. A score is the share of attempts that solved it.
const OUTCOME_FILTERS = new Map([
  ["nobody", (scores) => scores.length > 0 && scores.every((score) => score === 0)],
  ["some", (scores) => scores.includes(0) && scores.some((score) => score > 0)],
  ["everybody", (scores) => scores.length > 0 && !scores.includes(0)],
  ["error", (_, row) => row.querySelector(".error")],
]);
// Each takes two models' scores on a task that both finished.
const PAIR_FILTERS = new Map([
  ["one", (first, second) => (first > 0) !== (second > 0)],
  ["better", (first, second) => first > second],
  ["shared", () => true],
]);

// Returns the form's values as parameters, without those that have no effect.
function filterParams() {
  const params = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  if (!PAIR_FILTERS.has(params.get("show"))) for (const name of ["first", "second"]) params.delete(name);
  return params;
}

// Fills the form, and says which of the address's values it has no choice for, such as a model of another report.
function fillForm(params) {
  const unknown = [];
  for (const field of fields) {
    const value = params.get(field.name) ?? "";
    if (field.value !== value) field.value = value;
    if (field.selectedIndex < 0) {
      if (value) unknown.push(`“${value}”`);
      field.value = field.querySelector("[selected]").value;
    }
  }
  byId("unknown").textContent = `The link names ${unknown.join(" and ")}, which this report does not have.`;
  byId("unknown").hidden = !unknown.length;
}

function columnOf(name) {
  return contestants.findIndex((one) => one.name === name);
}

// Returns the columns of the two chosen models, or null if the filter is not about a pair.
function chosenPair(params) {
  if (!PAIR_FILTERS.has(params.get("show"))) return null;
  return ["first", "second"].map((field) => columnOf(params.get(field)));
}

function hasOutcome(task, row, params) {
  const scores = task.fixes;
  const pair = chosenPair(params)?.map((column) => scores[column]);
  if (pair) return !pair.includes(null) && PAIR_FILTERS.get(params.get("show"))(...pair);
  const ofModels = scores.filter((score, column) => score !== null && !contestants[column].isControl);
  return !params.has("show") || OUTCOME_FILTERS.get(params.get("show"))(ofModels, row);
}

function hasCause(row, params) {
  const place = params.has("of") ? row.cells[columnOf(params.get("of")) + 1] : row;
  return !params.has("cause") || place.querySelector(`[data-cause="${params.get("cause")}"]`);
}

// Returns the words of a search, and whole what it has in quotation marks.
function searchTerms(text) {
  return [...text.toLowerCase().matchAll(/["“]([^"”]*)["”]?|\S+/g)].map(([word, phrase]) => phrase ?? word);
}

function matches(task, row, params) {
  return searchTerms(params.get("search") ?? "").every((term) => task.text.toLowerCase().includes(term))
    && hasCause(row, params)
    && (!params.has("repository") || task.repository === params.get("repository"))
    && (!params.has("label") || task.labels.includes(params.get("label")))
    && hasOutcome(task, row, params);
}

function showColumns(params) {
  const pair = chosenPair(params);
  const shown = pair ?? (params.has("of") ? [columnOf(params.get("of"))] : null);
  for (const row of [grid.rows[0], ...shownRows()]) {
    contestants.forEach((_, column) => row.cells[column + 1].toggleAttribute("hidden", Boolean(shown) && !shown.includes(column)));
  }
  grid.classList.toggle("crowded", !shown && grid.hasAttribute("data-crowded"));
  if (byId("pair")) byId("pair").hidden = !pair;
}

// Says what is filtered, for print, which has no form.
function describeFilters(params) {
  const chosen = fields.filter((field) => params.has(field.name));
  const describe = (field) => field.selectedOptions?.[0].text ?? `“${field.value}”`;
  return chosen.map(describe).join(" · ");
}

// Shows the first of the rows that match, and returns how many match.
function showRows(params) {
  let found = 0;
  taskRows.forEach((row, index) => row.toggleAttribute("hidden", !matches(tasks[index], row, params) || ++found > mostRows));
  showColumns(params);
  byId("more-rows").hidden = found <= mostRows;
  return found;
}

function applyFilters(fromAddress) {
  fillForm(fromAddress);
  const params = filterParams();
  if (String(params) === appliedFilters) return;
  appliedFilters = String(params);
  const shown = showRows(params);
  const all = `${tasks.length.toLocaleString("en")} ${tasks.length === 1 ? "task" : "tasks"}`;
  byId("shown").textContent = appliedFilters ? `${shown.toLocaleString("en")} of ${all}` : all;
  byId("chosen-filters").textContent = describeFilters(params);
  byId("clear").hidden = !appliedFilters;
  byId("no-task").hidden = shown > 0;
  if (grid.parentElement.scrollTop) grid.parentElement.scrollTop = 0;
  keepTabStop();
}

address.watch(applyFilters);
form.addEventListener("input", () => address.replace(filterParams()));
form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("DOMContentLoaded", () => (appliedFilters || !byId("unknown").hidden) && byId("matrix").scrollIntoView());
onClick("#more-rows button", () => {
  mostRows = Infinity;
  showRows(filterParams());
  tabStop.focus({ preventScroll: true });
});
onClick("#clear", () => {
  address.replace(new URLSearchParams());
  form.elements.search.focus();
});
onClick("a.to-tasks", (link) => {
  address.push(new URLSearchParams(link.hash.slice(1)));
  byId("matrix").scrollIntoView();
  tabStop.focus({ preventScroll: true });
});
