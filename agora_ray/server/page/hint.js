/** The card of controls. It opens by itself the first time that each device is used. */

import { KEYS, PAD_BUTTONS } from "./bindings.js";
import { device } from "./device.js";
import { byId, make, spoken } from "./dom.js";
import { recall, remember } from "./memory.js";

/** @import { Ability, State, World } from "./wire.js" */

const SHOWN_SECONDS = 25;
const CLICKS = ["Click a foe", "Right click"];

export class Hint {
  #card = byId("hint");
  /** @type {State | undefined} */
  #state;
  /** The tick at which it closes by itself. */
  #until = Infinity;
  /** @type {string | undefined} The device that it describes. */
  #device;
  #world;

  /**
   * @param {World} world
   * @param {AbortSignal} signal
   */
  constructor(world, signal) {
    this.#world = world;
    device.addEventListener("change", () => this.#write(), { signal });
    byId("hint-close").onclick = () => this.show(false);
  }

  get open() {
    return !this.#card.hidden;
  }

  /** @param {boolean} open */
  show(open) {
    this.#card.hidden = !open;
    this.#until = Infinity;
    if (!open) remember(`hinted.${device.name}`, true);
  }

  /** @param {State} state */
  draw(state) {
    const before = this.#state;
    this.#state = state;
    if (state.you.kind !== before?.you.kind) this.#write();
    if (state.tick > this.#until) this.show(false);
  }

  #write() {
    if (!this.#state) return;
    const { you, tick } = this.#state;
    if (device.name !== this.#device) {
      this.#device = device.name;
      this.#card.hidden = recall(`hinted.${device.name}`, false);
      this.#until = tick + SHOWN_SECONDS * this.#world.tick_rate;
    }
    const abilities = this.#world.kinds.find(({ name }) => name === you.kind)?.abilities ?? [];
    const rows = this.#rows(abilities).flatMap(([action, ...ways]) => [
      make("dt", "named", action),
      make("dd", "", ...ways.map((way) => make(device.name === "touch" ? "span" : "kbd", "", way))),
    ]);
    byId("hint-rows").replaceChildren(...rows);
  }

  /**
   * @param {Ability[]} abilities
   * @returns {string[][]} Each an action, then the ways to do it.
   */
  #rows(abilities) {
    /** @param {(index: number) => string[]} ways */
    const strikes = (ways) =>
      abilities.map(({ name, button }) => [spoken(name), ...ways(this.#world.buttons.indexOf(button))]);
    if (device.name === "touch") {
      return [
        ["Move", "Drag anywhere"],
        ["Strike", "Hold a round button"],
        ["Aim", "Automatic, or drag the button"],
      ];
    }
    if (device.name === "gamepad")
      return [["Move", "Left stick"], ["Aim", "Right stick"], ...strikes((index) => Object.values(PAD_BUTTONS[index]))];
    return [
      ["Move", ["KeyW", "KeyA", "KeyS", "KeyD"].map((code) => device.keyLabel(code)).join(" "), "Click the ground"],
      ...strikes((index) => [device.keyLabel(KEYS[index]), ...CLICKS.slice(index, index + 1)]),
      ["Menu", "Esc"],
    ];
  }
}
