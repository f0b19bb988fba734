/** Fingers. One that lands on an ability holds it, and aims it if dragged. One that lands elsewhere is the stick. */

import { byId, onWidget } from "./dom.js";
import { minus, tilt, times } from "./points.js";

/** @import { Intent, Wiring } from "./controls.js" */
/** @import { Point } from "./wire.js" */

// In CSS pixels.
const STICK = { slack: 8, full: 36 };
const AIM_SLACK = 24;

export class Touch {
  /** @type {Map<number, {start: Point, offset: Point, button?: number}>} By pointer. */
  #fingers = new Map();

  /** @param {Wiring} wiring */
  constructor({ onChange, signal }) {
    /** @param {PointerEvent} event */
    const land = (event) => {
      if (event.pointerType === "mouse" || onWidget(event) || !(event.target instanceof Element)) return;
      const index = event.target.closest(".ability")?.getAttribute("data-button");
      if (!index && this.#stick) return;
      /** @type {Point} */
      const start = [event.clientX, event.clientY];
      this.#fingers.set(event.pointerId, { start, offset: [0, 0], button: index ? Number(index) : undefined });
      this.#drawStick();
      onChange();
    };
    /** @param {PointerEvent} event */
    const slide = ({ pointerId, clientX, clientY }) => {
      const finger = this.#fingers.get(pointerId);
      if (!finger) return;
      finger.offset = minus([clientX, clientY], finger.start);
      this.#drawStick();
    };
    /** @param {PointerEvent} event */
    const lift = ({ pointerId }) => {
      if (!this.#fingers.delete(pointerId)) return;
      this.#drawStick();
      onChange();
    };
    byId("game").addEventListener("pointerdown", land, { signal });
    addEventListener("pointermove", slide, { signal });
    addEventListener("pointerup", lift, { signal });
    addEventListener("pointercancel", lift, { signal });
    this.#drawStick();
  }

  /** @returns {Intent} */
  read() {
    const pressing = [...this.#fingers.values()].filter(({ button }) => button !== undefined);
    return {
      move: this.#stick && tilt(this.#stick.offset, STICK.slack, STICK.full),
      aim: pressing.map(({ offset }) => tilt(offset, AIM_SLACK, AIM_SLACK)).findLast(Boolean),
      held: pressing.map(({ button }) => Number(button)),
    };
  }

  release() {
    this.#fingers.clear();
    this.#drawStick();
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
