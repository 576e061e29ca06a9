// Routing. All views are in one document, so that Back keeps photographs and results without storing them.

import { byId } from "./common.js";
import { compareHit, slots } from "./compare.js";
import { showPeople } from "./people.js";
import { showPhoto } from "./photo.js";
import { probeSlot, restoreSearch } from "./search.js";
import { acceptFiles } from "./slot.js";

const getViewName = () => location.pathname.split("/").at(-1) || "compare";
const lastLinkByView = new Map();

function showView() {
  const [name, parameters] = [getViewName(), new URLSearchParams(location.hash.slice(1))];
  for (const view of document.querySelectorAll(".view")) view.hidden = view.id !== `${name}-view`;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.pathname === location.pathname ? "page" : null;
  document.title = `${byId(`${name}-view`).ariaLabel} · traitface`;
  if (name === "search") restoreSearch(parameters.get("query"));
  else if (name === "people") showPeople();
  else if (name === "photo") showPhoto(parameters.get("hit"));
  else if (parameters.has("hit")) {
    history.replaceState(null, "", location.pathname); // returning here must not load the result again
    compareHit(parameters.get("hit"), probeSlot);
  }
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-route]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  lastLinkByView.set(getViewName(), link);
  history.pushState(null, "", link.href);
  scrollTo(0, 0);
  showView();
  byId(`${getViewName()}-view`).querySelector("[autofocus], h1").focus();
});
addEventListener("popstate", () => {
  showView();
  lastLinkByView.get(getViewName())?.focus({ preventScroll: true });
});
acceptFiles(() => ({ compare: slots, search: [probeSlot], people: [], photo: [] })[getViewName()]);
showView();
