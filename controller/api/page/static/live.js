// Follows an answer of the controller by long polls, for as long as the tab is in sight.

import { call } from "./api.js";

const WAIT_SECONDS = 20;
const GRACE_SECONDS = 10;
const LONGEST_PAUSE_SECONDS = 5;

/** Sends "live", "lost" and "idle". */
export const connection = new EventTarget();

const announce = (state, detail) => connection.dispatchEvent(new CustomEvent(state, { detail }));

export const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

/** A browser has only six connections to a host, which tabs in the background must not use up. */
export async function inSight() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

/** A refusal ends it. Anything else is tried again, and `onError` hears of both. */
export async function follow(path, query, signal, onChange, onError) {
  signal.addEventListener("abort", () => announce("idle"));
  let since = "";
  for (let failures = 0; !signal.aborted; ) {
    let answer;
    try {
      const wait = failures ? 0 : WAIT_SECONDS;
      answer = await call(path, { query: { ...query, since, wait }, signal, seconds: WAIT_SECONDS + GRACE_SECONDS });
    } catch (error) {
      if (signal.aborted) return;
      const refused = error.status >= 400 && error.status < 500 && error.status !== 429;
      announce(refused ? "idle" : "lost", error);
      if (refused || !since) onError(error);
      if (refused) return;
      await pause(Math.min(0.25 * 2 ** ++failures, LONGEST_PAUSE_SECONDS));
      continue;
    }
    failures = 0;
    announce("live");
    if (answer) {
      since = answer.version;
      onChange(answer);
    }
    await pause(0.2);
    await inSight();
  }
}
