// Keeps the filters and the open attempt in the address, after the "#", so that links and Back work.

// pytest-html's script runs after this one. It would add a history entry that makes Back do nothing, and
// unescape the address, which breaks names with "&" or "+" in them.
history.pushState = () => {};
addEventListener("DOMContentLoaded", () => delete history.pushState);

const address = {
  read: () => new URLSearchParams(location.hash.slice(1)),

  // A browser reports only the changes that the reader makes, so these report their own.
  push(params, state = null) {
    history.pushState(state, "", address.of(params));
    dispatchEvent(new Event("addresschange"));
  },

  replace(params) {
    history.replaceState(history.state, "", address.of(params));
    dispatchEvent(new Event("addresschange"));
  },

  of: (params) => location.href.split("#")[0] + (String(params) && `#${params}`),

  // Calls `show` with the address's parameters, once the page has loaded and on every change.
  watch(show) {
    for (const type of ["DOMContentLoaded", "popstate", "addresschange"]) addEventListener(type, () => show(address.read()));
  },
};

// A link to a section only scrolls, so that it keeps the filters.
onClick("#sections a", (link) => {
  const section = byId(link.hash.slice(1));
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
  section.scrollIntoView();
});
