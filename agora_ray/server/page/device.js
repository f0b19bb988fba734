/** What the player has in hand, and what its keys are called. */

import { KEYS, PAD_BUTTONS } from "./bindings.js";

/** @typedef {"keyboard" | "touch" | "gamepad"} DeviceName */

/** Sends `change` when the device or a label does. */
class Device extends EventTarget {
  /** @type {DeviceName} */
  name = matchMedia("(pointer: coarse)").matches ? "touch" : "keyboard";
  /** @type {Map<string, string>} By code. */
  #labels = new Map();

  constructor() {
    super();
    document.body.dataset.device = this.name;
    addEventListener(
      "pointerdown",
      ({ pointerType }) => this.use(pointerType === "mouse" ? "keyboard" : "touch"),
      true,
    );
    addEventListener("keydown", (event) => this.#keyDown(event), true);
    // Only Chromium gives the layout, and only in a secure context. Elsewhere each key tells when it is pressed.
    /** @type {Promise<Map<string, string>> | undefined} */
    const layout = /** @type {any} */ (navigator).keyboard?.getLayoutMap?.();
    layout?.then((keys) => this.#learn([...keys])).catch(() => {});
  }

  /** @param {DeviceName} name */
  use(name) {
    if (name === this.name) return;
    document.body.dataset.device = this.name = name;
    this.dispatchEvent(new Event("change"));
  }

  /** @param {string} code */
  keyLabel(code) {
    return this.#labels.get(code) ?? code.replace(/^(Key|Digit)/, "");
  }

  /** @param {number} index Of one of the world's buttons. On a touch screen it has no label but its ability's name. */
  buttonLabel(index) {
    if (this.name === "gamepad") return Object.values(PAD_BUTTONS[index] ?? {})[0] ?? this.keyLabel(KEYS[index]);
    return this.name === "keyboard" ? this.keyLabel(KEYS[index]) : "";
  }

  /** @param {KeyboardEvent} event */
  #keyDown({ code, key, target, shiftKey, altKey, ctrlKey }) {
    if (target instanceof HTMLInputElement && this.name === "touch") return; // A keyboard on the screen.
    this.use("keyboard");
    if (!shiftKey && !altKey && !ctrlKey) this.#learn([[code, key]]);
  }

  /** @param {[string, string][]} keys Codes, and what they type. */
  #learn(keys) {
    const news = keys.filter(([code, key]) => /^\S$/u.test(key) && key.toUpperCase() !== this.keyLabel(code));
    for (const [code, key] of news) this.#labels.set(code, key.toUpperCase());
    if (news.length) this.dispatchEvent(new Event("change"));
  }
}

export const device = new Device();
