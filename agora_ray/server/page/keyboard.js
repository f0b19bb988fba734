/** The keys that move and strike. */

import { KEYS, MOVES } from "./bindings.js";
import { onWidget } from "./dom.js";
import { unit } from "./points.js";

/** @import { Intent, Wiring } from "./controls.js" */

export class Keyboard {
  /** @type {Set<string>} */
  #down = new Set();

  /** @param {Wiring} wiring */
  constructor({ world, onChange, signal }) {
    const bound = [...Object.keys(MOVES), ...KEYS.slice(0, world.buttons.length)];
    /** @param {KeyboardEvent} event */
    const keyDown = (event) => {
      // macOS sends no keyup for keys let go while Command is down.
      if (event.metaKey) return (this.release(), onChange());
      const forWidget = onWidget(event) && /^(Space|Arrow)/.test(event.code);
      if (!bound.includes(event.code) || event.ctrlKey || event.altKey || forWidget) return;
      event.preventDefault();
      if (this.#down.has(event.code)) return;
      this.#down.add(event.code);
      onChange();
    };
    addEventListener("keydown", keyDown, { signal });
    addEventListener("keyup", ({ code }) => this.#down.delete(code) && onChange(), { signal });
  }

  /**
   * @param {boolean} fourWay With no diagonals, the newest key wins.
   * @returns {Intent}
   */
  read(fourWay) {
    const steps = [...this.#down].flatMap((code) => (code in MOVES ? [MOVES[code]] : [])).slice(fourWay ? -1 : 0);
    const [x, y] = [0, 1].map((axis) => Math.sign(steps.reduce((sum, step) => sum + step[axis], 0)));
    const held = KEYS.flatMap((code, index) => (this.#down.has(code) ? [index] : []));
    return { move: x || y ? unit([x, y]) : undefined, held };
  }

  release() {
    this.#down.clear();
  }
}
