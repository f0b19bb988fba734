/** A spectator's choice of player. */

import { byId } from "./dom.js";

/** @import { State } from "./wire.js" */

export class Gallery {
  /** @type {number | null} Until the picture shows it. */
  #wanted = null;
  #next = 0;
  #watch;

  /** @param {(seat: number) => void} watch */
  constructor(watch) {
    this.#watch = watch;
    byId("next-player").onclick = () => watch((this.#wanted = this.#next));
  }

  /** @param {State} state */
  take({ you, party }) {
    const seats = party.map(({ seat }) => seat);
    byId("next-player").hidden = seats.length < 2;
    this.#next = seats.find((seat) => seat > you.seat) ?? seats[0];
    if (this.#wanted === null) return;
    // The request may have been lost.
    if (this.#wanted !== you.seat && seats.includes(this.#wanted)) this.#watch(this.#wanted);
    else this.#wanted = null;
  }
}
