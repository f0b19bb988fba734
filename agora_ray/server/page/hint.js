/** The card of controls. It opens by itself the first time that each device is used. */

import { KEYS, PAD_BUTTONS } from "./bindings.js";
import { device } from "./device.js";
import { byId, make, spoken } from "./dom.js";
import { canBeLed, kindOf } from "./kinds.js";
import { recall, remember } from "./memory.js";

/** @import { Kind, State, World } from "./wire.js" */

const SHOWN_SECONDS = 25;
const FEW_NAMES = 3;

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
    if (!open) remember(this.#memory, true);
  }

  /** Games that are served from one address in turn each have buttons of their own. */
  get #memory() {
    return `hinted.${device.name}${this.#world.learned_rules ? `.${this.#world.name}` : ""}`;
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
      this.#card.hidden = recall(this.#memory, false);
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
    const learned = this.#world.learned_rules;
    /** @param {(index: number) => string[]} ways */
    const strikes = (ways) =>
      abilities.map(({ name, button }) => [spoken(name), ...ways(this.#world.buttons.indexOf(button))]);
    /** @type {(free: string[], drive: string, turn: string) => string[][]} */
    const moves = (free, drive, turn) => (tank ? [["Forward, back", drive], ["Turn", turn]] : [["Move", ...free]]);
    const aim = (/** @type {string} */ way) => (kind.aims && abilities.length ? [["Aim", way]] : []);
    if (device.name === "touch") {
      const names = abilities.length > FEW_NAMES ? "Buttons" : abilities.map(({ name }) => spoken(name)).join(", ");
      const press = learned ? [names, "Tap or hold a round button"] : ["Strike", "Tap or hold a round button"];
      return [
        ...moves(["Drag anywhere"], "Drag up or down", "Drag sideways"),
        ...(abilities.length ? [press] : []),
        ...aim(learned ? "Drag a button, then lift" : "Automatic, or drag it and lift"),
      ];
    }
    if (device.name === "gamepad") {
      return [
        ...moves(["Left stick"], "Left stick ↕", "Left stick ↔"),
        ...aim("Right stick"),
        ...strikes((index) => Object.values(PAD_BUTTONS[index] ?? [`Key ${device.keyLabel(KEYS[index])}`])),
      ];
    }
    const keys = (/** @type {string} */ letters) => [...letters].map((key) => device.keyLabel(`Key${key}`)).join(" ");
    const led = canBeLed(this.#world, kind);
    const clicks = [!led ? "Click" : kind.aims ? "Click a foe" : "Shift click", "Right click"];
    return [
      ...moves([keys("WASD"), ...(led ? ["Click the ground"] : [])], keys("WS"), keys("AD")),
      ...(kind.aims ? [["Aim", "Mouse"]] : []),
      ...strikes((index) => [device.keyLabel(KEYS[index]), ...clicks.slice(index, index + 1)]),
      ["Menu", "Esc"],
    ];
  }
}
