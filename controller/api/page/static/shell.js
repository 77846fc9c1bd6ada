// The bar above every view, the state of the connection, and the keys that work everywhere.

import { h, replace } from "./dom.js";
import { icon } from "./icons.js";
import { connection } from "./live.js";
import { address, link, route } from "./route.js";
import { searchBox } from "./search.js";
import { capital } from "./widgets.js";

function navigation(caller) {
  const { view } = route();
  const tab = (name, sign, href, current = view === name) =>
    h("a", { href, "aria-current": current && "page", "data-key": name }, icon(sign), h("span", null, capital(name)));
  return [
    tab("topology", "network", link("topology"), ["topology", "what-if"].includes(view)),
    tab("trace", "trace", link("trace")),
    caller.admin && tab("projects", "project", address("projects")),
    caller.admin && tab("cloud", "node", address("cloud")),
  ];
}

function switchTheme() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const wanted = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = wanted === system ? "" : wanted;
  localStorage.setItem("baryon-theme", root.dataset.theme);
}

function connectionState(signal) {
  const light = h("span.connection", { role: "status" });
  const banner = h("div.banner", { role: "alert", hidden: true });
  const show = ({ type, detail }) => {
    if (document.body.dataset.connection === type) return;
    document.body.dataset.connection = type;
    light.textContent = { live: "Live", lost: "Offline", idle: "" }[type];
    banner.hidden = type !== "lost";
    if (type === "lost") {
      const title = h("strong", null, "Connection lost.");
      replace(banner, icon("warning"), title, `${detail.message} What you see may be out of date. Trying again…`);
    }
  };
  for (const state of ["live", "lost", "idle"]) connection.addEventListener(state, show, { signal });
  delete document.body.dataset.connection;
  return [light, banner];
}

export function shell(caller, signOut, signal) {
  const [nav, main] = [h("nav", { "aria-label": "Views" }), h("main")];
  const [light, banner] = connectionState(signal);
  const search = searchBox(caller);
  const tool = (label, sign, onclick) => h("button.tool", { onclick, "aria-label": label, title: label }, icon(sign));
  const role = ["admin", "member"].find((each) => caller.roles.includes(each)) ?? caller.roles[0];
  const user = h("span.user", null, h("strong", null, caller.user_name || caller.project_id), h("small", null, role));
  const bar = h(
    "header.bar",
    null,
    h("a.brand", { href: address("topology") }, h("img", { src: "logo.svg", alt: "" }), "Baryon"),
    nav,
    search,
    light,
    signOut && user,
    tool("Light or dark", "theme", switchTheme),
    signOut && tool("Sign out", "leave", signOut),
  );
  const onKey = (event) => {
    if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "/") {
      event.preventDefault();
      search.querySelector("input").select();
    } else if (event.key === "Escape") {
      main.querySelector("[data-close]")?.click();
      main.querySelector(".map [tabindex='0']")?.focus({ preventScroll: true });
    }
  };
  addEventListener("keydown", onKey, { signal });
  const update = () => {
    replace(nav, navigation(caller));
    document.title = `${nav.querySelector("[aria-current]")?.textContent ?? "Not found"} · Baryon`;
  };
  return { elements: [bar, banner, main], main, update };
}
