// The lines of a map. They run in the gaps between the boxes that CSS has laid out.

import { svg } from "./dom.js";

// As in map.css: half of the gap above a row of a tree, and the lanes within a card.
const [ROW_GAP, TILE_GAP, CARD_EDGE] = [26, 5, 7];
const CORNER = 9;

/** Without the points that lie on a line with their neighbours, which also drops a way there and back. */
function straighten(points) {
  const kept = [];
  for (const point of points) {
    const onLine = (axis) => kept.slice(-2).every((each) => Math.abs(each[axis] - point[axis]) < 1.5);
    while (kept.length > 1 && (onLine(0) || onLine(1))) kept.pop();
    kept.push(point);
  }
  return kept;
}

function rounded(points) {
  const toward = (from, to) => {
    const length = Math.hypot(to[0] - from[0], to[1] - from[1]) || 1;
    return from.map((each, axis) => each + ((to[axis] - each) * Math.min(CORNER, length / 2)) / length);
  };
  const piece = (point, place, all) => {
    if (place === 0 || place === all.length - 1) return `${place ? "L" : "M"}${point}`;
    return `L${toward(point, all[place - 1])}Q${point} ${toward(point, all[place + 1])}`;
  };
  return straighten(points).map(piece).join("");
}

export class Wires {
  #boxes = new Map();
  #gutters = new Map();

  constructor(canvas, elements) {
    this.origin = canvas.getBoundingClientRect();
    this.elements = elements;
  }

  links(graph, cuts) {
    const isCut = (one, other) => cuts.some((pair) => pair.includes(one.id) && pair.includes(other.id));
    const line = (one, other, kind) =>
      svg("path", { class: `wire ${kind} ${isCut(one, other) ? "cut" : ""}`, d: rounded(this.#between(one, other)) });
    const children = [...graph.networks, ...graph.routers].filter((each) => each.parent);
    return [
      graph.crossLinks.map(([router, network]) => line(router, network, "cross")),
      children.toSorted((a, b) => isCut(a.parent, a) - isCut(b.parent, b)).map((child) => line(child.parent, child, "")),
      children.map((child) => this.#address(child)),
    ];
  }

  /** A packet's way, with an arrow at each vertex that it enters. */
  walk({ vertices, tone }) {
    const lines = [[]];
    for (const [place, to] of vertices.slice(1).entries()) {
      const [before, from, after] = [vertices[place - 1], vertices[place], vertices[place + 2]];
      if (from.network === to && after?.network === to) lines.at(-1).push(...this.#within(from, after));
      else if (from.network === to) lines.at(-1).push(...this.#lane(from, to, after));
      else if (to.network === from && before?.network !== from) lines.at(-1).push(...this.#lane(to, from, before).reverse());
      else if (from.neighbours.has(to)) lines.at(-1).push(...this.#between(from, to));
      const throughCard = to.kind === "network" && after && (from.network || after.network);
      if (!throughCard) lines.push([]);
    }
    const drawn = lines.map(straighten).filter((each) => each.length > 1);
    return svg("g", { class: `walk ${tone}` }, drawn.map((points) => this.#arrow(points)));
  }

  #arrow(points) {
    const [[x, y], [tipX, tipY]] = points.slice(-2);
    const transform = `translate(${tipX} ${tipY}) rotate(${(Math.atan2(tipY - y, tipX - x) * 180) / Math.PI})`;
    const d = rounded(points);
    return [svg("path", { class: "track", d }), svg("path", { class: "packets", d }), svg("path", { class: "tip", d: "M2 0l-8 -5.5v11z", transform })];
  }

  #measure(element) {
    if (!this.#boxes.has(element)) {
      const box = element.getBoundingClientRect();
      const [left, top] = [Math.round(box.left - this.origin.left), Math.round(box.top - this.origin.top)];
      const [right, bottom] = [left + Math.round(box.width), top + Math.round(box.height)];
      this.#boxes.set(element, { left, top, right, bottom, x: Math.round((left + right) / 2) });
    }
    return this.#boxes.get(element);
  }

  #box(vertex) {
    return this.#measure(this.elements.get(vertex.id));
  }

  #between(from, to) {
    if (to.parent === from) return this.#down(from, to);
    if (from.parent === to) return this.#down(to, from).reverse();
    return from.kind === "router" ? this.#across(from, to) : this.#across(to, from).reverse();
  }

  /** A child in a later row is reached by the gutter on the left. */
  #down(parent, child) {
    const [above, below] = [this.#box(parent), this.#box(child)];
    const [first, own] = [this.#box(parent.children[0]).top - ROW_GAP, below.top - ROW_GAP];
    const detour = own - first > 1 ? [[this.#gutter(parent), first], [this.#gutter(parent), own]] : [];
    return [[above.x, above.bottom], [above.x, first], ...detour, [below.x, own], [below.x, below.top]];
  }

  #gutter(parent) {
    if (!this.#gutters.has(parent)) {
      const branches = parent.children.map((each) => this.#measure(this.elements.get(each.id).parentElement));
      this.#gutters.set(parent, Math.min(...branches.map((each) => each.left)) - 12);
    }
    return this.#gutters.get(parent);
  }

  /** From a router to a network that hangs under another. */
  #across(router, network) {
    const [one, other] = [this.#box(router), this.#box(network)];
    const [lane, goal] = [one.bottom + ROW_GAP / 2, other.top - ROW_GAP / 2];
    const [end, side] = one.x < other.x ? [other.left + 18, other.left - 7] : [other.right - 18, other.right + 7];
    const start = one.x + (side < one.x ? -20 : 20);
    const detour = Math.abs(lane - goal) > ROW_GAP * 1.5 ? [[side, lane], [side, goal]] : [[start, goal]];
    return [[start, one.bottom], [start, lane], ...detour, [end, goal], [end, other.top]];
  }

  /** From a port along the inside of its card, to where the way to `next` goes on. */
  #lane(port, network, next) {
    const [tile, card] = [this.#box(port), this.#box(network)];
    const onward = next?.neighbours.has(network) ? this.#between(network, next)[0] : [card.x, card.top];
    const middle = (tile.top + tile.bottom) / 2;
    const right = card.right - tile.right < tile.left - card.left;
    const side = right ? card.right - CARD_EDGE : card.left + CARD_EDGE;
    const [edge, outward] = right ? [tile.right, TILE_GAP] : [tile.left, -TILE_GAP];
    const atSide = Math.abs(side - edge) < 2 * CARD_EDGE + TILE_GAP;
    const gap = tile.top - TILE_GAP;
    const toSide = atSide ? [[side, middle]] : [[edge + outward, middle], [edge + outward, gap], [side, gap]];
    const rail = onward[1] + (onward[1] > card.top + 1 ? -CARD_EDGE : CARD_EDGE);
    return [[edge, middle], ...toSide, [side, rail], [onward[0], rail], onward];
  }

  /** Between two ports of one card. */
  #within(from, to) {
    const [one, other] = [this.#box(from), this.#box(to)];
    const exit = one.left < other.left ? [one.right, one.right + TILE_GAP] : [one.left, one.left - TILE_GAP];
    const entry = other.left < one.left ? [other.right, other.right + TILE_GAP] : [other.left, other.left - TILE_GAP];
    const [start, end, gap] = [(one.top + one.bottom) / 2, (other.top + other.bottom) / 2, other.top - TILE_GAP];
    return [[exit[0], start], [exit[1], start], [exit[1], gap], [entry[1], gap], [entry[1], end], [entry[0], end]];
  }

  #address(child) {
    const [router, network] = child.kind === "router" ? [child, child.parent] : [child.parent, child];
    const address = router.data.links?.find((each) => each.network_id === network.id)?.addresses[0];
    const { x, top } = this.#box(child);
    return address && svg("text", { x: x + 9, y: top - 9 }, address);
  }
}
