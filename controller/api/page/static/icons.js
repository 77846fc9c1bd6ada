// Line icons on a grid of 20.

import { svg } from "./dom.js";

const circle = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const PATHS = {
  outside: `${circle(10, 10, 7.5)}M2.5 10h15M10 2.5c-4 4-4 11 0 15M10 2.5c4 4 4 11 0 15`,
  network: "M2.5 10h15M10 10V6.5M5.5 10v3.5M14.5 10v3.5M8 3h4v3.5H8zM3.5 13.5h4V17h-4zM12.5 13.5h4V17h-4z",
  router: "M3 7h13M13 4l3 3-3 3M17 13H4M7 10l-3 3 3 3",
  port: "M3 4h14v5H3zM3 11h14v5H3zM6 6.5h.01M6 13.5h.01",
  service: "M2.5 10H8M8 10l3-5.5h6M8 10h9M8 10l3 5.5h6M15 2.5l2 2-2 2M15 8l2 2-2 2M15 13.5l2 2-2 2",
  node: "M5 5h10v10H5zM8.5 8.5h3v3h-3zM8 2v3M12 2v3M8 15v3M12 15v3M2 8h3M2 12h3M15 8h3M15 12h3",
  project: "M2.5 5h5l2 2h8v9h-15z",
  group: "M10 2.5l6.5 2.5v5c0 4-3 6.3-6.5 7.5C6.5 16.3 3.5 14 3.5 10V5z",
  trace: `${circle(4.5, 15.5, 2)}${circle(15.5, 4.5, 2)}M6.5 15.5H13a2.75 2.75 0 0 0 0-5.5H7a2.75 2.75 0 0 1 0-5.5h6.5`,
  cut: `${circle(5, 5.5, 2.3)}${circle(5, 14.5, 2.3)}M7 7l10 8M7 13l10-8`,
  search: `${circle(9, 9, 5.5)}M13 13l4 4`,
  good: "M4 10.5l4 4 8-9",
  close: "M5 5l10 10M15 5L5 15",
  warning: "M10 3l8 14H2zM10 8.5v4M10 14.7h.01",
  swap: "M7 16V4M4 7l3-3 3 3M13 4v12M10 13l3 3 3-3",
  arrow: "M4 10h12M12 6l4 4-4 4",
  theme: "M16.5 12A7 7 0 1 1 8 3.5a6.2 6.2 0 0 0 8.5 8.5z",
  leave: "M8 3H4v14h4M8 10h9M14 7l3 3-3 3",
  download: "M10 3v10M6 9l4 4 4-4M4 17h12",
  copy: "M7 7h10v10H7zM13 7V3H3v10h4",
};

export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
}
