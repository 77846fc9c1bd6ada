// A topology as vertices, and as trees: the outside, external networks, their routers, and what lies behind those.

export const OUTSIDE = "outside";

function portVertex(port, network) {
  const { service } = port;
  const dhcp = port.device_owner === "network:dhcp";
  const unnamed = port.id.startsWith(port.name);
  const own = unnamed ? (dhcp ? "DHCP server" : port.dns_name || port.name) : port.name;
  return {
    kind: "port",
    sign: service ? "service" : "port",
    title: service ? (service.kind === "loadbalancer" ? "Load balancer" : "Service") : port.device_id && !dhcp ? "Instance" : "Port",
    name: service?.name ?? own,
    status: service?.is_main_port ? service.status : port.status,
    // It belongs to the plumbing, and is drawn only when it matters.
    minor: dhcp || service?.is_main_port === false,
    network,
  };
}

export class Graph {
  vertices = new Map();
  roots = [];
  /** Those of a router's links that are no edge of a tree. */
  crossLinks = [];
  #services = new Map();

  constructor(topology) {
    this.version = topology.version;
    this.groups = new Map(topology.security_groups.map((each) => [each.id, each]));
    this.networks = topology.networks.map((each) => this.#addNetwork(each));
    this.routers = topology.routers.map((each) => this.#addRouter(each));
    this.ports = this.networks.flatMap((each) => each.ports);
    const external = this.networks.filter((each) => each.data.external);
    if (external.length) {
      const outside = this.#add({ id: OUTSIDE, name: "Outside" }, { kind: OUTSIDE, sign: OUTSIDE, title: "" });
      for (const network of external) this.#join(outside, network);
      this.#grow(outside);
    }
    for (const vertex of [...this.routers, ...this.networks]) if (!vertex.placed) this.#grow(vertex);
    for (const router of this.routers) {
      const others = [...router.neighbours].filter((each) => each !== router.parent && each.parent !== router);
      this.crossLinks.push(...others.map((each) => [router, each]));
    }
  }

  /** By its id, or by that of the service behind it. */
  find(id) {
    return this.vertices.get(id) ?? this.#services.get(id);
  }

  /** The vertices after `from` on the shortest way to `to`. Just `to` if there is none. */
  way(from, to) {
    const before = new Map([[from, null]]);
    for (const vertex of before.keys()) {
      if (before.has(to)) break;
      const next = [...vertex.neighbours, vertex.network, to.network === vertex && to];
      for (const each of next) if (each && !before.has(each)) before.set(each, vertex);
    }
    const steps = [];
    for (let at = to; at && at !== from; at = before.get(at)) steps.unshift(at);
    return steps;
  }

  #add(data, values) {
    const vertex = { id: data.id, name: data.name, status: data.status, data, children: [], ...values };
    vertex.neighbours = new Set();
    this.vertices.set(vertex.id, vertex);
    return vertex;
  }

  #addNetwork(data) {
    const network = this.#add(data, { kind: "network", sign: "network", title: data.external ? "External network" : "Network" });
    network.ports = data.ports.map((each) => this.#add(each, portVertex(each, network)));
    const order = new Intl.Collator(undefined, { numeric: true });
    network.ports.sort((a, b) => !!b.data.service - !!a.data.service || order.compare(a.name, b.name));
    for (const port of network.ports) if (port.data.service?.is_main_port) this.#services.set(port.data.service.id, port);
    return network;
  }

  #addRouter(data) {
    const router = this.#add(data, { kind: "router", sign: "router", title: "Router" });
    for (const link of data.links) {
      if (this.vertices.has(link.network_id)) this.#join(router, this.vertices.get(link.network_id));
    }
    return router;
  }

  #join(one, other) {
    one.neighbours.add(other);
    other.neighbours.add(one);
  }

  #grow(root) {
    this.roots.push(root);
    root.placed = true;
    const queue = [root];
    for (const vertex of queue) {
      vertex.children = [...vertex.neighbours].filter((each) => !each.placed);
      vertex.children.sort((a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }));
      for (const child of vertex.children) Object.assign(child, { placed: true, parent: vertex });
      queue.push(...vertex.children);
    }
  }
}
