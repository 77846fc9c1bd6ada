// An admin's list of projects. A cloud that is small enough is drawn whole instead.

import { call } from "./api.js";
import { h, replace } from "./dom.js";
import { address } from "./route.js";
import { empty, field, later, note, number, paged, table } from "./widgets.js";
import { workspace } from "./workspace.js";

const [MOST_PORTS, MOST_NETWORKS] = [2000, 100];

const load = (signal) => call("/baryon/v1/projects", { signal });

function listing(projects, remark) {
  const list = h("div");
  const line = (each) => [
    h("a", { href: address("topology", { project: each.id }) }, each.id),
    h("small", null, each.names.join(", ") + (each.networks > each.names.length ? ", …" : "")),
    ...[each.networks, each.routers, each.ports].map(number),
  ];
  const show = (text) => {
    const found = projects.filter((each) => [each.id, ...each.names].some((name) => name.toLowerCase().includes(text)));
    const wrap = (lines) => table(["Project", "Has", "Networks", "Routers", "Ports"], lines);
    replace(list, found.length ? paged(found, 50, line, wrap) : empty("project", text ? "No project matches" : "No project has a network yet"));
  };
  const filter = field("Filter", { type: "search", oninput: (event) => show(event.target.value.trim().toLowerCase()) });
  projects.sort((a, b) => b.ports - a.ports);
  show("");
  return h("div.sheet", null, h("div.sheet-body", null, h("div.title", null, h("h1", null, "Projects"), filter), remark, list));
}

export function projectsView(_, signal) {
  return { element: later(() => load(signal), ({ projects }) => listing(projects)) };
}

export function projectsOrAll(caller, signal) {
  let whole = null;
  const draw = ({ projects }) => {
    const total = (name) => projects.reduce((sum, each) => sum + each[name], 0);
    if (total("ports") > MOST_PORTS || total("networks") > MOST_NETWORKS) {
      return listing(projects, note("The cloud is too large for one map. Choose a project, or search."));
    }
    whole = workspace(caller, signal);
    return whole.element;
  };
  return { element: later(() => load(signal), draw), update: () => whole?.update() };
}
