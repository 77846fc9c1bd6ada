// Finds a name, an address or a MAC: in the project, or for an admin in the whole cloud.

import { call } from "./api.js";
import { h, replace } from "./dom.js";
import { icon } from "./icons.js";
import { pause } from "./live.js";
import { address, go } from "./route.js";
import { number } from "./widgets.js";

const TYPING_SECONDS = 0.15;

function target(hit, caller) {
  if (hit.kind === "node") return address("cloud", { node: hit.name });
  return address("topology", { project: caller.admin && hit.project_id, [hit.kind]: hit.id });
}

export function searchBox(caller) {
  const input = h("input", {
    type: "search",
    role: "combobox",
    placeholder: "Find a name, address or MAC",
    maxlength: 255,
    autocomplete: "off",
    spellcheck: "false",
    "aria-label": "Search",
    "aria-controls": "hits",
    "aria-expanded": "false",
  });
  const list = h("ul.hits", { id: "hits", role: "listbox", hidden: true, onmousedown: (e) => e.preventDefault() });
  let [hits, chosen, asking, answered] = [[], 0, new AbortController(), Promise.resolve()];

  const show = (...items) => {
    replace(list, items);
    list.hidden = !list.children.length;
    input.setAttribute("aria-expanded", String(!list.hidden));
  };
  const close = () => {
    asking.abort();
    hits = [];
    show();
  };
  const open = (hit) => {
    input.value = "";
    close();
    input.blur();
    go(target(hit, caller));
  };
  const choose = (place) => {
    chosen = (place + hits.length) % hits.length;
    hits.forEach((_, each) => list.children[each].setAttribute("aria-selected", String(each === chosen)));
    input.setAttribute("aria-activedescendant", `hit-${chosen}`);
    list.children[chosen].scrollIntoView({ block: "nearest" });
  };
  const option = (hit, place) => {
    const detail = [hit.kind, hit.match !== hit.name && hit.match, caller.admin && hit.kind !== "node" && hit.project_id];
    const text = [h("span.row-title", null, hit.name), h("small", null, detail.filter(Boolean).join(" · "))];
    const attributes = { id: `hit-${place}`, role: "option", onclick: () => open(hit) };
    return h("li.row", attributes, icon(hit.kind), h("span.row-text", null, text));
  };
  const remark = (text) => h("li.remark", { role: "status" }, text);
  const ask = async () => {
    asking.abort();
    const { signal } = (asking = new AbortController());
    const text = input.value.trim();
    if (!text) return close();
    if (list.hidden) show(remark("Searching…"));
    try {
      await pause(TYPING_SECONDS);
      const found = await call("/baryon/v1/search", { query: { text }, signal });
      hits = found.hits;
      const more = found.total > hits.length && remark(`and ${number(found.total - hits.length)} more`);
      show(hits.map(option), more, !hits.length && remark("Nothing has that name, address or MAC."));
      if (hits.length) choose(0);
    } catch (error) {
      if (signal.aborted) return;
      hits = [];
      show(remark(error.message));
    }
  };

  input.addEventListener("input", () => (answered = ask()));
  input.addEventListener("blur", close);
  input.addEventListener("keydown", async (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && hits.length) {
      event.preventDefault();
      choose(chosen + step);
    } else if (event.key === "Escape") input.blur();
    else if (event.key === "Enter") {
      await answered;
      if (hits.length) open(hits[chosen]);
    }
  });
  return h("div.search", { role: "search" }, icon("search"), input, h("kbd", null, "/"), list);
}
