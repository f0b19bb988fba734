/** Gamepads, which have to be asked. */

import { PAD_BUTTONS, PAD_MOVES } from "./bindings.js";
import { device } from "./device.js";
import { plus, tilt } from "./points.js";

/** @import { Intent } from "./controls.js" */

const MOVE = { slack: 0.2, full: 0.9 };
const AIM_SLACK = 0.4;

export class Gamepads {
  #heeded = true;

  /** @param {{signal: AbortSignal}} wiring */
  constructor({ signal }) {
    addEventListener("focus", () => (this.#heeded = true), { signal });
    document.addEventListener("visibilitychange", () => (this.#heeded = !document.hidden), { signal });
  }

  /** @returns {Intent} */
  read() {
    const intents = this.#heeded && !document.hidden ? connected().map(intentOf) : [];
    const intent = intents.find(({ move, aim, held }) => move || aim || held.length);
    if (intent) device.use("gamepad");
    return intent ?? { held: [] };
  }

  /** Until the window is back in front. A browser may go on reporting a pad as it last saw it. */
  release() {
    this.#heeded = false;
  }
}

/** Only those with the standard layout: a wheel or a throttle rests away from its middle. */
function connected() {
  try {
    return [...navigator.getGamepads()].flatMap((pad) => (pad?.mapping === "standard" ? [pad] : []));
  } catch {
    return []; // Kept from this page, as in a frame or over plain HTTP.
  }
}

/**
 * @param {Gamepad} pad
 * @returns {Intent}
 */
function intentOf({ axes, buttons }) {
  const pressed = (/** @type {string} */ number) => buttons[Number(number)]?.pressed;
  const cross = Object.entries(PAD_MOVES).flatMap(([number, step]) => (pressed(number) ? [step] : []));
  return {
    move: tilt(cross.reduce(plus, [axes[0], axes[1]]), MOVE.slack, MOVE.full),
    aim: tilt([axes[2], axes[3]], AIM_SLACK, AIM_SLACK),
    held: PAD_BUTTONS.flatMap((numbers, index) => (Object.keys(numbers).some(pressed) ? [index] : [])),
  };
}
