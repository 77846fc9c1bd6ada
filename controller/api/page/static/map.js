// Draws a graph. CSS lays the trees out to the window's width, and wires.js joins what it measures.

import { h, replace, svg } from "./dom.js";
import { icon } from "./icons.js";
import { arrowKeys } from "./map-keys.js";
import { capital, count, number, toneOf } from "./widgets.js";
import { Wires } from "./wires.js";

// A network with more ports names only the notable ones, and shows the rest as squares.
const MOST_TILES = 12;
const MOST_NOTABLE = 8;
const MOST_SQUARES = 1000;

const label = (vertex) => `${vertex.title} ${vertex.name}${vertex.status ? `, ${vertex.status.toLowerCase()}` : ""}`;

export class TopologyMap {
  #under = svg("svg", { class: "wires", "aria-hidden": "true" });
  #over = svg("svg", { class: "wires over", "aria-hidden": "true" });
  #trees = h("div.trees");
  #canvas = h("div.canvas", null, this.#under, this.#trees, this.#over);
  element = h("div.map", { role: "group", "aria-label": "Topology. The arrow keys move." }, this.#canvas);
  #elements = new Map();
  #keys = arrowKeys(this.#trees);
  #graph;
  #look;

  constructor(signal) {
    const observer = new ResizeObserver(() => this.#graph && this.#wire());
    observer.observe(this.#canvas);
    signal.addEventListener("abort", () => observer.disconnect());
  }

  /**
   * `look` has `href(vertex)`, and may have `marks`, a Map from an id to its {tone, text}, `walks`, each with
   * `vertices` and a `tone`, `cuts`, which are pairs of ids, and `dim` to fade all else.
   */
  draw(graph, look) {
    [this.#graph, this.#look] = [graph, { marks: new Map(), walks: [], cuts: [], ...look }];
    this.#elements.clear();
    const focus = this.#trees.contains(document.activeElement);
    replace(this.#trees, graph.roots.map((each) => this.#branch(each)));
    this.#canvas.classList.toggle("dim", !!look.dim);
    this.#keys.restore(focus);
    this.#wire();
  }

  reveal(id) {
    const element = this.#elements.get(id);
    (element?.querySelector(".card-head") ?? element)?.scrollIntoView({ block: "nearest", inline: "nearest" });
    this.#keys.moveTo(id);
  }

  #wire() {
    const wires = new Wires(this.#canvas, this.#elements);
    replace(this.#under, wires.links(this.#graph, this.#look.cuts));
    replace(this.#over, this.#look.walks.map((each) => wires.walk(each)));
  }

  #branch(vertex) {
    const own = vertex.kind === "network" ? this.#card(vertex) : this.#pill(vertex);
    const children = vertex.children.map((each) => this.#branch(each));
    return h("div.branch", null, own, children.length > 0 && h("div.children", null, children));
  }

  /** The link that stands for a vertex. */
  #stop(tag, vertex, ...content) {
    const href = this.#look.href(vertex);
    const attributes = { href, tabindex: -1, "data-key": href && vertex.id, title: vertex.name, "aria-label": label(vertex) };
    return h(tag, attributes, content);
  }

  #marked(vertex, element) {
    const mark = this.#look.marks.get(vertex.id);
    if (mark) element.classList.add("marked", `mark-${mark.tone}`);
    if (mark?.text && !element.matches(".square")) element.append(h("span.mark", null, mark.text));
    this.#elements.set(vertex.id, element);
    return element;
  }

  #title(vertex, detail) {
    const text = h("span.vertex-text", null, h("span.vertex-name", null, vertex.name), detail && h("small", null, detail));
    return [h(`span.sign.sign-${vertex.data.external ? "outside" : vertex.sign}`, null, icon(vertex.sign)), text];
  }

  #pill(vertex) {
    const gateway = vertex.data.links?.find((each) => each.gateway);
    const detail = gateway?.node ? `via ${gateway.node}` : vertex.title.toLowerCase();
    const troubled = vertex.data.links?.some((each) => each.problem);
    const light = vertex.status && h(`span.light.${troubled ? "warn" : toneOf(vertex.status)}`);
    return this.#marked(vertex, this.#stop(`a.vertex.pill.${vertex.kind}`, vertex, this.#title(vertex, detail), light));
  }

  #card(network) {
    const { subnets, external } = network.data;
    const ports = network.ports.filter((each) => !each.minor || this.#look.marks.has(each.id));
    const named = new Set(ports.length > MOST_TILES ? this.#notable(ports) : ports);
    const rest = ports.filter((each) => !named.has(each));
    const more = subnets.length > 1 ? ` +${subnets.length - 1}` : "";
    const detail = subnets.length ? subnets[0] + more : external ? "external" : "no subnet";
    const size = ports.length > MOST_TILES && h("span.badge", null, count(ports.length, "port"));
    const state = toneOf(network.status) !== "good" && h(`span.light.${toneOf(network.status)}`);
    const card = h(
      "div.vertex.card",
      { "data-columns": ports.length > 400 ? 3 : ports.length > 2 ? 2 : 1 },
      this.#stop("a.card-head", network, this.#title(network, detail), size, state),
      named.size > 0 && h("div.tiles", null, [...named].map((each) => this.#tile(each))),
      rest.length > 0 && h("div.squares", null, rest.slice(0, MOST_SQUARES).map((each) => this.#square(each))),
      rest.length > MOST_SQUARES && h("small.rest", null, `and ${number(rest.length - MOST_SQUARES)} more`),
    );
    return this.#marked(network, card);
  }

  #notable(ports) {
    const rank = (port) =>
      [this.#look.marks.has(port.id), port.data.service, port.status === "ERROR", port.data.floating_ips.length]
        .map(Boolean)
        .indexOf(true);
    const ranked = ports.map((each) => [rank(each), each]).filter(([place]) => place >= 0);
    const chosen = new Set(ranked.sort((a, b) => a[0] - b[0]).slice(0, MOST_NOTABLE).map(([, each]) => each));
    return ports.filter((each) => chosen.has(each));
  }

  #tile(port) {
    const { addresses, floating_ips: floating } = port.data;
    const [sign, text] = this.#title(port, addresses[0] ?? "no address");
    if (floating.length) text.append(h("small.floating", null, floating[0]));
    const light = h(`span.light.${toneOf(port.status)}`, { title: capital(port.status.toLowerCase()) });
    return this.#marked(port, this.#stop("a.vertex.tile", port, sign, text, light));
  }

  /** For the mouse. By keyboard, a network's panel lists its ports. */
  #square(port) {
    const title = `${port.name}\n${port.data.addresses.join("\n")}\n${port.status}`;
    const attributes = { href: this.#look.href(port), title, tabindex: -1, "aria-hidden": "true" };
    return this.#marked(port, h(`a.square.${toneOf(port.status)}`, attributes));
  }
}
