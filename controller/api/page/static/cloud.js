// An admin's view of the nodes, the gateways and what is wrong.

import { call } from "./api.js";
import { h, replace } from "./dom.js";
import { follow } from "./live.js";
import { address, route } from "./route.js";
import {
  badge, callout, capital, code, count, empty, facts, failure, field, heading, later, loading, note, number, paged, row,
  rows, section, stats, table,
} from "./widgets.js";

const MOST_PORTS = 200;
// With more nodes than this, a grid of squares shows them all at once.
const FEW_NODES = 24;
const FINDINGS = {
  outages: ["Outages", "bad"],
  mistakes: ["Mistakes", "warn"],
  errors: ["Resources in error", "bad"],
  notices: ["Notices", "off"],
};
const SEVERITY = ["bad", "warn", "off", "good"];

function stateOf(node) {
  if (!node.connected) return ["Not connected", "bad"];
  if (node.down) return ["Down by BFD", "bad"];
  if (node.shim === false) return ["Shim is down", "warn"];
  if (node.problems.length) return ["Has problems", "warn"];
  if (node.drained) return ["Drained", "off"];
  return node.enabled ? ["Connected", "good"] : ["Disabled", "off"];
}

const open = (node) => address("cloud", { node: node.name });
const needingLook = (totals) => totals.outages + totals.mistakes + totals.errors;
const nodeLink = (node) => h("a", { href: open(node) }, node.name);
const worstFirst = (nodes) => nodes.toSorted((a, b) => SEVERITY.indexOf(stateOf(a)[1]) - SEVERITY.indexOf(stateOf(b)[1]));

function findings({ findings: found, totals }) {
  const kind = ([name, total]) => {
    const [title, tone] = FINDINGS[name];
    const texts = found.filter((each) => each.kind === name).map((each) => each.text);
    const rest = total > texts.length && note(`The first ${texts.length} are here. `, code("baryon status"), " lists all.");
    const list = paged(texts, 4, (text) => row({ sign: "warning", title: text }));
    return total > 0 && section([title, badge(number(total), tone)], h(`div.findings.${tone}`, null, list, rest));
  };
  const well = !needingLook(totals) && h("section", null, callout("good", "Nothing needs an operator"));
  return [well, Object.entries(totals).map(kind)];
}

function summary(cloud) {
  const { nodes, controllers } = cloud;
  const gateways = nodes.filter((each) => each.gateway);
  const lost = nodes.filter((each) => !each.connected).length;
  const gateway = (each) => [
    nodeLink(each),
    badge(...stateOf(each)),
    each.physical_networks.join(", "),
    each.shim === null ? "None" : each.shim ? "Connected" : "Down",
    number(each.routers),
  ];
  const controller = (each) => [code(each.rest), capital(each.role), each.alive ? badge("Alive", "good") : badge("Dead", "bad")];
  const gatewayTable = (lines) => table(["Node", "State", "Physical networks", "Shim", "Routers"], lines);
  return [
    stats([
      ["Nodes", nodes.length],
      ["Not connected", lost, lost ? "bad" : ""],
      ["Gateways", gateways.length],
      ["Plugged ports", nodes.reduce((sum, each) => sum + each.ports, 0)],
      ["Need a look", needingLook(cloud.totals), needingLook(cloud.totals) ? "warn" : ""],
    ]),
    nodes.length > FEW_NODES && section("Every node", h("div.squares.fleet", { "aria-hidden": "true" }, nodes.map(square))),
    findings(cloud),
    section("Gateways", gateways.length ? paged(worstFirst(gateways), 8, gateway, gatewayTable) : note("No node is a gateway.")),
    controllers.length > 1 && section("Controllers", table(["Address", "Role", "State"], controllers.map(controller))),
  ];
}

function square(node) {
  const [text, tone] = stateOf(node);
  return h(`a.square.${tone}`, { href: open(node), title: `${node.name}: ${text}`, tabindex: -1 });
}

function nodeTable(nodes, text) {
  const has = (node) => [node.name, node.tunnel_ip, node.zone, stateOf(node)[0]].some((each) => each.toLowerCase().includes(text));
  const found = worstFirst(nodes.filter(has));
  const line = (each) => [nodeLink(each), badge(...stateOf(each)), code(each.tunnel_ip), each.zone, number(each.ports)];
  if (!nodes.length) return empty("node", "No nodes yet", note("Add one with ", code("baryon node add")));
  const wrap = (lines) => table(["Node", "State", "Tunnel address", "Zone", "Ports"], lines);
  return found.length ? paged(found, 25, line, wrap) : empty("search", "No node matches");
}

function nodePanel(node, name, signal) {
  const head = heading("node", node?.gateway ? "Gateway node" : "Node", name, address("cloud"), node && badge(...stateOf(node)));
  const query = { "binding:host_id": name, limit: MOST_PORTS, fields: ["id", "name", "project_id", "fixed_ips", "device_owner"] };
  const port = (each) =>
    row({
      sign: "port",
      title: each.name || each.id.slice(0, 8),
      detail: [each.fixed_ips[0]?.ip_address, each.project_id].filter(Boolean).join(" · "),
      href: address("topology", { project: each.project_id, port: each.id }),
    });
  const list = ({ ports }) => {
    const drawn = ports.filter((each) => !/^network:(router|floatingip)/.test(each.device_owner));
    const cut = ports.length === MOST_PORTS && note(`These are among its first ${count(MOST_PORTS, "port")}.`);
    return drawn.length ? [rows(drawn.map(port)), cut] : note("No port is bound to it.");
  };
  const body = node
    ? [
        node.problems.map((each) => callout("warn", "Problem", h("p", null, each))),
        facts({
          "Tunnel address": code(node.tunnel_ip),
          Zone: node.zone,
          "Physical networks": node.physical_networks,
          Routers: node.gateway && number(node.routers),
          ID: code(node.id),
        }),
        section("Ports", later(() => call("/v2.0/ports", { query, signal }), list)),
      ]
    : empty("search", "There is no such node");
  return [h("div.panel-head", null, head), h("div.panel-body", null, body)];
}

export function cloudView(_, signal) {
  const [top, list] = [h("div"), h("div")];
  const filter = field("Filter", { type: "search", placeholder: "Name, address or state", oninput: () => showNodes() });
  const content = [h("div.title", null, h("h1", null, "Cloud")), top, h("div.title", null, h("h3", null, "Nodes"), filter), list];
  const sheet = h("div.sheet-body", null, loading("Loading the nodes…"));
  const side = h("aside.panel", { "aria-label": "Node", hidden: true });
  let [cloud, shown] = [null, null];

  const showNodes = () => replace(list, nodeTable(cloud.nodes, filter.input.value.trim().toLowerCase()));
  const showNode = () => {
    const name = route().node;
    const node = cloud?.nodes.find((each) => each.name === name);
    const now = JSON.stringify([name, node]);
    side.hidden = !(cloud && name);
    if (!side.hidden && now !== shown) replace(side, nodePanel(node, name, signal));
    shown = cloud && now;
  };
  const onChange = (answer) => {
    cloud = answer;
    if (!sheet.contains(top)) replace(sheet, content);
    replace(top, summary(cloud));
    showNodes();
    showNode();
  };
  follow("/baryon/v1/cloud", {}, signal, onChange, (error) => replace(sheet, failure(error)));
  const update = () => {
    showNode();
    side.querySelector("[data-close]")?.focus();
  };
  return { element: h("div.workspace", null, h("div.sheet", null, sheet), side), update };
}
