// The labeling page. A screen is a grid of faces; a draft is a screen's unsaved marks.
import { SAVE_TIMEOUT_MS, createRevision, isBusy, loadState, runTask, showStatus, storeState, warnBeforeUnload } from "./annotation.js";
import { byId, createElement, fetchJson } from "./common.js";

const MARK_VALUES = { no: false, yes: true, "cannot tell": null };
const MARKS = Object.keys(MARK_VALUES);
const MARK_BY_KEY = { n: "no", y: "yes", u: "cannot tell" };
const SETTLE_MS = 500; // The second half of a double press must not act on the next screen.
const grid = byId("grid");

let instance; // The database's ID. Face IDs, and so drafts, are valid only with it.
// `address` is the open screen: { labeller, attribute, screen }, where screen is null for new faces.
let state = { address: null, drafts: {} };
let screenCount = 0;
let revisions = []; // The revisions that a save of the open screen may overwrite.
let activeCell;
let settleTimer;

const getCells = () => [...grid.children];
const getDraftKey = ({ labeller, attribute, screen }) => JSON.stringify([labeller.trim().toLowerCase(), attribute, screen]);
const getDraft = (address = state.address) => state.drafts[getDraftKey(address)];
const getSavedMark = (face) => MARKS.find((mark) => MARK_VALUES[mark] === face.present);
const isSettling = () => byId("work").classList.contains("settling");

const unseenCells = new Set();
const visibilityObserver = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.intersectionRatio >= 0.5).forEach((entry) => unseenCells.delete(entry.target)),
  { threshold: 0.5 },
);

function commitState() {
  storeState(`label:${instance}`, state);
  const openDraft = state.address && getDraft();
  byId("discard").disabled = !openDraft;
  byId("all-no").disabled = Boolean(openDraft) || getCells().every((cell) => cell.savedMark);
  const otherDrafts = Object.values(state.drafts).filter((draft) => draft !== openDraft);
  byId("drafts").hidden = !otherDrafts.length;
  byId("draft-links").replaceChildren(
    ...otherDrafts.map(({ address }) => {
      const text = `${address.attribute}, ${address.screen ? `screen ${address.screen}` : "new faces"} (${address.labeller})`;
      return createElement("button", { type: "button", onclick: () => openScreen(address) }, text);
    }),
  );
}

function storeDraft() {
  const marks = getCells().map((cell) => [Number(cell.value), cell.dataset.mark]);
  state.drafts[getDraftKey(state.address)] = { address: state.address, marks, revisions };
  commitState();
}

function deleteDraft(address = state.address) {
  delete state.drafts[getDraftKey(address)];
  commitState();
}

function renderMark(cell, mark) {
  cell.dataset.mark = mark;
  cell.ariaLabel = `Face ${cell.number}: ${mark}`;
}

function setMark(cell, mark) {
  if (isBusy()) return;
  renderMark(cell, mark);
  storeDraft();
  if (byId("retry").hidden) showStatus(null);
}

function createCell(face, index) {
  const properties = { type: "button", value: face.id, number: index + 1, savedMark: getSavedMark(face) };
  const cell = createElement("button", properties, createElement("img", { src: face.picture, alt: "", width: 128, height: 152 }));
  cell.onfocus = () => (activeCell = cell);
  cell.onclick = () => {
    cell.focus({ preventScroll: true });
    setMark(cell, MARKS[(MARKS.indexOf(cell.dataset.mark) + 1) % MARKS.length]);
  };
  return cell;
}

function renderProgress({ goal, agree, attributes }) {
  const createMeter = (count, pendingCount, mark) => {
    const bar = createElement("span", { className: "meter" });
    bar.style.setProperty("--agreed", `${(100 * count) / goal}%`);
    bar.style.setProperty("--pending", `${(100 * (count + pendingCount)) / goal}%`);
    const pending = pendingCount ? [createElement("br"), `${pendingCount} more awaiting other labelers`] : [];
    return createElement("div", { className: "muted" }, bar, `${count} of ${goal} “${mark}”`, ...pending);
  };
  byId("progress").hidden = !attributes.length;
  byId("rule").textContent =
    agree > 1 ? `A label counts once ${agree} labelers have given it and none has given the opposite.` : "One labeler's answer makes a label.";
  byId("meters").replaceChildren(
    ...attributes.map(({ name, ...counts }) =>
      createElement(
        "li",
        {},
        createElement("b", {}, name),
        createElement("button", { type: "button", ariaLabel: `Remove ${name}`, onclick: () => removeAttribute(name) }, "Remove"),
        createMeter(counts.positives, counts.pending_positives, "yes"),
        createMeter(counts.negatives, counts.pending_negatives, "no"),
      ),
    ),
  );
  const names = new Set([...attributes.map(({ name }) => name), ...JSON.parse(byId("known").dataset.catalog)]);
  byId("known").replaceChildren(...[...names].map((value) => createElement("option", { value })));
}

function renderScreen({ attribute, words, faces, screens, answered }) {
  screenCount = screens;
  byId("question").textContent = faces.length ? `Which of these show ${words}?` : `No faces are left for you under ${attribute}`;
  byId("answered").textContent = `${state.address.labeller}, you have saved ${answered} ${answered === 1 ? "answer" : "answers"} for ${attribute}.`;
  const options = Array.from({ length: screens }, (_, index) => new Option(`Screen ${index + 1} of ${screens}`, index + 1));
  byId("screen").replaceChildren(...options, new Option("New faces", ""));
  byId("screen").value = state.address.screen ?? "";
  byId("previous").disabled = (state.address.screen ?? screens + 1) === 1;
  byId("save").disabled = !faces.length;

  visibilityObserver.disconnect();
  unseenCells.clear();
  grid.replaceChildren(...faces.map(createCell));
  for (const cell of getCells().filter((cell) => !cell.savedMark)) {
    unseenCells.add(cell);
    visibilityObserver.observe(cell);
  }
  byId("start").hidden = true;
  byId("work").hidden = false;
  byId("work").classList.add("settling");
  clearTimeout(settleTimer);
  settleTimer = setTimeout(() => byId("work").classList.remove("settling"), SETTLE_MS);
  activeCell = grid.firstElementChild;
  activeCell?.focus({ preventScroll: true });
  scrollTo(0, 0);
}

/** Load a screen with its draft. After a conflict, saved answers take precedence over the draft's marks. */
function openScreen(requestedAddress, afterConflict = false) {
  return runTask("Loading faces…", "The faces could not be loaded", async () => {
    const requestGrid = (address) => fetchJson("api/grid", { ...address, instance, photos: getDraft(address)?.marks.map(([id]) => id) });
    let response = await requestGrid(requestedAddress);
    const address = { ...requestedAddress, attribute: response.attribute };
    const draft = getDraft(address);
    if (draft && draft !== getDraft(requestedAddress)) response = await requestGrid(address);
    const draftMarks = new Map(draft?.marks);
    const { faces } = response;
    if (!afterConflict && draft && faces.length === draftMarks.size && faces.every((face) => getSavedMark(face) === draftMarks.get(face.id))) {
      deleteDraft(address); // It was saved, but the reply was lost.
      return () => openScreen(address);
    }
    renderProgress(await fetchJson("api/progress"));

    state.address = address;
    renderScreen(response);
    const loadedRevisions = [...new Set(faces.map((face) => face.revision).filter((revision) => revision !== undefined))];
    revisions = draft && !afterConflict ? draft.revisions : loadedRevisions;
    for (const cell of getCells()) {
      const draftMark = draftMarks.get(Number(cell.value));
      renderMark(cell, (afterConflict ? (cell.savedMark ?? draftMark) : (draftMark ?? cell.savedMark)) ?? "no");
      cell.classList.toggle("conflict", afterConflict && cell.dataset.mark !== draftMark);
    }
    commitState();
    if (!afterConflict) return null;
    if (getCells().every((cell) => cell.savedMark)) deleteDraft();
    else storeDraft();
    return () => showStatus("Another tab saved these faces first, so nothing was overwritten. Its marks are shown, with a dashed outline where yours differed.");
  });
}

function saveScreen() {
  if (isBusy() || isSettling() || !grid.children.length) return;
  const { address } = state;
  const nextAddress = { ...address, screen: address.screen && address.screen < screenCount ? address.screen + 1 : null };
  if (!getDraft()) {
    if (getCells().every((cell) => cell.savedMark)) return openScreen(nextAddress);
    return showStatus("Nothing is marked yet. If every face is a “no”, press N or choose “All are no”, then save.");
  }
  if (unseenCells.size) {
    unseenCells.values().next().value.scrollIntoView({ block: "center" });
    return showStatus("Not saved yet: scroll through all the faces first.");
  }
  return runTask("Saving…", "Your marks are kept in this tab, but the save was not confirmed", async () => {
    const answers = Object.fromEntries(getCells().map((cell) => [cell.value, MARK_VALUES[cell.dataset.mark]]));
    const { labeller, attribute } = address;
    const body = { labeller, attribute, instance, answers, ...createRevision(revisions) };
    storeDraft();
    try {
      await fetchJson("api/labels", body, SAVE_TIMEOUT_MS);
    } catch (error) {
      if (error.status === 409) return () => openScreen(address, true);
      throw error;
    }
    for (const cell of getCells()) cell.savedMark = cell.dataset.mark;
    deleteDraft();
    return () => openScreen(nextAddress);
  });
}

function showStartForm() {
  if (isBusy()) return;
  if (state.address) byId("labeller").value = state.address.labeller;
  state.address = null;
  commitState();
  showStatus(null);
  byId("work").hidden = true;
  byId("start").hidden = false;
  const field = byId(byId("labeller").value ? "attribute" : "labeller");
  field.focus();
  field.select();
}

function removeAttribute(attribute) {
  if (!confirm(`Remove “${attribute}” from the progress and from exports? Its answers are kept, and return if anyone labels it again.`)) return;
  runTask("Removing…", "The attribute could not be removed", async () => {
    await fetchJson("api/remove", { attribute, instance }, SAVE_TIMEOUT_MS);
    renderProgress(await fetchJson("api/progress"));
    return state.address?.attribute === attribute ? showStartForm : null;
  });
}

document.onkeydown = (event) => {
  if (byId("work").hidden || !activeCell || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select")) return;
  if (event.key === "Enter" || event.key === " ") {
    if (event.target.matches("button") && !grid.contains(event.target)) return;
    event.preventDefault();
    if (event.repeat) return;
    if (event.key === "Enter") saveScreen();
    else activeCell.click();
    return;
  }
  const mark = MARK_BY_KEY[event.key.toLowerCase()];
  const columnCount = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const offset = mark ? 1 : { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columnCount, ArrowDown: columnCount }[event.key];
  if (!offset || isBusy()) return;
  event.preventDefault();
  if (mark) setMark(activeCell, mark);
  activeCell = getCells()[activeCell.number - 1 + offset] ?? activeCell;
  activeCell.focus();
};

byId("save").onclick = saveScreen;
byId("all-no").onclick = () => setMark(activeCell, activeCell.dataset.mark);
byId("previous").onclick = () => openScreen({ ...state.address, screen: (state.address.screen ?? screenCount + 1) - 1 });
byId("screen").onchange = async ({ target }) => {
  await openScreen({ ...state.address, screen: Number(target.value) || null });
  target.value = state.address.screen ?? "";
};
byId("discard").onclick = () => {
  if (isBusy() || !confirm("Discard the unsaved marks on this screen?")) return;
  deleteDraft();
  for (const cell of getCells()) renderMark(cell, cell.savedMark ?? "no");
  openScreen(state.address);
};
byId("change").onclick = showStartForm;
byId("start").onsubmit = (event) => {
  event.preventDefault();
  openScreen({ labeller: byId("labeller").value, attribute: byId("attribute").value, screen: null });
};
warnBeforeUnload(() => Object.keys(state.drafts).length > 0);

runTask("Loading…", "The progress could not be loaded", async () => {
  const progress = await fetchJson("api/progress");
  instance = progress.instance;
  state = loadState(`label:${instance}`) ?? state;
  renderProgress(progress);
  return state.address ? () => openScreen(state.address) : showStartForm;
});
