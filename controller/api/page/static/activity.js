// The tabs of a resource's drop counts and audit trail.

import { call } from "./api.js";
import { h, replace } from "./dom.js";
import { link } from "./route.js";
import { badge, callout, capital, code, empty, later, note, number, row, rows, time } from "./widgets.js";

const RECORDS_A_PAGE = 30;
const LONGEST_VALUE = 200;
const BOOKKEEPING = ["revision_number", "updated_at", "bound_at"];

function refreshable(box) {
  return [box, h("div.actions", null, h("button.button", { onclick: () => box.reload() }, "Refresh"))];
}

export function dropsTab({ signal }, port) {
  const draw = ({ drops, unreachable }) => {
    const most = Math.max(...drops.map((each) => each.packets));
    const drop = (each) =>
      row({
        title: capital(each.reason.replaceAll("_", " ")),
        detail: [capital(each.explanation), h("meter", { value: each.packets, max: most, "aria-hidden": "true" })],
        end: h("strong.amount", null, number(each.packets)),
      });
    const why = h("a", { href: link("trace", { to: port.id }) }, "A trace");
    return [
      unreachable.length > 0 && callout("warn", "The counts are not whole", h("p", null, `No answer from ${unreachable.join(", ")}.`)),
      drops.length > 0 && [rows(drops.map(drop)), note("Packets since the port's flows were installed. ", why, " names the fix.")],
      !drops.length && !unreachable.length && empty("good", "Nothing has been dropped"),
    ];
  };
  return refreshable(later(() => call("/baryon/v1/drops", { query: { port: port.id }, signal }), draw));
}

function change(record, name) {
  const value = (side) => {
    const text = JSON.stringify(record[side]?.[name] ?? null);
    return text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE)}…` : text;
  };
  return h("div.change", null, code(name), h("del", null, value("before")), h("ins", null, value("after")));
}

function entry(record) {
  const who = record.user_name || record.user_id || record.roles.join(", ");
  const what = [capital(record.action), record.resource_type.replaceAll("_", " "), record.resource_name];
  const changes = record.before && record.after ? record.changed.filter((each) => !BOOKKEEPING.includes(each)) : [];
  return h(
    "li.entry",
    null,
    h("div.entry-head", null, h("strong", null, what.join(" ")), record.refused && badge("Refused", "bad"), time(record.time)),
    h("small", null, "By ", h("bdi", null, who || "nobody known"), record.address && ` from ${record.address}`),
    record.error && h("p.problem", null, record.error.message),
    changes.map((each) => change(record, each)),
    h("small", null, code(record.request_id)),
  );
}

export function auditTab({ signal }, vertex) {
  const resource = vertex.data.service?.id ?? vertex.id;
  const page = (marker) => {
    const draw = ({ records, next }) => {
      const older = h("div");
      if (next) replace(older, h("button.button.more", { onclick: () => replace(older, page(next)) }, "Show older ones"));
      return records.length ? [rows(records.map(entry)), older] : empty("search", "No writes are on record");
    };
    return later(() => call("/baryon/v1/audit", { query: { resource, marker, limit: RECORDS_A_PAGE }, signal }), draw);
  };
  return refreshable(page(""));
}
