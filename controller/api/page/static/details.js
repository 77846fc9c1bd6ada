// The panel of the selected vertex, with its tabs, or of the whole project.

import { auditTab, dropsTab } from "./activity.js";
import { captureTab } from "./capture.js";
import { h, replace } from "./dom.js";
import { flowLogTab } from "./flow-log.js";
import { OUTSIDE } from "./graph.js";
import { networkOverview, portOverview, projectOverview, routerOverview } from "./overviews.js";
import { changed, link, route } from "./route.js";
import { empty, heading, statusBadge } from "./widgets.js";

const AUDIT = { audit: ["Audit", auditTab] };
const TABS = {
  port: {
    "": ["Overview", portOverview],
    drops: ["Drops", dropsTab],
    "flow-log": ["Flow log", flowLogTab],
    ...AUDIT,
    capture: ["Capture", captureTab],
  },
  network: { "": ["Overview", networkOverview], ...AUDIT },
  router: { "": ["Overview", routerOverview], ...AUDIT },
};

/** All that a vertex's overview shows, so that a change elsewhere leaves it alone. */
function substance(graph, vertex) {
  if (!vertex) return graph.version;
  const groups = vertex.data.security_groups?.map((each) => graph.groups.get(each));
  const around = [vertex.network, ...vertex.neighbours].map((each) => each?.name);
  return JSON.stringify([vertex.data, groups, around]);
}

export function detailsPanel(context) {
  const values = route();
  const id = values.port ?? values.network ?? values.router;
  const [head, body] = [h("div.panel-head"), h("div.panel-body")];
  let shown = null;

  const update = () => {
    const vertex = id === OUTSIDE ? null : context.graph.find(id);
    const now = substance(context.graph, vertex);
    if (now === shown?.now) return;
    const wasThere = shown?.there;
    shown = { now, there: !!vertex };
    if (!vertex) {
      replace(head, id && heading("search", "Selection", "Not found", link("topology")));
      const gone = id && empty("search", "It is not here", "It was deleted, or belongs to another project.");
      return replace(body, gone || projectOverview(context));
    }
    const tabs = TABS[vertex.kind];
    const chosen = Object.hasOwn(tabs, values.tab) ? values.tab : "";
    const tab = ([name, [title]]) =>
      h("a", { href: changed({ tab: name }), "aria-current": name === chosen && "page" }, title);
    replace(
      head,
      heading(vertex.sign, vertex.title, vertex.name, link("topology"), statusBadge(vertex.status)),
      h("nav.tabs", { "aria-label": "Details" }, Object.entries(tabs).map(tab)),
    );
    if (!chosen || !wasThere) replace(body, tabs[chosen][1](context, vertex));
  };
  const look = () => {
    const vertex = context.graph.find(id);
    const tab = (each) => each.kind === vertex?.kind && values.tab;
    return {
      href: (each) => each.kind !== OUTSIDE && link("topology", { [each.kind]: each.id, tab: tab(each) }),
      marks: new Map(vertex ? [[vertex.id, { tone: "chosen" }]] : []),
      focus: vertex?.id,
    };
  };
  update();
  return { element: [head, body], update, look };
}
