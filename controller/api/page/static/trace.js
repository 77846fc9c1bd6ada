// Asks for two ends, tells a packet's way, and marks it on the map.

import { call } from "./api.js";
import { h } from "./dom.js";
import { OUTSIDE } from "./graph.js";
import { icon } from "./icons.js";
import { question } from "./question.js";
import { changed, go, link, route } from "./route.js";
import { badge, callout, capital, command, empty, field, heading, section } from "./widgets.js";

// Stands for any host outside. It is reserved for documentation.
const STRANGER = "198.51.100.1";
const MOST_OFFERED = 1000;

function form({ graph }, values, askAgain) {
  const ports = graph.ports.filter((each) => !each.minor);
  const names = [...new Set(ports.map((each) => each.name))].slice(0, MOST_OFFERED);
  const end = (label, name) => {
    const shown = graph.vertices.get(values[name])?.name ?? values[name] ?? "";
    const attributes = { value: shown, list: "ends", placeholder: "A port or an address", maxlength: 255 };
    const box = field(label, { ...attributes, name, required: true, "data-key": name });
    box.read = () => {
      const text = box.input.value.trim();
      const called = ports.filter((each) => each.name === text);
      return text === shown.trim() ? values[name] : called.length === 1 ? called[0].id : text;
    };
    return box;
  };
  const [from, to] = [end("From", "from"), end("To", "to")];
  const traffic = field("Traffic", { name: "traffic", value: values.traffic, placeholder: "icmp, tcp/22, udp/53", "data-key": "traffic" });
  const ask = (one, other) => {
    const href = link("trace", { from: one.read(), to: other.read(), traffic: traffic.input.value.trim() });
    if (href === location.hash) askAgain();
    else go(href);
  };
  const onsubmit = (event) => {
    event.preventDefault();
    ask(from, to);
  };
  const swap = { type: "button", onclick: () => ask(to, from), "aria-label": "Swap the ends", "data-key": "swap" };
  return h(
    "form.trace-form",
    { onsubmit },
    from,
    to,
    h("button.tool.swap", swap, icon("swap")),
    h("div.submit", null, traffic, h("button.button.primary", { "data-key": "submit" }, "Trace")),
    h("datalist", { id: "ends" }, names.map((value) => h("option", { value }))),
  );
}

/** The verdict without the fix, which is shown as a command. */
const cause = (trace) => (trace.fix ? `${trace.verdict.split("; fix it with: ")[0]}.` : trace.verdict);

function report(trace) {
  const dropped = !trace.delivered && (trace.reply.length ? trace.reply : trace.request);
  const step = (each) => h("li", null, h("span", null, each.resources.length ? capital(each.text) : each.text), each.node && badge(each.node));
  const fate = trace.certain ? "Dropped" : "Unconfirmed";
  const stop = h("li.stop", null, h("span", null, fate, trace.dropped_at && ` at ${trace.dropped_at.name}`), trace.node && badge(trace.node));
  const steps = (title, list) => list.length > 0 && section(title, h("ol.steps", null, list.map(step), list === dropped && stop));
  const tone = trace.partial || !trace.certain ? "warn" : trace.delivered ? "good" : "bad";
  const title = trace.partial ? "Only some arrives" : trace.delivered ? "Delivered" : fate;
  return [
    callout(tone, [title, trace.reason && badge(trace.reason, tone)], h("p.verdict", null, cause(trace))),
    trace.fix && section("The fix", command(trace.fix)),
    steps("The packet", trace.request),
    steps("Its reply", trace.reply),
  ];
}

/** The vertices that the steps name, and those between them. */
function walkOf(graph, steps, end) {
  const walk = [];
  const add = (vertex) => vertex && vertex !== walk.at(-1) && walk.push(...(walk.length ? graph.way(walk.at(-1), vertex) : [vertex]));
  for (const step of steps) {
    const named = step.resources.map((each) => graph.find(each.id)).filter(Boolean);
    if (step.kind === "send" && named[0]?.data.external) add(graph.find(OUTSIDE));
    for (const vertex of named) if (step.kind !== "translate" || !walk.includes(vertex)) add(vertex);
  }
  // What drops a packet may be one that it has already left, such as its sender's filter.
  if (end && walk.includes(end)) walk.length = walk.lastIndexOf(end) + 1;
  else add(end);
  return walk;
}

function marking(graph, trace) {
  const at = graph.find(trace.dropped_at?.id);
  const replyDropped = !trace.delivered && trace.reply.length > 0;
  const leaves = trace.delivered && trace.receivers.some((each) => graph.find(each.id)?.data.external);
  const out = walkOf(graph, trace.request, leaves ? graph.find(OUTSIDE) : replyDropped ? null : at);
  const last = replyDropped ? walkOf(graph, trace.reply, at) : out;
  const marks = new Map([...out, ...last].map((each) => [each.id, { tone: "path" }]));
  if (out.length) marks.set(out[0].id, { tone: "path", text: "From" });
  const drop = `${replyDropped ? "Reply dropped" : "Dropped"} ${at ? "here" : "further on"}`;
  const text = trace.delivered ? "Delivered" : trace.certain ? drop : "Unconfirmed";
  if (last.length) marks.set(last.at(-1).id, { tone: trace.delivered ? "good" : "bad", text });
  const walks = [{ vertices: out, tone: "path" }, ...(replyDropped ? [{ vertices: last, tone: "bad" }] : [])];
  return { marks, walks, dim: true, focus: last.at(-1)?.id };
}

export function tracePanel(context) {
  const values = route();
  const { from, to, traffic } = values;
  const ask = () => call("/baryon/v1/trace", { query: { from, to, traffic }, signal: context.signal });
  const asked = from && to ? question(context, ask, report, "Following the packet…") : null;
  const hint = empty("trace", from ? "Now pick the other end" : "Pick two ends", "Choose them on the map, or type them above. No instance gets a packet.");
  const href = (vertex) => {
    const end = vertex.kind === "port" ? vertex.id : vertex.kind === OUTSIDE && STRANGER;
    if (!end) return link("topology", { [vertex.kind]: vertex.id });
    return changed(from && !to ? { to: end } : { from: end, to: !from && to });
  };
  const look = () => {
    const drawn = asked?.answer ? marking(context.graph, asked.answer) : { marks: new Map(), focus: to ?? from };
    for (const [end, text] of [[from, "From"], [to, "To"]]) {
      const id = context.graph.find(end === STRANGER ? OUTSIDE : end)?.id;
      if (id && !drawn.marks.has(id)) drawn.marks.set(id, { tone: "chosen", text });
    }
    return { href, ...drawn };
  };
  const head = h("div.panel-head", null, heading("trace", "Trace", "Follow a packet", link("topology")));
  const body = h("div.panel-body", null, form(context, values, () => asked?.reload()), asked?.element ?? hint);
  return { element: [head, body], update: () => asked?.update(), look };
}
