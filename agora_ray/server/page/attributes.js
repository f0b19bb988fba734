// @ts-check
/** A game's named numbers, such as its score, as a compact list. */

import { make, setText, spoken } from "./dom.js";

/** @import { Attributes } from "./wire.js" */

// The world holds single-precision numbers, whose last digits are noise.
const NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 2, useGrouping: false, signDisplay: "negative" });

export class AttributeList {
  element = Object.assign(make("dl", "attributes"), { hidden: true });
  #names = "[]";
  /** @type {HTMLElement[]} */
  #values = [];

  /** @param {Attributes} [attributes] */
  draw(attributes = {}) {
    const names = Object.keys(attributes);
    if (JSON.stringify(names) !== this.#names) {
      this.#names = JSON.stringify(names);
      this.#values = names.map(() => make("dd", ""));
      const pairs = names.map((name, index) => make("div", "", make("dt", "named", spoken(name)), this.#values[index]));
      this.element.replaceChildren(...pairs);
      this.element.hidden = !names.length;
    }
    names.forEach((name, index) => setText(this.#values[index], NUMBER.format(attributes[name])));
  }
}
