/** The menu of things to turn on and off, and the keys that do so without it. */

import { SHORTCUTS } from "./bindings.js";
import { device } from "./device.js";
import { byId, make, setText } from "./dom.js";

/**
 * @typedef {object} Option
 * @property {string} label
 * @property {keyof typeof SHORTCUTS} [shortcut]
 * @property {() => boolean} get
 * @property {(on: boolean) => unknown} set
 */

/** @type {Record<string, number>} */
const STEPS = { ArrowDown: 1, ArrowUp: -1 };

export class Menu {
  #panel = byId("options");
  #opener = byId("more");
  #rows;

  /**
   * @param {Option[]} options
   * @param {boolean} playing A spectator has nothing to lose by leaving.
   * @param {AbortSignal} signal
   */
  constructor(options, playing, signal) {
    this.#rows = options.map((option) => {
      const [key, value] = [make("kbd", ""), make("span", "switch")];
      const button = make("button", "option", make("span", "", option.label), key, value);
      key.ariaHidden = value.ariaHidden = "true";
      button.onclick = () => (button.focus(), this.#flip(option)); // Safari gives a clicked button no focus.
      return { option, button, key, value };
    });
    this.#panel.replaceChildren(...this.#rows.map(({ button }) => button));
    this.#opener.onclick = () => (this.#panel.hidden ? this.#open() : this.#close());
    // Before the click's own handler, which shows the invitation.
    byId("invite").addEventListener("click", () => this.#close(), { signal, capture: true });
    byId("leave").onclick = () => (playing ? this.#askToLeave() : byId("leave-now").click());
    byId("stay").onclick = () => this.#close();
    byId("next-player").addEventListener("click", ({ detail }) => detail && this.#close(), { signal });
    addEventListener("keydown", (event) => this.#keyDown(event), { signal });
    const outside = (/** @type {Event} */ event) => !event.composedPath().includes(byId("menu"));
    addEventListener("pointerdown", (event) => outside(event) && this.#close(), { signal });
    document.addEventListener("fullscreenchange", () => this.#draw(), { signal });
    device.addEventListener("change", () => this.#draw(), { signal });
    signal.addEventListener("abort", () => this.#close());
  }

  #open() {
    this.#close();
    this.#panel.hidden = false;
    this.#opener.ariaExpanded = "true";
    this.#draw();
    this.#rows[0].button.focus();
  }

  #askToLeave() {
    this.#close();
    byId("leaving").hidden = false;
    byId("stay").focus();
  }

  /** Gives the keyboard back to the character. A button that kept the focus would take the Space bar. */
  #close() {
    const focused = document.activeElement;
    if (focused instanceof HTMLElement && byId("game").contains(focused)) focused.blur();
    this.#panel.hidden = byId("invitation").hidden = byId("leaving").hidden = true;
    this.#opener.ariaExpanded = "false";
  }

  /** @param {Option} option */
  #flip(option) {
    option.set(!option.get());
    this.#draw();
  }

  #draw() {
    for (const { option, button, key, value } of this.#rows) {
      button.ariaPressed = String(option.get());
      setText(value, option.get() ? "On" : "Off");
      setText(key, option.shortcut ? device.keyLabel(SHORTCUTS[option.shortcut]) : "");
    }
  }

  /** @param {KeyboardEvent} event */
  #keyDown(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const at = this.#rows.findIndex(({ button }) => button === event.target);
    if (at >= 0 && event.key in STEPS) this.#rows.at((at + STEPS[event.key]) % this.#rows.length)?.button.focus();
    if (event.repeat) return;
    if (event.key === "Escape") {
      const idle = !byId("menu").querySelector(".popover:not([hidden])") && !byId("game").contains(document.activeElement);
      if (idle) this.#open();
      else this.#close();
    }
    const row = this.#rows.find(({ option }) => option.shortcut && SHORTCUTS[option.shortcut] === event.code);
    if (row) this.#flip(row.option);
  }
}
