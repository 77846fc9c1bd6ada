// Makes the map one stop for Tab, in which the arrow keys move to the nearest vertex.

const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function centre(element) {
  const box = element.getBoundingClientRect();
  return [box.x + box.width / 2, box.y + box.height / 2];
}

function nearest(stops, from, [dx, dy]) {
  const [x, y] = centre(from);
  let [best, least] = [null, Infinity];
  for (const stop of stops) {
    const [sx, sy] = centre(stop);
    const [ahead, aside] = [(sx - x) * dx + (sy - y) * dy, Math.abs((sx - x) * dy + (sy - y) * dx)];
    const distance = ahead + aside * (dx ? 4 : 1);
    if (ahead > 8 && distance < least) [best, least] = [stop, distance];
  }
  return best;
}

export function arrowKeys(container) {
  const stops = () => [...container.querySelectorAll("[data-key]")];
  let current = null;
  const moveTo = (id) => {
    const all = stops();
    const stop = all.find((each) => each.dataset.key === id) ?? all.find((each) => each.dataset.key === current) ?? all[0];
    container.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
    stop?.setAttribute("tabindex", 0);
    current = stop?.dataset.key;
    return stop;
  };
  container.addEventListener("focusin", (event) => moveTo(event.target.dataset.key));
  container.addEventListener("keydown", (event) => {
    if (!(event.key in DIRECTIONS) || event.altKey || event.metaKey) return;
    event.preventDefault();
    nearest(stops(), event.target, DIRECTIONS[event.key])?.focus();
  });
  /** After a drawing, in which the focused vertex may have gone. */
  const restore = (hadFocus) => {
    const stop = moveTo(current);
    if (hadFocus) stop?.focus({ preventScroll: true });
  };
  return { moveTo, restore };
}
