// Signs the user in, and then shows the view that the address names.

import { call, session } from "./api.js";
import { cloudView } from "./cloud.js";
import { h, replace } from "./dom.js";
import { projectsView, projectsOrAll } from "./projects.js";
import { address, route } from "./route.js";
import { shell } from "./shell.js";
import { signInForm } from "./sign-in.js";
import { empty, failure } from "./widgets.js";
import { workspace } from "./workspace.js";

const MAP_VIEWS = ["topology", "trace", "what-if"];

/** A view is made once for a key, and its `update` hears of every other change of the address. */
function chooseView(caller) {
  const { view, project } = route();
  if (MAP_VIEWS.includes(view)) return [`map ${project}`, caller.admin && !project ? projectsOrAll : workspace];
  if (view === "cloud") return [view, cloudView];
  if (view === "projects") return [view, projectsView];
  const home = h("a.button", { href: address("topology") }, "Show the topology");
  return ["unknown", () => ({ element: empty("search", "There is no such view", home) })];
}

function run(auth, caller) {
  const signedIn = new AbortController();
  let open = null;
  const signOut = (message) => {
    session.token = null;
    session.onExpiry = () => {};
    signedIn.abort();
    open.end.abort();
    replace(document.body, signInForm(auth, message, start));
  };
  const frame = shell(caller, auth === "none" ? null : () => signOut(""), signedIn.signal);
  const show = () => {
    const [key, make] = chooseView(caller);
    if (open?.key === key) open.update?.();
    else {
      open?.end.abort();
      const end = new AbortController();
      open = { key, end, ...make(caller, end.signal) };
      replace(frame.main, open.element);
    }
    frame.update();
  };
  session.onExpiry = signOut;
  replace(document.body, frame.elements);
  addEventListener("hashchange", show, { signal: signedIn.signal });
  show();
}

async function start() {
  let auth;
  try {
    ({ auth } = await call("/baryon/v1/sign-in"));
    if (auth !== "none" && !session.token) replace(document.body, signInForm(auth, "", start));
    else run(auth, await call("/baryon/v1/caller"));
  } catch (error) {
    if (auth && auth !== "none" && [401, 403].includes(error.status)) {
      session.token = null;
      replace(document.body, signInForm(auth, error.message, start));
    } else replace(document.body, h("main.centred", null, failure(error, start)));
  }
}

document.documentElement.dataset.theme = localStorage.getItem("baryon-theme") ?? "";
start();
