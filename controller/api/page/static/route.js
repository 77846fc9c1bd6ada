// A view's address: #/VIEW?NAME=VALUE. All that a view shows follows from it.

let parsed = {};

/** A map asks once for each of its links, so the last answer is kept. */
export function route() {
  const { hash } = location;
  if (parsed.hash !== hash) {
    const [, view, query] = hash.match(/^#?\/?([^?]*)\??(.*)$/s);
    parsed = { hash, values: { ...Object.fromEntries(new URLSearchParams(query)), view: view || "topology" } };
  }
  return parsed.values;
}

export function address(view, values = {}) {
  const query = new URLSearchParams(Object.entries(values).filter(([, value]) => value));
  return `#/${view}${query.size ? `?${query}` : ""}`;
}

/** The address of a view of the project that is open. */
export const link = (view, values) => address(view, { project: route().project, ...values });

/** The present address, with some values changed. */
export function changed(values) {
  const { view, ...present } = route();
  return address(view, { ...present, ...values });
}

export function go(href) {
  location.hash = href;
}
