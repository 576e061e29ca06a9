// The input for one photograph, with a choice among its faces.

import { TaskRunner, createElement, createFormData, fetchJson } from "./common.js";

const MIN_FACE_WIDTH_PX = 44;

/** Position `element` over a face's box (x, y, width, height) in an image of `size` (width, height). */
export function positionOverBox(element, box, size) {
  const [left, top, width, height] = box.map((value, index) => `${(100 * value) / size[index % 2]}%`);
  Object.assign(element.style, { left, top, width, height });
}

export class PhotoSlot {
  #state = {};
  #runner;

  /** `onChange` is called whenever `file` or `faceNumber` changes. */
  constructor(root, onChange) {
    Object.assign(this, { root, onChange });
    this.#runner = new TaskRunner(this.#find(".status"));
    const input = this.#find("input[type=file]");
    input.onchange = () => {
      if (input.files.length) this.setFile(input.files[0]);
      input.value = "";
    };
    this.#find(".pick").onclick = () => input.click();
    this.#find(".remove").onclick = () => {
      this.clear();
      this.#find(".pick").focus();
    };
    this.#find(".enlarge").onclick = () => this.#setEnlarged(!root.classList.contains("enlarged"));
    this.#find(".zoom input").oninput = (event) => this.#setZoom(event.target.valueAsNumber);
  }

  get file() {
    return this.#state.file;
  }

  /** The selected face's position from the left, counted from 1. */
  get faceNumber() {
    return this.#state.faceNumber;
  }

  get descriptionHtml() {
    return this.#state.faces?.[this.faceNumber - 1]?.description;
  }

  get isEmpty() {
    return !this.file && this.#find(".status").dataset.state !== "pending";
  }

  clear() {
    this.#setState({});
  }

  copyFrom(other) {
    this.#setState({ ...other.#state });
  }

  /** Copy `file` into memory, so that moving or deleting it cannot break later requests. */
  setFile(file) {
    this.load(async () => {
      const maxBytes = Number(this.root.dataset.maxBytes);
      if (file.size > maxBytes) throw new Error(`${file.name}: the file is over the limit of ${maxBytes / 1e6} MB`);
      const content = await file.arrayBuffer().catch(() => {
        throw new Error(`${file.name}: the file cannot be read. It may have been moved or changed; choose it again.`);
      });
      return { file: new File([content], file.name) };
    });
  }

  /** Detect the faces in the file that `getSource` resolves to. If it has a `box`, select the nearest face on `page`. */
  load(getSource) {
    this.clear();
    const detectFaces = async () => {
      const { file, box, page } = await getSource();
      const detection = await fetchJson("page/faces", createFormData({ photo: file }));
      const distances = box && detection.faces.map((face) => ((face.page ?? 1) === (page ?? 1) ? Math.hypot(...face.box.map((value, index) => value - box[index])) : Infinity));
      return { ...detection, file, faceNumber: box ? distances.indexOf(Math.min(...distances)) + 1 : detection.dominant_number };
    };
    this.#runner.run("Looking for faces…", detectFaces, (state) => this.#setState(state));
  }

  #setState(state) {
    this.#state = state;
    const { file, faces = [], size, preview } = state;
    this.#runner.reset(faces.length > 1 ? `${faces.length} faces: choose one.` : "");
    this.root.classList.toggle("filled", Boolean(file));
    Object.assign(this.#find(".name"), { textContent: file?.name ?? "", title: file?.name ?? "" });
    this.#setEnlarged(false);
    const createFaceButton = (index, ...children) =>
      createElement("button", { type: "button", value: index + 1, onclick: () => this.#selectFace(index + 1) }, ...children);
    // The preview shows the first page that has a face, and `faces` is ordered by page.
    const outlines = faces.filter(({ page }) => page === faces[0].page).map(({ box }, index) => {
      // The list of crops offers the same choice to keyboards and screen readers.
      const outline = Object.assign(createFaceButton(index), { tabIndex: -1, ariaHidden: "true" });
      positionOverBox(outline, box, size);
      return outline;
    });
    const crops = faces.map(({ thumbnail }, index) => createFaceButton(index, createElement("img", { src: thumbnail, alt: `Face ${index + 1}` })));
    this.#find(".crops").replaceChildren(...(faces.length > 1 ? crops : []));
    this.#find(".preview").replaceChildren(...(file ? [createElement("img", { src: preview, alt: file.name }), ...outlines] : []));
    if (file) this.#find(".preview").style.setProperty("--aspect", size[0] / size[1]);
    this.#selectFace(state.faceNumber);
  }

  #selectFace(faceNumber) {
    this.#state.faceNumber = faceNumber;
    for (const button of this.root.querySelectorAll("button[value]")) button.ariaPressed = Number(button.value) === faceNumber;
    this.onChange();
  }

  /** Enlarging starts at the zoom at which the smallest face is easy to tap. */
  #setEnlarged(isEnlarged) {
    this.root.classList.toggle("enlarged", isEnlarged);
    this.#find(".enlarge").textContent = isEnlarged ? "Shrink" : "Enlarge";
    this.#setZoom(1);
    if (!isEnlarged) return;
    const widths = [...this.root.querySelectorAll(".preview button")].map((outline) => outline.offsetWidth);
    this.#setZoom(MIN_FACE_WIDTH_PX / Math.min(...widths));
    this.root.scrollIntoView({ block: "nearest" });
  }

  /** Keep the center of the viewport in place. The range input clamps `zoom`. */
  #setZoom(zoom) {
    const [viewport, input] = [this.#find(".viewport"), this.#find(".zoom input")];
    const centerX = (viewport.scrollLeft + viewport.clientWidth / 2) / viewport.scrollWidth;
    const centerY = (viewport.scrollTop + viewport.clientHeight / 2) / viewport.scrollHeight;
    input.value = zoom;
    viewport.style.setProperty("--zoom", input.value);
    viewport.scrollTo(centerX * viewport.scrollWidth - viewport.clientWidth / 2, centerY * viewport.scrollHeight - viewport.clientHeight / 2);
  }

  #find(selector) {
    return this.root.querySelector(selector);
  }
}

/** Send dropped and pasted files to the slot under the pointer, or else to the first empty one of `getSlots()`. */
export function acceptFiles(getSlots) {
  const findTargetSlot = (event) => getSlots().find((slot) => slot.root.contains(event.target));
  const highlightSlot = (target) => getSlots().forEach((slot) => slot.root.classList.toggle("drop-target", slot === target));
  function assignFiles(files, target) {
    const slots = getSlots();
    if (files.length > 1) slots.forEach((slot, index) => slot.setFile(files[index]));
    else if (files.length) (target ?? slots.find((slot) => slot.isEmpty) ?? slots.at(-1))?.setFile(files[0]);
  }
  document.ondragover = (event) => {
    event.preventDefault();
    highlightSlot(findTargetSlot(event));
  };
  document.ondragleave = () => highlightSlot(null);
  document.ondrop = (event) => {
    event.preventDefault();
    highlightSlot(null);
    assignFiles(event.dataTransfer.files, findTargetSlot(event));
  };
  document.addEventListener("paste", (event) => assignFiles(event.clipboardData.files));
}
