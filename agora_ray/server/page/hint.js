/** The card of controls. It opens by itself the first time that each device is used. */

import { KEYS, PAD_BUTTONS } from "./bindings.js";
import { device } from "./device.js";
import { byId, make, spoken } from "./dom.js";
import { canBeLed, kindOf } from "./kinds.js";
import { recall, remember } from "./memory.js";

/** @import { Kind, State, World } from "./wire.js" */

const SHOWN_SECONDS = 25;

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
    const rows = this.#rows(kindOf(this.#world, you.kind)).flatMap(([action, ...ways]) => [
      make("dt", "named", action),
      make("dd", "", ...ways.map((way) => make(device.name === "touch" ? "span" : "kbd", "", way))),
    ]);
    byId("hint-rows").replaceChildren(...rows);
  }

  /**
   * @param {Kind} kind
   * @returns {string[][]} Each an action, then the ways to do it.
   */
  #rows(kind) {
    const { abilities, tank } = kind;
    /** @param {(index: number) => string[]} ways */
    const strikes = (ways) =>
      abilities.map(({ name, button }) => [spoken(name), ...ways(this.#world.buttons.indexOf(button))]);
    /** @type {(free: string[], drive: string, turn: string) => string[][]} */
    const moves = (free, drive, turn) => (tank ? [["Forward, back", drive], ["Turn", turn]] : [["Move", ...free]]);
    const aim = (/** @type {string} */ way) => (kind.aims && abilities.length ? [["Aim", way]] : []);
    if (device.name === "touch") {
      return [
        ...moves(["Drag anywhere"], "Drag up or down", "Drag sideways"),
        ...(abilities.length ? [["Strike", "Hold a round button"]] : []),
        ...aim("Automatic, or drag the button"),
      ];
    }
    if (device.name === "gamepad") {
      return [
        ...moves(["Left stick"], "Left stick ↕", "Left stick ↔"),
        ...aim("Right stick"),
        ...strikes((index) => Object.values(PAD_BUTTONS[index])),
      ];
    }
    const keys = (/** @type {string} */ letters) => [...letters].map((key) => device.keyLabel(`Key${key}`)).join(" ");
    const led = canBeLed(this.#world, kind);
    const clicks = [!led ? "Click" : kind.aims ? "Click a foe" : "Shift click", "Right click"];
    return [
      ...moves([keys("WASD"), ...(led ? ["Click the ground"] : [])], keys("WS"), keys("AD")),
      ...strikes((index) => [device.keyLabel(KEYS[index]), ...clicks.slice(index, index + 1)]),
      ["Menu", "Esc"],
    ];
  }
}
