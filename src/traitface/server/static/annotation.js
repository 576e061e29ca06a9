// Shared by the labeling and study pages: revisions, the status banner and per-tab state.
import { byId } from "./common.js";

export const SAVE_TIMEOUT_MS = 10_000;

/** Return a new save's fields. Its ID joins `revisions`, since it may be stored even if no reply arrives. */
export function createRevision(revisions) {
  const fields = { revision: crypto.getRandomValues(new Uint32Array(4)).join("").slice(0, 40), replaces: [...revisions] };
  revisions.push(fields.revision);
  return fields;
}

/** Show `message` in the banner, which overlays the page so that no control moves. Null hides it. */
export function showStatus(message, { retry = null, isPending = false } = {}) {
  byId("banner").hidden = !message;
  byId("banner").classList.toggle("pending", isPending);
  byId("status").textContent = message;
  Object.assign(byId("retry"), { hidden: !retry, onclick: retry });
}

export const isBusy = () => document.body.ariaBusy === "true";

/**
 * Run `task` unless another is running, and show `pendingMessage` meanwhile. A failure shows
 * `failureMessage` with its cause, and a retry button. The task may return a function to call after it.
 */
export async function runTask(pendingMessage, failureMessage, task) {
  if (isBusy()) return;
  document.body.ariaBusy = "true";
  showStatus(pendingMessage, { isPending: true });
  let continuation;
  try {
    continuation = await task();
    showStatus(null);
  } catch (error) {
    const retry = error.status === 422 ? null : () => runTask(pendingMessage, failureMessage, task);
    showStatus(`${failureMessage}: ${error.message}`, { retry });
  }
  document.body.ariaBusy = "false";
  await continuation?.();
}

// Session storage survives a reload and is separate for each tab.
export const loadState = (key) => JSON.parse(sessionStorage.getItem(key));
export const storeState = (key, state) => sessionStorage.setItem(key, JSON.stringify(state));

export function warnBeforeUnload(hasUnsavedWork) {
  addEventListener("beforeunload", (event) => hasUnsavedWork() && event.preventDefault());
}
