/** Announces what has changed: a death, a return, a new environment or goal, people coming and going. */

import { byId, make, setText, spoken } from "./dom.js";

/** @import { Member, State } from "./wire.js" */

const FEED_LINES = 4;

/** Compares states rather than reading events, so that no lost message can hide a change. */
export class Notices {
  /** @type {State | null} */
  #before = null;

  constructor() {
    byId("banner").hidden = true;
    byId("feed").replaceChildren();
  }

  /** @param {State} state */
  draw(state) {
    const [{ you, goal }, before] = [state, this.#before];
    this.#before = state;
    byId("death").hidden = you.alive;
    byId("game").classList.toggle("dead", !you.alive);
    setText(byId("respawn"), you.respawn > 0 ? `Back in ${Math.ceil(you.respawn)}` : "");

    if (state.environment !== before?.environment) {
      banner(spoken(state.environment), before ? "Your party has travelled on" : "");
    } else if (before.goal?.health && !goal?.health) {
      banner(`${spoken(before.goal.name)} defeated`, "");
    } else if (you.alive && !before.you.alive) {
      banner("You rise again", "");
    }
    if (!before) return;
    for (const member of state.party.filter(({ seat }) => seat !== you.seat)) {
      const was = find(before.party, member);
      if (!was) tell(member, "joined");
      else if (was.alive && !member.alive) tell(member, "has fallen");
    }
    for (const member of before.party) if (!find(state.party, member)) tell(member, "left");
  }
}

/**
 * @param {Member[]} party
 * @param {Member} member
 */
function find(party, member) {
  return party.find(({ seat, name }) => seat === member.seat && name === member.name);
}

/**
 * @param {string} title
 * @param {string} detail
 */
function banner(title, detail) {
  const element = byId("banner");
  setText(element.children[0], title);
  setText(element.children[1], detail);
  element.hidden = false;
  for (const running of element.getAnimations()) running.cancel();
  element.animate({ opacity: [0, 1, 1, 0], offset: [0, 0.1, 0.75, 1] }, 3000).onfinish = () => (element.hidden = true);
}

/**
 * @param {Member} member
 * @param {string} news
 */
function tell(member, news) {
  const [feed, line] = [byId("feed"), make("li", "", make("bdi", "", member.name), ` ${news}`)];
  line.onanimationend = () => line.remove();
  feed.append(line);
  if (feed.children.length > FEED_LINES) feed.children[0].remove();
}
