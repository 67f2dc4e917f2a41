// Helpers for the other scripts. All text goes into the page as text nodes, so none can become markup.

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function byId(id) {
  return document.getElementById(id);
}

function embedded(id) {
  return JSON.parse(byId(id).textContent);
}

// Calls `handle` with the nearest element that matches, unless the click asks for a new tab or window.
function onClick(selector, handle) {
  byId("arena").addEventListener("click", (event) => {
    const target = event.target.closest(selector);
    if (!target || (target.href && (event.ctrlKey || event.metaKey || event.shiftKey))) return;
    event.preventDefault();
    handle(target);
  });
}
