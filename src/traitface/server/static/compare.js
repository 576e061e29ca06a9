// The view that compares two photographs or describes one. The server escapes all text in the HTML that it returns.

import { TaskRunner, byId, createFormData, fetchBlob, fetchJson, saveFile } from "./common.js";
import { PhotoSlot } from "./slot.js";

const [result, controls, priorInput, downloadButton] = ["result", "controls", "prior", "download"].map(byId);
const [comparisonRunner, priorRunner, reportRunner] = ["compare-status", "prior-status", "report-status"].map((id) => new TaskRunner(byId(id)));
export const slots = ["a", "b"].map((id) => new PhotoSlot(byId(id), updateResult));
let log10Lr;

/** Return the prior as a probability, or null if the field is invalid. The field is the only copy of the value. */
const getPrior = () => (priorInput.validity.valid ? priorInput.valueAsNumber / 100 : null);

function createRequestBody(prior) {
  const [a, b] = slots;
  return createFormData({ a: a.file, b: b.file, face_a: a.faceNumber, face_b: b.faceNumber, prior });
}

function updateResult() {
  for (const runner of [comparisonRunner, priorRunner, reportRunner]) runner.reset();
  controls.hidden = true;
  const filledSlots = slots.filter((slot) => slot.file);
  result.innerHTML = (filledSlots.length === 1 && filledSlots[0].descriptionHtml) || "";
  if (!slots.every((slot) => slot.faceNumber)) return;
  const compare = async () => {
    const prior = getPrior();
    return { prior, ...(await fetchJson("page/comparison", createRequestBody(prior))) };
  };
  comparisonRunner.run("Comparing…", compare, showComparison);
}

function showComparison(comparison) {
  result.innerHTML = comparison.html;
  log10Lr = comparison.log10_lr;
  controls.hidden = false;
  downloadButton.disabled = false;
  if (comparison.prior === null || comparison.prior !== getPrior()) updateProbability();
  result.querySelector(".probability").scrollIntoView({ block: "nearest" }); // the verdict is just above it
}

function updateProbability() {
  const [prior, line] = [getPrior(), result.querySelector(".probability")];
  line.style.visibility = "hidden";
  downloadButton.disabled = prior === null;
  if (prior === null) return priorRunner.reset(`The prior must be from ${priorInput.min}% to ${priorInput.max}%.`, "error");
  const path = `page/probability?${new URLSearchParams({ log10_lr: log10Lr, prior })}`;
  priorRunner.run("", () => fetchJson(path), (text) => {
    line.textContent = text;
    line.style.visibility = "";
  });
}

/** Put the search result `hitId` in a slot. With a `probeSlot`, compare it with that slot's face. */
export function compareHit(hitId, probeSlot) {
  if (probeSlot?.faceNumber) slots[0].copyFrom(probeSlot);
  (slots[0].isEmpty ? slots[0] : slots[1]).load(async () => {
    const path = `page/hits/${encodeURIComponent(hitId)}`;
    const [{ name, box, page }, content] = await Promise.all([fetchJson(path), fetchBlob(`${path}/original`)]);
    return { file: new File([content], name), box, page };
  });
}

priorInput.oninput = updateProbability;
downloadButton.onclick = () =>
  reportRunner.run("Writing the report…", () => fetchBlob("page/report", createRequestBody(getPrior())), (report) => saveFile(report, "traitface-report.html"));
