// The small parts that several views share.

import { h, replace } from "./dom.js";
import { icon } from "./icons.js";

const GOOD = ["ACTIVE", "ONLINE", "NO_MONITOR"];

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const code = (text) => h("code", null, text);
export const note = (...text) => h("p.note", null, text);
export const badge = (text, tone = "") => h(`span.badge.${tone}`, null, text);
export const section = (title, ...content) => h("section", null, h("h3", null, title), content);

export function toneOf(status) {
  if (GOOD.includes(status) || !status) return "good";
  if (status === "ERROR") return "bad";
  return ["DOWN", "OFFLINE"].includes(status) ? "off" : "warn";
}

export const statusBadge = (status) => status && badge(capital(status.toLowerCase().replace("_", " ")), toneOf(status));

export function time(moment) {
  const date = new Date(moment);
  const today = date.toDateString() === new Date().toDateString();
  const day = today ? {} : { dateStyle: "medium" };
  return h("time", { datetime: moment, title: moment }, date.toLocaleString([], { ...day, timeStyle: "medium" }));
}

export function callout(tone, title, ...content) {
  const sign = icon({ good: "good", bad: "close" }[tone] ?? "warning");
  return h(`div.callout.${tone}`, null, sign, h("div", null, h("strong", null, title), content));
}

export const loading = (text = "Loading…") => h("p.state", { role: "status" }, h("span.spinner"), text);

export function empty(sign, title, ...content) {
  return h("div.state.empty", null, icon(sign), h("strong", null, title), content);
}

export function failure(error, retry) {
  const title = error.status ? (error.status < 500 ? "Refused" : "The controller cannot answer") : "No connection";
  const again = retry && h("button.button", { onclick: retry }, "Try again");
  return h("div", { role: "alert" }, callout("bad", title, h("p", null, error.message), again));
}

/** Shows that it loads, and then `draw` of the result, or the error. `reload` on it asks again. */
export function later(load, draw, text) {
  const box = h("div.later");
  box.reload = async () => {
    replace(box, loading(text));
    try {
      replace(box, draw(await load()));
    } catch (error) {
      if (error.name !== "AbortError") replace(box, failure(error, box.reload));
    }
  };
  box.reload();
  return box;
}

/** Facts by name. An empty one is left out, and a list takes a line an item. */
export function facts(values) {
  const rows = Object.entries(values).map(([name, value]) => [name, [value].flat().filter(Boolean)]);
  const row = ([name, lines]) => [h("dt", null, name), h("dd", null, lines.map((each) => h("div", null, each)))];
  return h("dl.facts", null, rows.filter(([, lines]) => lines.length).map(row));
}

export function table(headings, rows) {
  const head = h("thead", null, h("tr", null, headings.map((each) => h("th", { scope: "col" }, each))));
  const body = h("tbody", null, rows.map((row) => h("tr", null, row.map((cell) => h("td", null, cell)))));
  return h("div.table", null, h("table", null, head, body));
}

/** A list's item. With `href`, all of it is a link. */
export function row({ sign, title, detail, href, end }) {
  const text = h("span.row-text", null, h("span.row-title", null, title), detail && h("small", null, detail));
  return h("li", null, h(href ? "a.row" : "div.row", { href }, sign && icon(sign), text, end));
}

export const rows = (items) => h("ul.rows", null, items);

/** The first `most`, and a button for as many more. */
export function paged(items, most, draw, wrap = rows) {
  const box = h("div");
  const show = (shown) => {
    const more = { onclick: () => show(shown + most), "data-key": "more" };
    const rest = items.length > shown && h("button.button.more", more, `Show more (${number(items.length - shown)})`);
    replace(box, wrap(items.slice(0, shown).map(draw)), rest);
  };
  show(most);
  return box;
}

export function stats(values) {
  const stat = ([name, value, tone]) => h(`div.stat.${tone ?? ""}`, null, h("strong", null, number(value)), name);
  return h("div.stats", null, values.map(stat));
}

export function command(text) {
  const shown = code(text.split(/( )/).map((word) => (word.startsWith("-") ? h("span.flag", null, word) : word)));
  const copy = () => {
    getSelection().selectAllChildren(shown);
    navigator.clipboard?.writeText(text).catch(() => {}); // over plain HTTP, it is only selected
  };
  return h("div.command", null, shown, h("button.tool", { onclick: copy, "aria-label": "Copy" }, icon("copy")));
}

export function field(label, attributes) {
  const input = h("input", { autocomplete: "off", spellcheck: "false", ...attributes });
  return Object.assign(h("label.field", null, h("span", null, label), input), { input });
}

export function heading(sign, kind, name, close, ...extra) {
  const text = h("div", null, h("small", null, kind), h("h2", null, name));
  const leave = close && h("a.tool", { href: close, "aria-label": "Close", "data-close": true }, icon("close"));
  return h("header.heading", null, h(`span.sign.sign-${sign}`, null, icon(sign)), text, extra, leave);
}
