// The view lives in the address, so a link, Back and Forward all give the same page.

// `html` drops a line break that is next to a tag or a value, so a space that matters must not be one.
const { html, render, useEffect, useMemo, useState } = htmPreact;

function readView() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

// The address of the present view with these changes. An empty value removes its key.
function addressWith(changes) {
  const entries = Object.entries({ ...readView(), ...changes });
  return `#${new URLSearchParams(entries.filter(([, value]) => value))}`;
}

// With `replace`, Back skips the view that is left.
function navigate(changes, { replace = false } = {}) {
  if (replace) history.replaceState("drawn", "", addressWith(changes));
  else history.pushState("drawn", "", addressWith(changes));
  dispatchEvent(new PopStateEvent("popstate"));
}

// Scroll to an element, and let the keyboard go on from there.
function moveTo(id) {
  const target = document.getElementById(id);
  target?.focus({ preventScroll: true });
  target?.scrollIntoView();
}

// A link to another view, which then moves to the element with the id `focus`.
function Link({ to, focus, children, ...attributes }) {
  function follow(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return; // the browser opens a new tab
    event.preventDefault();
    navigate(to);
    moveTo(focus);
  }
  return html`<a href=${addressWith(to)} onClick=${follow} ...${attributes}>${children}</a>`;
}
