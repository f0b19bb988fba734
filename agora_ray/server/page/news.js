/** What has happened between two states. They are compared, so that no lost message can hide a change. */

/** @import { Member, State } from "./wire.js" */

/**
 * @typedef {object} News
 * @property {"arrival" | "portal" | "victory" | "fall" | "rise" | "joined" | "left" | "friend fell" | "next game"} type
 * @property {string} name Of the environment, the boss or the player.
 */

/**
 * @param {State | undefined} before
 * @param {State} state
 * @returns {News[]}
 */
export function newsOf(before, state) {
  const { you, goal, party, stage, environment } = state;
  if (!before) return [{ type: "arrival", name: environment }];
  /** @type {News[]} */
  const news = [];
  const own = party.find(({ seat }) => seat === you.seat)?.name ?? "";
  if (stage !== before.stage) news.push({ type: state.next_game === undefined ? "portal" : "next game", name: environment });
  else if (before.goal?.health !== undefined && goal?.health === undefined)
    news.push({ type: "victory", name: before.goal.name });
  else if (you.seat === before.you.seat && you.alive && !before.you.alive) news.push({ type: "rise", name: own });
  if (you.seat === before.you.seat && !you.alive && before.you.alive) news.push({ type: "fall", name: own });

  for (const member of party.filter(({ seat }) => seat !== you.seat)) {
    const was = find(before.party, member);
    if (!was) news.push({ type: "joined", name: member.name });
    else if (was.alive && !member.alive) news.push({ type: "friend fell", name: member.name });
  }
  for (const member of before.party) if (!find(party, member)) news.push({ type: "left", name: member.name });
  return news;
}

/**
 * @param {Member[]} party
 * @param {Member} member
 */
function find(party, member) {
  return party.find(({ seat, name }) => seat === member.seat && name === member.name);
}
