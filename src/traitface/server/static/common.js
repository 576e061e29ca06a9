// Requests, error display and DOM helpers for all pages.

const ROOT_URL = new URL("..", import.meta.url); // includes the server's --root-path
const TOKEN_KEY = `token:${ROOT_URL.pathname}`;
const DEFAULT_TIMEOUT_MS = 120_000;
const MIN_UPLOAD_BYTES_PER_MS = 10; // the server's minimum rate

// The token is in the URL fragment, which a browser never sends. A cookie would also go to the host's other ports.
function storeToken() {
  if (!location.hash.startsWith("#token=")) return;
  localStorage[TOKEN_KEY] = decodeURIComponent(location.hash.slice("#token=".length));
  history.replaceState(null, "", location.pathname);
}
storeToken();
addEventListener("hashchange", storeToken);

export const byId = (id) => document.getElementById(id);

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Return a FormData with the fields that are not null or undefined. */
export function createFormData(fields) {
  const data = new FormData();
  for (const [name, value] of Object.entries(fields)) if (value != null) data.append(name, value);
  return data;
}

/** A failed request. `code` is the server's error code; `status` is undefined if no response came. */
class RequestError extends Error {
  constructor(message, status, code) {
    super(message);
    Object.assign(this, { status, code });
  }

  get isRetryable() {
    return !this.status || this.status >= 500 || [401, 408].includes(this.status);
  }
}

/** GET `path`, or POST `body` (a FormData or a JSON value) to it. Return the response body as a Blob. */
export async function fetchBlob(path, body, timeoutMs = DEFAULT_TIMEOUT_MS) {
  const headers = localStorage[TOKEN_KEY] ? { Authorization: `Bearer ${localStorage[TOKEN_KEY]}` } : {};
  if (body instanceof FormData) {
    for (const value of body.values()) timeoutMs += Math.ceil((value.size ?? 0) / MIN_UPLOAD_BYTES_PER_MS);
  } else if (body) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const controller = new AbortController();
  const timer = setTimeout(() => controller.abort(), timeoutMs);
  let response, content;
  try {
    response = await fetch(new URL(path, ROOT_URL), { method: body ? "POST" : "GET", headers, body, signal: controller.signal });
    content = await response.blob();
  } catch {
    throw new RequestError(controller.signal.aborted ? `no reply within ${Math.round(timeoutMs / 1000)} seconds` : "no reply from the server");
  } finally {
    clearTimeout(timer);
  }
  if (response.ok) return content;
  // A reverse proxy's own errors are not JSON.
  const { detail, code } = await content.text().then(JSON.parse).catch(() => ({}));
  throw new RequestError(detail ?? `HTTP status ${response.status}`, response.status, code);
}

/** Like `fetchBlob`, but return the parsed JSON, or null if the response is empty. */
export async function fetchJson(...parameters) {
  return JSON.parse((await (await fetchBlob(...parameters)).text()) || "null");
}

/** Show `message` in `element`, with a button that calls `retry` if that is given. */
function showStatus(element, message = "", state = "", retry = null) {
  element.dataset.state = state;
  element.replaceChildren(message, ...(retry ? [" ", createElement("button", { type: "button", onclick: () => retry() }, "Try again")] : []));
}

/** Runs one task at a time, shows its progress or error in a status element, and discards superseded results. */
export class TaskRunner {
  #latestId = 0;

  constructor(statusElement) {
    this.statusElement = statusElement;
  }

  /** Discard the running task's result, and show `message`. */
  reset(message, state) {
    this.#latestId++;
    showStatus(this.statusElement, message, state);
  }

  /** Await `load()`, then pass its result to `show`, unless `run` or `reset` has been called again. */
  async run(pendingMessage, load, show) {
    this.reset(pendingMessage, pendingMessage ? "pending" : "");
    const id = this.#latestId;
    try {
      const result = await load();
      if (id !== this.#latestId) return;
      this.reset();
      show(result);
    } catch (error) {
      if (id !== this.#latestId) return;
      const message = error.isRetryable ? `The request failed: ${error.message}.` : error.message;
      showStatus(this.statusElement, message, "error", error.isRetryable && (() => this.run(pendingMessage, load, show)));
    }
  }
}

export function saveFile(blob, filename) {
  const href = URL.createObjectURL(blob);
  createElement("a", { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
