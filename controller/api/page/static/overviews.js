// What the panel says of a project, a network, a router and a port.

import { call } from "./api.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { address, link } from "./route.js";
import { firewallRules, groupRules } from "./rules.js";
import { whatIfLink } from "./what-if.js";
import {
  callout, capital, code, facts, later, note, paged, row, rows, section, stats, statusBadge, toneOf,
} from "./widgets.js";

const PAGE = 30;

const open = (vertex) => link("topology", { [vertex.kind]: vertex.id });
const linkTo = (vertex) => vertex && h("a", { href: open(vertex) }, vertex.name);
const nodeLink = (name) => name && h("a", { href: address("cloud", { node: name }) }, name);
const owner = ({ caller }, data) => (caller.admin || data.project_id !== caller.project_id) && data.project_id;

function problem({ data, status }) {
  const text = data.service?.problem || data.problem;
  return text && callout(toneOf(status) === "bad" ? "bad" : "warn", "Not working", h("p", null, `${capital(text)}.`));
}

function vertexRow(vertex) {
  const detail = vertex.data.addresses?.join(", ") ?? vertex.title;
  return row({ sign: vertex.sign, title: vertex.name, detail, href: open(vertex), end: statusBadge(vertex.status) });
}

export function projectOverview({ graph }) {
  const ports = graph.ports.filter((each) => !each.minor);
  const services = ports.filter((each) => each.data.service).length;
  const severity = (vertex) => ["bad", "warn", "off"].indexOf(toneOf(vertex.status));
  const troubled = [...graph.routers, ...graph.networks, ...ports].filter((each) => severity(each) >= 0);
  troubled.sort((a, b) => severity(a) - severity(b));
  const key = (keys, text) => h("li", null, h("span", null, keys.map((each) => h("kbd", null, each))), text);
  return [
    section(
      "At a glance",
      stats([
        ["Networks", graph.networks.length],
        ["Routers", graph.routers.length],
        ["Ports", ports.length - services],
        ["Balancers", services],
      ]),
    ),
    troubled.length > 0 && section("Not active", paged(troubled, 6, vertexRow)),
    !troubled.length && graph.roots.length > 0 && callout("good", "Everything is active"),
    section(
      "Find out",
      rows([
        row({ sign: "trace", title: "Why can't A reach B?", detail: "Pick two ends, and see the hop that drops it.", href: link("trace") }),
        row({ sign: "cut", title: "What would this break?", detail: "Select a port or a router, and try removing a rule, route or interface." }),
      ]),
    ),
    section(
      "Keys",
      h("ul.keys", null, key(["/"], "Search"), key(["←", "↑", "↓", "→"], "Move on the map"), key(["Enter"], "Select"), key(["Esc"], "Close")),
    ),
  ];
}

export function networkOverview(context, network) {
  const { data } = network;
  const routers = [...network.neighbours].filter((each) => each.kind === "router");
  return [
    problem(network),
    facts({
      Subnets: data.subnets.map(code),
      MTU: data.mtu,
      Segment: data.segment,
      Project: owner(context, data),
      ID: code(data.id),
    }),
    routers.length > 0 && section("Routers", paged(routers, PAGE, vertexRow)),
    section("Ports", network.ports.length ? paged(network.ports, PAGE, vertexRow) : note("It has no ports.")),
  ];
}

export function routerOverview(context, router) {
  const { data } = router;
  const gateway = data.links.find((each) => each.gateway);
  const linkRow = (each) =>
    row({
      sign: each.gateway ? "outside" : "network",
      title: linkTo(context.graph.find(each.network_id)),
      detail: [each.addresses.join(", "), each.problem && h("span.problem", null, capital(each.problem))],
      end: whatIfLink(each.gateway ? { remove: "gateway" } : { remove: "interface", id: each.port_id }, router),
    });
  const routeRow = (each) =>
    row({ title: code(each.destination), detail: `via ${each.nexthop}`, end: whatIfLink({ remove: "route", ...each }, router) });
  const interfaces = data.links.filter((each) => !each.gateway);
  return [
    problem(router),
    facts({
      "Gateway node": nodeLink(gateway?.node),
      Standbys: gateway?.standbys.map(nodeLink),
      Project: owner(context, data),
      ID: code(data.id),
    }),
    section("Gateway", gateway ? rows(linkRow(gateway)) : note("It has no way to the outside.")),
    section("Interfaces", interfaces.length ? paged(interfaces, PAGE, linkRow) : note("It has no interfaces.")),
    section("Routes", data.routes.length ? paged(data.routes, PAGE, routeRow) : note("It has no static routes.")),
    firewallRules(context, router, interfaces.map((each) => each.port_id)),
  ];
}

export function portOverview(context, port) {
  const { data } = port;
  const trace = (text, end) => h("a.button", { href: link("trace", { [end]: port.id }) }, icon("trace"), text);
  return [
    problem(port),
    h("div.actions", null, trace("Trace from here", "from"), trace("Trace to here", "to")),
    facts({
      Addresses: data.addresses.map(code),
      "Floating IPs": data.floating_ips.map(code),
      MAC: code(data.mac_address),
      Network: linkTo(port.network),
      Node: nodeLink(data.node),
      Device: data.device_id && code(data.device_id),
      Project: owner(context, data),
      ID: code(data.id),
    }),
    data.service?.kind === "loadbalancer" && balancerStatus(context, data.service),
    groupRules(context, port),
    firewallRules(context, port, [port.id]),
  ];
}

function balancerStatus({ graph, signal }, service) {
  const member = (each) => {
    const ports = graph.ports.filter((port) => port.data.addresses.includes(each.address));
    const port = ports.length === 1 ? ports[0] : null;
    const detail = `${each.address}, port ${each.protocol_port}`;
    const title = each.name || port?.name || each.address;
    return row({ sign: "port", title, detail, href: port && open(port), end: statusBadge(each.operating_status) });
  };
  const listener = (each) => {
    const members = each.pools.flatMap((pool) => pool.members);
    const title = ["Listener ", h("bdi", null, each.name || each.id.slice(0, 8)), statusBadge(each.operating_status)];
    return section(title, members.length ? paged(members, PAGE, member) : note("It has no members."));
  };
  return later(
    () => call(`/v2/lbaas/loadbalancers/${service.id}/status`, { signal }),
    ({ statuses: { loadbalancer } }) =>
      loadbalancer.listeners.length ? loadbalancer.listeners.map(listener) : section("Listeners", note("It has none.")),
  );
}
