// A project's map, with a panel beside it: of what is selected, of a trace or of a what-if.

import { detailsPanel } from "./details.js";
import { h, replace } from "./dom.js";
import { Graph } from "./graph.js";
import { follow } from "./live.js";
import { TopologyMap } from "./map.js";
import { address, route } from "./route.js";
import { tracePanel } from "./trace.js";
import { whatIfPanel } from "./what-if.js";
import { command, empty, failure, loading } from "./widgets.js";

// Each takes a context, and gives `element`, `look()` for the map, and `update()` for a change of the graph.
const PANELS = { topology: detailsPanel, trace: tracePanel, "what-if": whatIfPanel };

function legend() {
  const entry = ([tone, text]) => h("span", null, h(`span.light.${tone}`), text);
  return h("div.legend", null, [["good", "Active"], ["off", "Down"], ["warn", "Degraded"], ["bad", "Error"]].map(entry));
}

function scope(caller) {
  const { project } = route();
  const name = h("h1", null, project ?? (caller.admin ? "All projects" : caller.project_id));
  const path = caller.admin ? h("a", { href: address("projects") }, "Projects") : h("span", null, "Project");
  return h("div.scope", null, path, h("span", { "aria-hidden": "true" }, "/"), name, legend());
}

export function workspace(caller, signal) {
  const map = new TopologyMap(signal);
  const stage = h("div.stage", null, loading("Loading the topology…"));
  const side = h("aside.panel", { "aria-label": "Details" });
  let [graph, panel, end] = [null, null, new AbortController()];

  const draw = () => {
    const hint = route().project ? "Check the project's id. What it makes appears here by itself." : "What you make appears here by itself.";
    const advice = [h("p", null, hint), command("openstack network create NAME")];
    const wanted = graph.roots.length ? map.element : empty("network", "No networks yet", advice);
    if (!stage.contains(wanted)) replace(stage, scope(caller), wanted);
    const look = panel.look();
    map.draw(graph, look);
    return look;
  };
  const redraw = () => map.reveal(draw().focus);
  const open = () => {
    if (!graph) return;
    end.abort();
    end = new AbortController();
    const context = {
      caller,
      signal: AbortSignal.any([signal, end.signal]),
      redraw,
      get graph() {
        return graph;
      },
    };
    const hadFocus = side.contains(document.activeElement);
    panel = PANELS[route().view](context);
    replace(side, panel.element);
    side.scrollTop = 0;
    if (hadFocus && !side.contains(document.activeElement)) side.querySelector("a, input, button")?.focus();
    redraw();
  };
  const onChange = (topology) => {
    graph = new Graph(topology);
    if (!panel) return open();
    panel.update();
    draw();
  };
  const onError = (error) => replace(stage, h("div.centred", null, failure(error)));

  follow("/baryon/v1/topology", { project: route().project }, signal, onChange, onError);
  return { element: h("div.workspace", null, stage, side), update: open };
}
