// @ts-check
/** Deals the panels out among the HUD's zones, by the room that there is. Within a zone, layout.css stacks them. */

import { device } from "./device.js";
import { byId } from "./dom.js";

/** @import { World } from "./wire.js" */

const NARROW = matchMedia("(max-width: 559px), (max-aspect-ratio: 3 / 4)");
const SHORT = matchMedia("(max-height: 520px)");
const PANELS = "#roster > *, #meters, #goal, #minimap, #announcements > *, #abilities, #gallery, #health, #hint, #menu";

/**
 * @param {World} world
 * @param {AbortSignal} signal Stops following the window and the device.
 */
export function arrange(world, signal) {
  const deal = () => {
    byId("hud").classList.toggle("narrow", NARROW.matches);
    for (const [zone, panels] of Object.entries(zonesFor(world))) {
      const wanted = panels.map((id) => (id ? byId(id) : Object.assign(document.createElement("i"), { className: "gap" })));
      // Moving a panel would take the focus from it, and a finger too.
      const same = String([...byId(zone).children].map(({ id }) => id)) === String(panels);
      if (!same) byId(zone).append(...wanted);
      for (const gap of byId(zone).querySelectorAll(":scope > .gap")) if (!same && !wanted.some((each) => each === gap)) gap.remove();
    }
  };
  for (const source of [NARROW, SHORT, device]) source.addEventListener("change", deal, { signal });
  deal();
}

/**
 * Each zone's panels from the top down. An empty name stands for the room that is left over.
 * @param {World} world
 */
function zonesFor(world) {
  const touch = device.name === "touch";
  const right = ["menu", "minimap", ""];
  if (NARROW.matches) {
    const middle = ["goal", "announcements", "meters", "", "hint", "gallery", "health"];
    return { left: ["roster"], middle, right, foot: ["stick-rest", "abilities"] };
  }
  // A camera that never moves cannot bring a body out from under the abilities, and a side view's action is at the bottom.
  const aside = touch || Boolean(world.camera) || world.learned_rules;
  /** @type {(wanted: boolean, panel: string) => string[]} */
  const where = (wanted, panel) => (wanted ? [panel] : []);
  return {
    left: ["roster", ...where(!SHORT.matches, "meters"), "", ...where(!touch, "hint"), "stick-rest"],
    middle: [
      ...["goal", "announcements", ...where(SHORT.matches, "meters"), ""],
      ...[...where(touch, "hint"), "gallery", ...where(!aside, "abilities"), "health"],
    ],
    right: [...right, ...where(aside, "abilities")],
    foot: [],
  };
}

/** @returns {(box: DOMRect) => boolean} Whether a box in the window lies under a panel, as they stand now. */
export function isCovered() {
  const panels = [...byId("hud").querySelectorAll(PANELS)].map((panel) => panel.getBoundingClientRect());
  return ({ left, right, top, bottom }) =>
    panels.some((panel) => panel.height && panel.left < right && panel.right > left && panel.top < bottom && panel.bottom > top);
}
