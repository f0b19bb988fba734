/** Puts the news into words: a banner for what concerns the player, and a line in the feed for the rest. */

import { byId, make, setText, spoken, typed } from "./dom.js";

/** @import { News } from "./news.js" */
/** @import { State, World } from "./wire.js" */

const FEED_LINES = 4;
const BANNER_MS = { arrival: 3000, portal: 4500, victory: 5500, rise: 2000 };
const DOINGS = { joined: "joined", left: "left", "friend fell": "has fallen" };
const LEARNED_DOINGS = { ...DOINGS, "friend fell": "is out" };

export class Notices {
  #watching;
  #places;
  #learned;
  /** @type {string | undefined} Whose name the notice of death has. */
  #subject;

  /**
   * @param {World} world
   * @param {boolean} watching Whether the states are of someone else.
   */
  constructor(world, watching) {
    this.#places = world.environments.length;
    this.#learned = world.learned_rules;
    this.#watching = watching;
    byId("banner").hidden = true;
    byId("feed").replaceChildren();
    setText(byId("cause"), "");
    if (!watching) setText(byId("fallen"), "You have fallen");
  }

  /**
   * @param {State} state
   * @param {News[]} news
   */
  draw({ you, party, stage, environment, next_game }, news) {
    if (this.#learned) {
      // `Ending` tells of the player's own fate, and of everyone's once the game is over.
      for (const { type, name } of news)
        if (type === "joined" || type === "left" || (type === "friend fell" && next_game === null))
          tell(typed(name), ` ${LEARNED_DOINGS[type]}`);
      return;
    }
    const own = party.find(({ seat }) => seat === you.seat)?.name ?? "";
    if (this.#watching && own !== this.#subject)
      byId("fallen").replaceChildren(typed((this.#subject = own)), " has fallen");
    byId("death").hidden = you.alive;
    byId("game").classList.toggle("dead", !you.alive);
    // The server forgets a cause after a while.
    if (you.alive || you.cause) setText(byId("cause"), you.cause ? `Killed by the ${spoken(you.cause)}` : "");
    const back = `Back at the start of the ${this.#places > 1 ? spoken(environment) : "map"} in ${Math.ceil(you.respawn)}`;
    setText(byId("respawn"), you.respawn > 0 ? back : "");

    for (const { type, name } of news) {
      if (type === "arrival" && this.#places === 1) continue;
      if (type === "arrival") banner(type, spoken(name), "");
      else if (type === "portal") banner(type, spoken(name), `Your party went through the portal to level ${stage + 1}`);
      else if (type === "victory") banner(type, "Victory", `The ${spoken(name)} is defeated`);
      else if (type === "rise") banner(type, this.#watching ? "Risen again" : "You rise again", "");
      else if (type !== "fall" && type !== "next game") tell(typed(name), ` ${DOINGS[type]}`);
      if (type === "portal") byId("flash").animate({ opacity: [1, 0] }, { duration: 1200, easing: "ease-out" });
    }
  }
}

/**
 * @param {keyof typeof BANNER_MS} mood
 * @param {string} title
 * @param {string} detail
 */
function banner(mood, title, detail) {
  const element = byId("banner");
  if (mood === "rise" && !element.hidden && element.className === "victory") return;
  setText(element.children[0], title);
  setText(element.children[1], detail);
  element.className = mood;
  element.hidden = false;
  for (const running of element.getAnimations()) running.cancel();
  const showing = element.animate({ opacity: [0, 1, 1, 0], offset: [0, 0.06, 0.8, 1] }, BANNER_MS[mood]);
  showing.onfinish = () => (element.hidden = true);
}

/** @param {...(Node | string)} words A line for the feed. */
export function tell(...words) {
  const [feed, line] = [byId("feed"), make("li", "", ...words)];
  line.onanimationend = () => line.remove();
  feed.append(line);
  if (feed.children.length > FEED_LINES) feed.children[0].remove();
}
