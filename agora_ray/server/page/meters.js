/** The panel of the connection's figures. It asks for them only while it is open. */

import { byId, make, setText } from "./dom.js";

/** @import { Figures } from "./wire.js" */

const EVERY_MS = 1000;

/** @type {(value: number | null | undefined, unit: string, factor?: number, digits?: number) => string | null} */
const amount = (value, unit, factor = 1, digits = 0) =>
  typeof value === "number" ? `${(value * factor).toFixed(digits)}${unit}` : null;

/** @type {Record<string, (figures: Partial<Figures>) => string | null | undefined>} */
const ROWS = {
  "Frame rate": ({ fps }) => amount(fps, " fps"),
  Latency: ({ inputMs }) => amount(inputMs, " ms"),
  "Round trip": ({ roundTripMs }) => amount(roundTripMs, " ms"),
  Loss: ({ loss }) => amount(loss, "%", 100, 1),
  "Bit rate": ({ kbps }) => amount(kbps, " kbit/s"),
  Codec: ({ codec }) => codec,
  Link: ({ transport }) => transport,
};

export class Meters {
  #panel = byId("meters");
  #cells = Object.keys(ROWS).map(() => make("dd", "", "–"));
  #figures;

  /**
   * @param {() => Promise<Figures> | undefined} figures
   * @param {AbortSignal} signal
   */
  constructor(figures, signal) {
    this.#figures = figures;
    this.#panel.replaceChildren(...Object.keys(ROWS).flatMap((name, row) => [make("dt", "", name), this.#cells[row]]));
    const timer = setInterval(() => this.refresh(), EVERY_MS);
    signal.addEventListener("abort", () => clearInterval(timer));
  }

  async refresh() {
    if (this.#panel.hidden) return;
    // A connection that is closing has no figures to give.
    const figures = (await this.#figures()?.catch(() => undefined)) ?? {};
    Object.values(ROWS).forEach((read, row) => setText(this.#cells[row], read(figures) ?? "–"));
  }
}
