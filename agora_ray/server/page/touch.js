// @ts-check
/** Fingers, and a mouse on the abilities. One on an ability presses and aims it. One that lands elsewhere is the stick. */

import { byId, onWidget } from "./dom.js";
import { minus, tilt, times } from "./points.js";

/** @import { Intent, Wiring } from "./controls.js" */
/** @import { Point } from "./wire.js" */
/** @typedef {{start: Point, offset: Point, landed: number, button?: number, dragged?: boolean, fired?: boolean}} Finger */

// In CSS pixels.
const STICK = { slack: 8, full: 36 };
const AIM_SLACK = 24;
// How long a finger rests on the first button, or on another, before it counts as holding it and not as about to aim.
const [REPEAT_MS, HOLD_MS] = [150, 500];

export class Touch {
  /** @type {Map<number, Finger>} By pointer. */
  #fingers = new Map();
  /** @type {Finger[]} Those that have lifted, and press their buttons once for that. */
  #lifted = [];

  /** @param {Wiring} wiring */
  constructor({ onChange, signal }) {
    /** @param {PointerEvent} event */
    const land = (event) => {
      if (onWidget(event) || !(event.target instanceof Element)) return;
      const index = event.target.closest(".ability")?.getAttribute("data-button");
      if (!index && (this.#stick || event.pointerType === "mouse")) return;
      /** @type {Point} */
      const start = [event.clientX, event.clientY];
      const button = index ? Number(index) : undefined;
      this.#fingers.set(event.pointerId, { start, offset: [0, 0], landed: performance.now(), button });
      this.#drawStick();
      onChange();
    };
    /** @param {PointerEvent} event */
    const slide = ({ pointerId, clientX, clientY }) => {
      const finger = this.#fingers.get(pointerId);
      if (!finger) return;
      finger.offset = minus([clientX, clientY], finger.start);
      finger.dragged ||= Boolean(aimOf(finger));
      this.#drawStick();
    };
    /** @param {PointerEvent} event */
    const lift = (event) => {
      slide(event);
      const finger = this.#fingers.get(event.pointerId);
      if (!finger) return;
      this.#fingers.delete(event.pointerId);
      if (event.type === "pointerup" && finger.button !== undefined && !finger.fired) this.#lifted.push(finger);
      this.#drawStick();
      onChange();
    };
    byId("game").addEventListener("pointerdown", land, { signal });
    addEventListener("pointermove", slide, { signal });
    addEventListener("pointerup", lift, { signal });
    addEventListener("pointercancel", lift, { signal });
    this.#drawStick();
  }

  get aim() {
    return this.#pressing.map(aimOf).findLast(Boolean);
  }

  /**
   * @param {boolean} _fourWay
   * @param {boolean} aims If the body does not, a button is down from the moment that a finger lands.
   * @returns {Intent}
   */
  read(_fourWay, aims) {
    for (const finger of this.#pressing) {
      const rested = performance.now() - finger.landed > (finger.button ? HOLD_MS : REPEAT_MS);
      finger.fired ||= !aims || (finger.button ? rested && !finger.dragged : rested || finger.dragged);
    }
    const firing = [...this.#pressing.filter(({ fired }) => fired), ...this.#lifted.splice(0)];
    return {
      move: this.#stick && tilt(this.#stick.offset, STICK.slack, STICK.full),
      aim: firing.map(aimOf).findLast(Boolean),
      held: firing.map(({ button }) => Number(button)),
    };
  }

  release() {
    this.#fingers.clear();
    this.#drawStick();
  }

  get #pressing() {
    return [...this.#fingers.values()].filter(({ button }) => button !== undefined);
  }

  get #stick() {
    return [...this.#fingers.values()].find(({ button }) => button === undefined);
  }

  #drawStick() {
    const [element, stick] = [byId("stick"), this.#stick];
    element.classList.toggle("held", Boolean(stick));
    const [x, y] = times((stick && tilt(stick.offset, 0, STICK.full)) ?? [0, 0], STICK.full);
    element.style.left = stick ? `${stick.start[0]}px` : "";
    element.style.top = stick ? `${stick.start[1]}px` : "";
    element.style.setProperty("--lean", `${x}px ${y}px`);
  }
}

/** @param {Finger} finger */
function aimOf({ offset }) {
  return tilt(offset, AIM_SLACK, AIM_SLACK);
}
