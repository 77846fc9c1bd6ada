// An answer that the map shows too, and that a change of the project may outdate.

import { h } from "./dom.js";
import { later } from "./widgets.js";

/** `state.answer` is null until one has come. */
export function question(context, ask, draw, waiting) {
  const state = { answer: null };
  let version;
  const again = h("button.text-button", { onclick: () => box.reload() }, "Ask again");
  const notice = h("p.outdated", { role: "status", hidden: true }, "The project has changed since. ", again);
  const load = async () => {
    [state.answer, notice.hidden, version] = [null, true, context.graph.version];
    const answer = await ask();
    context.signal.throwIfAborted();
    state.answer = answer;
    state.update();
    context.redraw();
    return answer;
  };
  state.update = () => (notice.hidden = !state.answer || version === context.graph.version);
  const box = later(load, draw, waiting);
  state.reload = box.reload;
  state.element = h("div", { "aria-live": "polite" }, notice, box);
  return state;
}
