// The view of the index's people. Its state is the URL fragment. The server escapes all text in the HTML that it returns.

import { TaskRunner, byId, createElement, fetchJson } from "./common.js";

const THUMBNAIL_BATCH_SIZE = 8;
const MAX_CACHED_THUMBNAILS = 2000;
const [view, content, undoButton, dialog] = ["view", "content", "undo", "dialog"].map((id) => byId(`people-${id}`));
const runner = new TaskRunner(byId("people-status"));
const thumbnailByHit = new Map();
let isBusy = false;

const listTiles = () => [...content.querySelectorAll(".tile")];
const post = (action, body = {}) => fetchJson(`page/people/${action}`, body);

/** Load the state that the URL names. The history entry remembers which tile has the focus. */
export function showPeople() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const route = parameters.has("face") ? "/explanation" : parameters.has("person") ? "/faces" : "";
  if (content.dataset.hash !== location.hash) content.replaceChildren(createElement("h1", { tabIndex: -1 }, "People"));
  return runner.run("Loading…", () => fetchJson(`page/people${route}?${parameters}`), (page) => {
    content.innerHTML = page.html;
    content.dataset.hash = location.hash;
    undoButton.hidden = !page.last_change;
    undoButton.querySelector("bdi").textContent = page.last_change;
    byId("people-names").replaceChildren(...page.names.map((value) => createElement("option", { value })));
    const tiles = listTiles();
    if (!view.hidden) (tiles[Math.min(history.state?.tile ?? 0, tiles.length - 1)] ?? content.querySelector("h1")).focus();
    loadThumbnails().catch((error) => runner.reset(`Thumbnails cannot be loaded: ${error.message}.`, "error"));
  });
}

/** Fill the thumbnails in batches, since each needs a photograph decoded. Stops when the view is replaced. */
async function loadThumbnails() {
  if (thumbnailByHit.size > MAX_CACHED_THUMBNAILS) thumbnailByHit.clear();
  let pending = [...content.querySelectorAll("[data-hit]")];
  while (true) {
    for (const element of pending.filter(({ dataset }) => thumbnailByHit.has(dataset.hit))) {
      const src = thumbnailByHit.get(element.dataset.hit);
      element.replaceChildren(src ? createElement("img", { src, alt: "" }) : "changed or missing");
    }
    pending = pending.filter((element) => element.isConnected && !element.firstChild);
    if (!pending.length) return;
    const hitIds = pending.slice(0, THUMBNAIL_BATCH_SIZE).map(({ dataset }) => dataset.hit);
    for (const [index, src] of (await post("thumbnails", hitIds)).entries()) thumbnailByHit.set(hitIds[index], src);
  }
}

/** Send a change, then reload the view. Other actions wait, so that a repeated key cannot hit a stale tile. */
async function applyChange(send, statusRunner = runner) {
  if (isBusy) return;
  isBusy = true;
  let isSaved = false;
  await statusRunner.run("Saving…", () => send().then(() => (isSaved = true), rejectWithoutRetry), () => {});
  if (isSaved) {
    dialog.close();
    await showPeople();
  }
  isBusy = false;
}

/** A change whose reply was lost may have been stored, so it is not offered again. */
function rejectWithoutRetry(error) {
  throw new Error(error.isRetryable ? `The request failed: ${error.message}. Reload to see whether it was saved.` : error.message);
}

function openDialog(label, value, send) {
  const [form, input] = ["form", "input"].map((tag) => dialog.querySelector(tag));
  const dialogRunner = new TaskRunner(dialog.querySelector(".status"));
  dialogRunner.reset();
  dialog.querySelector("b").textContent = label;
  input.value = value;
  form.onreset = () => dialog.close();
  form.onsubmit = (event) => {
    event.preventDefault();
    applyChange(() => send(input.value), dialogRunner);
  };
  dialog.showModal();
  input.select();
}

/** Replace the URL if it names `person`, who no longer exists. */
function redirectFrom(person, url) {
  if (new URLSearchParams(location.hash.slice(1)).get("person") === String(person)) history.replaceState(null, "", url);
}

const actions = {
  cluster: () => applyChange(() => post("cluster")),
  name: ({ person, name }) => openDialog("Name", name, (name) => post("name", { person, name })),
  merge: ({ person }) =>
    openDialog("Merge into this name or ID", "", async (target) => redirectFrom(person, `people#person=${await post("merge", { person, target })}`)),
  confirm: ({ person, face }) => applyChange(() => post("assign", { face, target: String(person) })),
  unassign: ({ person, face }) => applyChange(() => post("unassign", { person, face })),
  move: ({ face }) => openDialog("Move to this name or ID; leave it empty for a new person", "", (target) => post("assign", { face, target })),
  forget({ person, name }) {
    if (!confirm(`Erase ${name || `person ${person}`} and all these faces from the index? This cannot be undone.`)) return;
    applyChange(() => post("forget", { person }).then(() => redirectFrom(person, "people")));
  },
};

content.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-action]");
  if (!button || isBusy) return;
  const { person, name } = button.closest("[data-person]")?.dataset ?? {};
  actions[button.dataset.action]({ person: Number(person), name, face: Number(button.closest("[data-face]")?.dataset.face) });
});
content.addEventListener("focusin", ({ target }) => {
  const tile = listTiles().indexOf(target.closest("li")?.querySelector(".tile"));
  if (tile >= 0 && tile !== history.state?.tile) history.replaceState({ tile }, "");
});
undoButton.onclick = () => applyChange(() => post("undo"));

document.addEventListener("keydown", (event) => {
  if (view.hidden || dialog.open || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
  const [tiles, item] = [listTiles(), document.activeElement.closest(".tiles li")];
  const columnCount = tiles.filter((tile) => tile.offsetTop === tiles[0].offsetTop).length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columnCount, ArrowDown: columnCount }[event.key];
  if (step && tiles.length) {
    event.preventDefault();
    return tiles[item ? tiles.indexOf(item.querySelector(".tile")) + step : 0]?.focus();
  }
  const control = [...view.querySelectorAll("[data-key]:not([hidden])")].find(
    (element) => element.dataset.key === event.key.toLowerCase() && [null, item].includes(element.closest(".tiles li")),
  );
  if (!control || event.repeat) return;
  event.preventDefault();
  control.click();
});
