// The rules of security groups and firewalls, in words.

import { call } from "./api.js";
import { h } from "./dom.js";
import { whatIfLink } from "./what-if.js";
import { badge, capital, later, note, paged, row, section } from "./widgets.js";

const PAGE = 20;

export function describeRule(rule, graph) {
  const { protocol, port_range_min: low, port_range_max: high } = rule;
  const range = protocol?.includes("icmp") ? ` type ${low}` : low === high ? `/${low}` : `/${low}-${high}`;
  const traffic = protocol ? protocol + (low == null ? "" : range) : "anything";
  const group = rule.remote_group_id;
  const remote =
    (group && `group ${graph.groups.get(group)?.name ?? group.slice(0, 8)}`) ??
    (rule.remote_address_group_id && `address group ${rule.remote_address_group_id.slice(0, 8)}`) ??
    rule.remote_ip_prefix ??
    "anywhere";
  return `${traffic} ${rule.direction === "ingress" ? "from" : "to"} ${remote}`;
}

export function describeFirewallRule(rule) {
  const end = (address, port) => (address ?? "anywhere") + (port ? ` port ${port}` : "");
  const [from, to] = [end(rule.source_ip_address, rule.source_port), end(rule.destination_ip_address, rule.destination_port)];
  return `${rule.action} ${rule.protocol ?? "anything"} from ${from} to ${to}`;
}

export function groupRules({ graph, signal }, port) {
  const ids = port.data.security_groups;
  if (!ids) return section("Security groups", note("Nothing filters this port."));
  if (!ids.length) return section("Security groups", note("It has none, so it can neither send nor receive."));
  const ruleRow = (rule) =>
    row({
      title: describeRule(rule, graph),
      detail: [capital(rule.direction), rule.ethertype, rule.description].filter(Boolean).join(" · "),
      end: whatIfLink({ remove: "rule", id: rule.id }, port),
    });
  const group = (id, groups) => {
    const rules = groups.find((each) => each.id === id)?.security_group_rules;
    rules?.sort((a, b) => b.direction.localeCompare(a.direction) || a.ethertype.localeCompare(b.ethertype));
    const none = note(rules ? "It has no rules." : "You may not see its rules.");
    return section(["Security group ", h("bdi", null, graph.groups.get(id)?.name)], rules?.length ? paged(rules, PAGE, ruleRow) : none);
  };
  return later(
    () => call("/v2.0/security-groups", { query: { id: ids }, signal }),
    (found) => ids.map((id) => group(id, found.security_groups)),
  );
}

let extensions = null;

export async function offers(alias, signal) {
  extensions ??= (await call("/v2.0/extensions", { signal })).extensions;
  return extensions.some((each) => each.alias === alias);
}

/** Each policy that guards one of the ports, with its rules in order. */
async function policiesOn(portIds, project, signal) {
  if (!(await offers("fwaas_v2", signal))) return [];
  const list = async (kind, query) => (await call(`/v2.0/fwaas/${kind}`, { query, signal }))[kind];
  const groups = await list("firewall_groups", { project_id: project });
  const uses = groups
    .filter((group) => group.ports.some((each) => portIds.includes(each)))
    .flatMap((group) => ["ingress", "egress"].map((way) => ({ group, way, id: group[`${way}_firewall_policy_id`] })));
  const withRules = async (use) => {
    const [[policy], rules] = await Promise.all([
      list("firewall_policies", { id: use.id }),
      list("firewall_rules", { firewall_policy_id: use.id }),
    ]);
    const byId = new Map(rules.map((each) => [each.id, each]));
    return { ...use, rules: (policy?.firewall_rules ?? []).map((id) => byId.get(id)).filter(Boolean) };
  };
  return Promise.all(uses.filter((each) => each.id).map(withRules));
}

export function firewallRules({ signal }, vertex, portIds) {
  const policy = ({ group, way, id, rules }) => {
    const ruleRow = (rule) =>
      row({
        title: describeFirewallRule(rule),
        detail: [rule.name, !rule.enabled && badge("Disabled", "off")],
        end: whatIfLink({ remove: "firewall-rule", policy: id, id: rule.id }, vertex),
      });
    const title = ["Firewall ", h("bdi", null, group.name || group.id.slice(0, 8)), badge(capital(way))];
    return section(title, rules.length ? paged(rules, PAGE, ruleRow) : note("Its policy has no rules."));
  };
  return later(() => policiesOn(portIds, vertex.data.project_id, signal), (uses) => uses.map(policy), "");
}
