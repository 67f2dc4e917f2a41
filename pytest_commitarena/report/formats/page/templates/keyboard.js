// Makes the matrix one tab stop, in which the arrow keys move.

const ROWS_PER_PAGE = 10;
const grid = byId("grid");
let tabStop = grid.querySelector("button");

function shownRows() {
  return [...grid.tBodies[0].rows].filter((row) => !row.hidden);
}

function shownButtons(row) {
  return [...row.querySelectorAll(":is(th, td):not([hidden]) > button")];
}

function setTabStop(button) {
  tabStop.tabIndex = -1;
  tabStop = button;
  tabStop.tabIndex = 0;
}

// Moves the tab stop to the first row if a filter has hidden it.
function keepTabStop() {
  const [first] = shownRows();
  setTabStop(first && tabStop.closest("[hidden]") ? shownButtons(first)[0] : tabStop);
}

// Returns the button up to `distance` rows away in the same column, and for the same repeat where there is one.
function buttonInColumn(button, distance) {
  const cell = button.parentElement;
  const column = shownRows().map((row) => row.cells[cell.cellIndex]).filter((one) => one.querySelector("button"));
  const target = column[Math.min(Math.max(column.indexOf(cell) + distance, 0), column.length - 1)];
  const repeats = target.querySelectorAll("button");
  return repeats[Math.min([...cell.children].indexOf(button), repeats.length - 1)];
}

function buttonAfterKey(button, { key, ctrlKey, metaKey }) {
  const inRow = shownButtons(button.closest("tr"));
  const isWholeGrid = ctrlKey || metaKey;
  switch (key) {
    case "ArrowLeft": return inRow[inRow.indexOf(button) - 1] ?? button;
    case "ArrowRight": return inRow[inRow.indexOf(button) + 1] ?? button;
    case "ArrowUp": return buttonInColumn(button, -1);
    case "ArrowDown": return buttonInColumn(button, 1);
    case "PageUp": return buttonInColumn(button, -ROWS_PER_PAGE);
    case "PageDown": return buttonInColumn(button, ROWS_PER_PAGE);
    case "Home": return isWholeGrid ? shownButtons(shownRows()[0])[0] : inRow[0];
    case "End": return isWholeGrid ? shownButtons(shownRows().at(-1)).at(-1) : inRow.at(-1);
    default: return null;
  }
}

// Focuses a button and scrolls it clear of the names, which stay at the top and at the left.
function focusInGrid(button) {
  const corner = grid.tHead.rows[0].cells[0];
  const left = button.parentElement.cellIndex ? corner.offsetWidth : 0;
  grid.parentElement.style.scrollPadding = `${corner.offsetHeight}px 0 0 ${left}px`;
  button.focus({ preventScroll: true });
  button.parentElement.scrollIntoView({ block: "nearest", inline: "nearest" });
}

grid.addEventListener("focusin", ({ target }) => target.matches("button") && setTabStop(target));
grid.addEventListener("keydown", (event) => {
  const isBrowserShortcut = event.altKey || (event.metaKey && event.key.startsWith("Arrow"));
  const next = !isBrowserShortcut && buttonAfterKey(event.target, event);
  if (!next) return;
  event.preventDefault();
  focusInGrid(next);
});
