// The tab that captures a port's packets, lists them as they come, and saves them as a pcap.

import { send } from "./api.js";
import { h, replace } from "./dom.js";
import { trafficText } from "./flow-log.js";
import { icon } from "./icons.js";
import { badge, callout, capital, code, count, failure, field, loading, note, rows } from "./widgets.js";

const MOST_LISTED = 50;
const [PCAP_MAGIC, PCAP_VERSION, SNAP_LENGTH, ETHERNET] = [0xa1b2c3d4, [2, 4], 262144, 1];

/** In this machine's byte order, which the magic number tells a reader. */
function pcap(packets) {
  const header = [Uint32Array.of(PCAP_MAGIC), Uint16Array.from(PCAP_VERSION), Uint32Array.of(0, 0, SNAP_LENGTH, ETHERNET)];
  const record = ({ frame, time, length }) => {
    const bytes = Uint8Array.from(atob(frame), (each) => each.charCodeAt(0));
    return [Uint32Array.of(time, (time % 1) * 1e6, bytes.length, Math.max(length, bytes.length)), bytes];
  };
  return new Blob([...header, ...packets.flatMap(record)], { type: "application/vnd.tcpdump.pcap" });
}

async function readLines(reply, onLines) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    onLines(lines.map((each) => JSON.parse(each)));
  }
}

function packetRow(packet) {
  const way = h("strong", null, packet.direction === "ingress" ? "In" : "Out");
  const head = h("div.entry-head", null, way, h("small", null, count(packet.length, "byte")), packet.reason && badge("Dropped", "bad"));
  return h("li.entry", null, head, code(trafficText(packet)), packet.because && h("small", null, capital(packet.because)));
}

export function captureTab({ signal }, port) {
  const limit = (label, name, value, max) => field(label, { name, value, max, min: 1, type: "number", required: true });
  const [seconds, packetLimit] = [limit("Seconds", "seconds", 10, 600), limit("Packets", "count", 1000, 100000)];
  const button = h("button.button.primary", null, "Start");
  const state = h("div.answer", { "aria-live": "polite" }, note("It sees both directions, and what the port's filters drop."));
  const list = h("div");
  let [stop, file] = [null, null];
  signal.addEventListener("abort", () => URL.revokeObjectURL(file));

  const capture = async () => {
    const seen = { packets: [], left_out: 0 };
    const onLines = (lines) => {
      for (const { packet, ...other } of lines) {
        if (packet) seen.packets.push(packet);
        else Object.assign(seen, other);
        if (other.start) replace(state, loading(other.start.is_live ? "Capturing…" : "Capturing, but the port is not live…"));
      }
      if (lines.some((each) => each.packet)) replace(list, rows(seen.packets.slice(-MOST_LISTED).reverse().map(packetRow)));
    };
    const query = { port: port.id, seconds: seconds.input.value, count: packetLimit.input.value };
    const options = { query, body: {}, signal: AbortSignal.any([signal, stop.signal]), seconds: Number(query.seconds) + 30 };
    replace(state, loading("Starting…"));
    replace(list);
    const error = await send("/baryon/v1/capture", options, (reply) => readLines(reply, onLines)).catch((each) => each);
    if (signal.aborted) return;
    if (!seen.start) return replace(state, !stop.signal.aborted && error && failure(error));
    URL.revokeObjectURL(file);
    file = URL.createObjectURL(pcap(seen.packets));
    const [dropped, leftOut] = [seen.packets.filter((each) => each.reason).length, seen.end?.left_out ?? seen.left_out];
    const whole = stop.signal.aborted || ["count", "seconds"].includes(seen.end?.cause);
    replace(
      state,
      callout(
        whole && !leftOut ? "good" : "warn",
        `${count(seen.packets.length, "packet")} captured${dropped ? `, ${dropped} dropped` : ""}`,
        !whole && h("p", null, `It ended early, because ${seen.end?.because ?? "the connection was lost"}.`),
        leftOut > 0 && h("p", null, `${count(leftOut, "packet")} past the capture's rate were left out.`),
        seen.packets.length > 0 && h("a.button", { href: file, download: `${port.id}.pcap` }, icon("download"), "Download the pcap"),
      ),
    );
  };
  const onsubmit = async (event) => {
    event.preventDefault();
    if (stop) return stop.abort();
    [stop, button.textContent] = [new AbortController(), "Stop"];
    await capture();
    [stop, button.textContent] = [null, "Start"];
  };
  return [h("form.submit", { onsubmit }, seconds, packetLimit, button), state, list];
}
