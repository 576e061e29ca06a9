// The study page: one pair at a time, answered with a decision and a confidence.
import { SAVE_TIMEOUT_MS, createRevision, isBusy, loadState, runTask, showStatus, storeState, warnBeforeUnload } from "./annotation.js";
import { byId, fetchJson } from "./common.js";

const selectAll = (selector) => [...document.querySelectorAll(selector)];

// `unconfirmed` is the last answer that was sent, until the server confirms it.
const state = loadState("study") ?? { participant: null, trial: null, same: null, revisions: [], unconfirmed: null };

function updateState(changes) {
  storeState("study", Object.assign(state, changes));
  for (const button of selectAll("[data-same]")) button.ariaPressed = button.dataset.same === String(state.same);
  for (const button of selectAll("[data-confidence]")) button.disabled = state.same === null;
}

function showSection(id) {
  for (const section of ["start", "work", "done"]) byId(section).hidden = section !== id;
  byId("footer").hidden = id === "start";
  if (id === "start") byId("participant").focus();
}

function openTrial(participant, notice = null) {
  return runTask("Loading…", "The next pair could not be loaded", async () => {
    const { trial, pictures, answered } = await fetchJson("api/trial", { participant });
    await Promise.all(pictures.map((src, side) => Object.assign(selectAll(".pair img")[side], { src }).decode()));
    updateState(trial === state.trial ? { participant } : { participant, trial, same: null, revisions: [] });
    showSection(trial ? "work" : "done");
    byId("count").textContent = `${participant}: ${answered} answered`;
    return () => showStatus(notice);
  });
}

function sendAnswer() {
  return runTask("Saving…", "Your answer was not confirmed", async () => {
    const body = { trial: state.trial, ...state.unconfirmed, ...createRevision(state.revisions) };
    updateState({});
    let notice = null;
    try {
      await fetchJson("api/answer", body, SAVE_TIMEOUT_MS);
    } catch (error) {
      if (error.status === 409) notice = "You had answered the last pair in another tab. That answer was kept.";
      else if (error.status === 422) notice = `Your last answer was not saved: ${error.message}`;
      else throw error;
    }
    updateState({ unconfirmed: null, same: null });
    return () => openTrial(state.participant, notice);
  });
}

for (const button of selectAll("[data-same]")) {
  button.onclick = () => {
    if (isBusy()) return;
    const same = button.dataset.same === "true";
    updateState({ same, unconfirmed: state.unconfirmed && { ...state.unconfirmed, same } });
  };
}
for (const button of selectAll("[data-confidence]")) {
  button.onclick = () => {
    if (isBusy()) return;
    updateState({ unconfirmed: { same: state.same, confidence: Number(button.dataset.confidence) } });
    sendAnswer();
  };
}
document.onkeydown = (event) => {
  if (byId("work").hidden || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  selectAll("[data-key]").find((button) => button.dataset.key === event.key.toLowerCase())?.click();
};
byId("start").onsubmit = (event) => {
  event.preventDefault();
  openTrial(byId("participant").value);
};
byId("change").onclick = () => {
  if (isBusy() || (state.unconfirmed && !confirm("Your last answer may not be saved. Leave it?"))) return;
  updateState({ participant: null, trial: null, unconfirmed: null });
  showStatus(null);
  byId("participant").value = "";
  showSection("start");
};
warnBeforeUnload(() => state.unconfirmed);

if (state.unconfirmed) sendAnswer();
else if (state.participant) openTrial(state.participant);
else showSection("start");
