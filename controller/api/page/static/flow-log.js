// The tab of a port's flow log, which follows new entries.

import { call } from "./api.js";
import { h, replace } from "./dom.js";
import { inSight, pause } from "./live.js";
import { badge, capital, code, command, count, empty, failure, loading, note, rows, time } from "./widgets.js";

const MOST_ENTRIES = 100;
const POLL_SECONDS = 3;

/** Of a log's entry, or of a captured packet. */
export function trafficText(each) {
  const end = (address, port) => (port == null ? address : address.includes(":") ? `[${address}]:${port}` : `${address}:${port}`);
  return `${each.protocol} ${end(each.source, each.source_port)} → ${end(each.destination, each.destination_port)}`;
}

function entry(each) {
  const dropped = each.event === "DROP";
  const way = each.direction === "ingress" ? "In" : "Out";
  const peer = each.peer && [way === "In" ? " from " : " to ", h("bdi", null, each.peer.name || each.peer.id.slice(0, 8))];
  if (!dropped && each.event !== "ACCEPT") return h("li.entry", null, note(`${count(each.packets, "packet")} left out`));
  return h(
    "li.entry",
    null,
    h("div.entry-head", null, dropped ? badge("Dropped", "bad") : badge("Accepted", "good"), h("strong", null, way, peer), time(each.time)),
    code(trafficText(each)),
    h("small", null, capital(each.because ?? ""), each.packets > 1 && ` · ${count(each.packets, "packet")}`),
  );
}

export function flowLogTab({ signal }, port) {
  const box = h("div", null, loading());
  const advice = `openstack network log create --resource-type security_group --event ALL --target ${port.id} NAME`;
  const nothing = empty("search", "No entries for this port yet", "New connections appear here if a log covers it. To make one:", command(advice));
  (async () => {
    for (let entries = [], shown = false; !signal.aborted; await pause(POLL_SECONDS)) {
      await inSight();
      try {
        const query = { port: port.id, after: entries[0]?.id, limit: MOST_ENTRIES };
        const fresh = (await call("/baryon/v1/flow-log", { query, signal })).entries;
        entries = [...fresh, ...entries].slice(0, MOST_ENTRIES);
        if (fresh.length || !shown) replace(box, entries.length ? rows(entries.map(entry)) : nothing);
        shown = true;
      } catch (error) {
        replace(box, failure(error));
        shown = false;
        if (error.status >= 400 && error.status < 429) return;
      }
    }
  })();
  return box;
}
