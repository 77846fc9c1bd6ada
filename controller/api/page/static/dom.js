// Builds elements. A string always becomes a text node, so a name is never markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(children));
  return element;
}

/** A character that turns the text's direction could make one name look like another. */
const shown = (text) => text.replace(/[\u202a-\u202e\u2066-\u2069]/g, (each) => `\\u${each.charCodeAt(0).toString(16)}`);

function nodes(children) {
  const present = children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
  return present.map((child) => (typeof child === "string" ? shown(child) : child));
}

/** `tag` may carry classes, as in "a.button.primary". */
export function h(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = fill(document.createElement(name), attributes, children);
  element.classList.add(...classes.filter(Boolean));
  return element;
}

export function svg(name, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);
}

/** Replaces the children, and gives the focus back to the one with the same `data-key` or address. */
export function replace(container, ...children) {
  const identity = (element) => element.dataset.key ?? element.getAttribute("href");
  const focused = container.contains(document.activeElement) ? identity(document.activeElement) : null;
  container.replaceChildren(...nodes(children));
  if (focused) {
    const same = [...container.querySelectorAll("[data-key], [href]")].find((each) => identity(each) === focused);
    same?.focus({ preventScroll: true });
  }
}
