// Asks what removing a rule, a route or an interface would cut. Nothing is removed.

import { ApiError, call } from "./api.js";
import { h, replace } from "./dom.js";
import { OUTSIDE } from "./graph.js";
import { icon } from "./icons.js";
import { question } from "./question.js";
import { link, route } from "./route.js";
import { describeFirewallRule, describeRule } from "./rules.js";
import { badge, callout, capital, code, heading, note, number, paged, section } from "./widgets.js";

const MOST_NAMED = 4;
const FORECAST = "This is a forecast. Nothing was changed.";
const TITLES = new Map([
  ["rule", "Without this rule"],
  ["firewall-rule", "Without this rule"],
  ["route", "Without this route"],
  ["interface", "Without this interface"],
  ["gateway", "Without this gateway"],
]);

export function whatIfLink(values, vertex) {
  const href = link("what-if", { ...values, [vertex.kind]: vertex.id });
  return h("a.button.small", { href, title: "What would removing it cut?" }, icon("cut"), "What if");
}

/** An id from the address must not lead a path anywhere else. */
function segment(id) {
  if (!/^[0-9a-f-]{36}$/i.test(id)) throw new ApiError(400, "This address names nothing to remove.");
  return id;
}

/** The request that would remove it, what it is in words, and the pair of vertices that it joins. */
async function removal({ graph, signal }, values) {
  const router = () => `/v2.0/routers/${segment(values.router)}`;
  const put = (path, body) => ({ method: "PUT", path, body });
  const leg = (test) => graph.find(values.router)?.data.links?.find(test)?.network_id;
  const of = `of router ${graph.find(values.router)?.name ?? ""}`;
  switch (values.remove) {
    case "rule": {
      const path = `/v2.0/security-group-rules/${segment(values.id)}`;
      const rule = (await call(path, { signal })).security_group_rule;
      const group = graph.groups.get(rule.security_group_id)?.name ?? "";
      return { request: { method: "DELETE", path }, what: `the rule of group ${group} that allows ${describeRule(rule, graph)}` };
    }
    case "firewall-rule": {
      const rule = (await call(`/v2.0/fwaas/firewall_rules/${segment(values.id)}`, { signal })).firewall_rule;
      const request = put(`/v2.0/fwaas/firewall_policies/${segment(values.policy)}/remove_rule`, { firewall_rule_id: rule.id });
      return { request, what: `the firewall's rule to ${describeFirewallRule(rule)}` };
    }
    case "route": {
      const { destination, nexthop } = values;
      const request = put(`${router()}/remove_extraroutes`, { router: { routes: [{ destination, nexthop }] } });
      return { request, what: `the route ${of} to ${destination} via ${nexthop}` };
    }
    case "interface": {
      const network = leg((each) => each.port_id === values.id);
      const request = put(`${router()}/remove_router_interface`, { port_id: values.id });
      return { request, what: `the interface ${of} on ${graph.find(network)?.name ?? "its network"}`, cut: [values.router, network] };
    }
    case "gateway": {
      const request = put(router(), { router: { external_gateway_info: null } });
      return { request, what: `the gateway ${of}`, cut: [values.router, leg((each) => each.gateway)] };
    }
    default:
      return segment("");
  }
}

function item(graph, each) {
  const ends = (list) => {
    const named = (end) => (end.port_id?.startsWith(end.name) && graph.find(end.port_id)?.name) || end.name;
    const chip = (end) => h("bdi.chip", { title: end.name }, named(end));
    const more = list.length > MOST_NAMED && h("small", { title: list.map((end) => end.name).join("\n") }, `+${number(list.length - MOST_NAMED)}`);
    return h("span.ends", null, list.slice(0, MOST_NAMED).map(chip), more);
  };
  return h(
    "li.effect",
    { "aria-label": each.text },
    h("div.effect-way", null, ends(each.sources), icon("arrow"), ends(each.targets)),
    h("div.effect-traffic", null, each.traffic.map(code), each.flowing && badge("Flowing now", "bad")),
    each.because && h("small", null, capital(each.because)),
  );
}

function verdict({ lost, gained, unjudged }) {
  const flowing = lost.some((each) => each.flowing) && h("p", null, "Some of it is flowing now.");
  const doubts = unjudged.map((each) => h("p", null, each));
  return [
    lost.length > 0 && callout("bad", "Traffic would be lost", flowing),
    gained.length > 0 && callout("warn", "New traffic would get through"),
    unjudged.length > 0 && callout("warn", "Not all of this could be judged", doubts),
    !(lost.length || gained.length || unjudged.length) && callout("good", "No traffic would be lost or gained"),
  ];
}

function marking(answer) {
  const marks = new Map();
  for (const [items, tone] of [[answer.gained, "warn"], [answer.lost, "bad"]]) {
    const ids = (side) => items.flatMap((each) => each[side]).map((end) => end.port_id ?? OUTSIDE);
    for (const id of ids("sources")) if (!marks.has(id)) marks.set(id, { tone: "path" });
    const targets = new Set(ids("targets"));
    const text = targets.size <= MOST_NAMED && (tone === "bad" ? "Loses traffic" : "Gains traffic");
    for (const id of targets) marks.set(id, { tone, text });
  }
  return { marks, dim: marks.size > 0, cuts: answer.cut ? [answer.cut] : [] };
}

export function whatIfPanel(context) {
  const values = route();
  const subject = h("p.subject");
  const ask = async () => {
    const { request, what, cut } = await removal(context, values);
    subject.textContent = capital(what);
    const judge = (options) => call("/baryon/v1/what-if", { body: { requests: [request], ...options }, signal: context.signal });
    return { cut, judge, ...(await judge({ listen: 0 })) };
  };
  const list = (title, items) =>
    items.length > 0 && section(title, paged(items, 20, (each) => item(context.graph, each)));
  const findings = (answer) => [verdict(answer), list("Lost", answer.lost), list("Gained", answer.gained)];
  // Listening takes seconds, so the answer is shown first.
  const listen = async (answer, box, remark) => {
    remark.textContent = "Listening for traffic that is flowing now…";
    try {
      const heard = await answer.judge();
      const flowing = heard.lost.some((each) => each.flowing);
      if (flowing) replace(box, findings(heard));
      const silent = !flowing && heard.lost.every((each) => each.flowing === false);
      remark.textContent = `${silent ? "None of it was flowing just now. " : ""}${FORECAST}`;
    } catch (error) {
      remark.textContent = `Whether it is flowing is not known: ${error.message} ${FORECAST}`;
    }
  };
  const report = (answer) => {
    const [box, remark] = [h("div.later", null, findings(answer)), note(FORECAST)];
    if (answer.lost.length) listen(answer, box, remark);
    return [box, remark];
  };
  const asked = question(context, ask, report, "Working out what would change…");
  const look = () => ({
    href: (each) => each.kind !== OUTSIDE && link("topology", { [each.kind]: each.id }),
    ...(asked.answer && marking(asked.answer)),
  });
  const back = link("topology", { port: values.port, router: values.router });
  const head = h("div.panel-head", null, heading("cut", "What if", TITLES.get(values.remove) ?? "Unknown", back));
  return { element: [head, h("div.panel-body", null, subject, asked.element)], update: asked.update, look };
}
