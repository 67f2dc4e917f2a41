// Sorts the leaderboard, and shows where a table goes on beyond its frame.

function sortBy(button) {
  const head = button.closest("th");
  const body = head.closest("table").tBodies[0];
  const was = head.getAttribute("aria-sort");
  const order = was ? (was === "ascending" ? "descending" : "ascending") : button.dataset.first;
  for (const other of head.parentElement.cells) other.removeAttribute("aria-sort");
  head.setAttribute("aria-sort", order);
  const value = (row) => row.cells[head.cellIndex].dataset.value;
  const sign = order === "ascending" ? 1 : -1;
  const last = (row) => 2 * row.classList.contains("control") + (value(row) === "");
  body.append(...[...body.rows].sort((a, b) => last(a) - last(b) || sign * (value(a) - value(b))));
}

function watchOverflow(frame) {
  const scroller = frame.querySelector(".scroll");
  const update = () => {
    const hidden = scroller.scrollWidth - scroller.clientWidth;
    frame.classList.toggle("is-wide", hidden > 1);
    frame.classList.toggle("has-more", hidden - scroller.scrollLeft > 1);
  };
  scroller.addEventListener("scroll", update, { passive: true });
  const observer = new ResizeObserver(() => requestAnimationFrame(update));
  for (const box of [scroller, scroller.firstElementChild]) observer.observe(box);
}

onClick("[data-first]", sortBy);
for (const frame of document.querySelectorAll("#arena .frame")) {
  watchOverflow(frame);
  // print.css chooses a size of type at which this many columns fit the paper.
  frame.style.setProperty("--columns", frame.querySelector("thead tr:last-child").cells.length);
}
