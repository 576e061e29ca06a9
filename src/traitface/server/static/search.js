// The view that searches the index. The server escapes all text in the HTML that it returns.

import { TaskRunner, byId, createFormData, fetchJson } from "./common.js";
import { PhotoSlot } from "./slot.js";

const PAGE_SIZE = 48;
const [queryInput, summary, hitList, moreButton, closestButton] = ["query", "summary", "hits", "more", "closest"].map(byId);
const runner = new TaskRunner(byId("search-status"));
export const probeSlot = new PhotoSlot(byId("like"), startSearch);
let activeFields = { query: "" };

/** Record the query in the URL fragment, so that it survives a reload without being sent or logged. */
function recordQuery() {
  const { query } = activeFields;
  if (!byId("search-view").hidden) history.replaceState(null, "", query ? `search#${new URLSearchParams({ query })}` : "search");
}

/** A search by description alone returns only the faces that fit it, unless `includeClosest` is true. */
function startSearch(includeClosest = false) {
  const [like, face] = [probeSlot.file, probeSlot.faceNumber];
  activeFields = { query: queryInput.value.trim(), like, face, matches: !like && !includeClosest };
  recordQuery();
  runner.reset();
  summary.textContent = "";
  hitList.replaceChildren();
  moreButton.hidden = closestButton.hidden = true;
  if (activeFields.like ? activeFields.face : activeFields.query) loadNextPage();
}

function loadNextPage() {
  const offset = hitList.children.length;
  const body = createFormData({ ...activeFields, top: PAGE_SIZE, offset });
  runner.run("Searching…", () => fetchJson("page/hits", body), (page) => {
    summary.textContent = page.summary;
    hitList.insertAdjacentHTML("beforeend", page.html);
    moreButton.hidden = !page.has_more;
    closestButton.hidden = page.has_more || !activeFields.matches;
    if (offset) hitList.children[offset]?.querySelector("a")?.focus();
    else summary.scrollIntoView({ block: "nearest" });
  });
}

/** Show the results for `query`. If it is null or unchanged, keep the present results. */
export function restoreSearch(query) {
  if (query === null || query === activeFields.query) return recordQuery();
  queryInput.value = query;
  startSearch();
}

byId("search-form").onsubmit = (event) => {
  event.preventDefault();
  startSearch();
  if (probeSlot.file && !probeSlot.faceNumber) runner.reset("Choose one of the photograph's faces.", "error");
  else if (!probeSlot.file && !activeFields.query) runner.reset("Type a description or choose a photograph.", "error");
};
byId("terms").ontoggle = () => {
  const list = byId("term-list");
  if (byId("terms").open && !list.querySelector("[value]")) new TaskRunner(list).run("Loading…", () => fetchJson("page/terms"), (html) => (list.innerHTML = html));
};
byId("term-list").onclick = ({ target }) => {
  if (!target.value) return;
  queryInput.value = [queryInput.value.trim(), target.value].filter(Boolean).join(", ");
  startSearch();
};
moreButton.onclick = loadNextPage;
closestButton.onclick = () => startSearch(true);
