// The view that shows the whole photograph of a search result.

import { TaskRunner, byId, fetchBlob, fetchJson, saveFile } from "./common.js";
import { positionOverBox } from "./slot.js";

const runner = new TaskRunner(byId("photo-status"));

export function showPhoto(hitId) {
  const path = `page/hits/${encodeURIComponent(hitId)}`;
  byId("photo-content").hidden = true;
  runner.run("Loading the photograph…", () => Promise.all([fetchJson(path), fetchJson(`${path}/preview`)]), ([hit, { preview, size }]) => {
    const [image, outline] = byId("photo-preview").children;
    Object.assign(image, { src: preview, alt: hit.name });
    positionOverBox(outline, hit.box, size);
    byId("photo-preview").style.setProperty("--aspect", size[0] / size[1]);
    byId("photo-path").textContent = hit.path;
    byId("photo-compare").href = `./#${new URLSearchParams({ hit: hitId })}`;
    byId("photo-download").onclick = () => runner.run("Downloading…", () => fetchBlob(`${path}/original`), (content) => saveFile(content, hit.name));
    byId("photo-content").hidden = false;
  });
}
