/** The link that leads a friend into the same game. */

import { byId, make, setText } from "./dom.js";

/** @import { World } from "./wire.js" */

// As `URL` spells them: the names and addresses by which a machine reaches only itself.
const LOOPBACK = /^((.*\.)?localhost\.?|127(\.\d+){3}|0\.0\.0\.0|\[::1?\]|\[::ffff:7f[\da-f]{2}:[\da-f]+\])$/;
const LONGEST_ROOM = 256; // Far past the limit, yet short enough for the server to read it and say so.
const SHOWN_MS = 10_000;

let timer = 0;

/** The room that this page's address names. */
export function invitedRoom() {
  return new URLSearchParams(location.search).get("room")?.trim().slice(0, LONGEST_ROOM) || undefined;
}

/**
 * Nothing, if this server is known by no address that a friend could reach.
 * @param {World} world
 * @param {string} room
 */
export function linkTo(world, room) {
  const addresses = [world.public_url ?? [], location.origin + location.pathname].flat();
  const link = addresses.map((address) => new URL(address)).find(({ hostname }) => !LOOPBACK.test(hostname));
  if (link && !link.pathname.endsWith("/")) link.pathname += "/"; // The page's own links are relative.
  link?.searchParams.set("room", room);
  return link?.href;
}

/** What is said in place of a link. */
export function whyNoLink() {
  return [
    "Only this machine can reach the server. To invite friends, start it with ",
    make("code", "", "agora play --lan"),
  ];
}

/**
 * Copies the link, and shows it.
 * @param {World} world
 * @param {string} room
 */
export async function invite(world, room) {
  const [panel, field] = [byId("invitation"), /** @type {HTMLInputElement} */ (byId("invitation-link"))];
  const link = linkTo(world, room);
  field.value = link ?? "";
  field.hidden = !link;
  panel.hidden = false;
  const reach = link ? [`Anyone who opens it joins your party, up to ${world.seats} players.`] : whyNoLink();
  byId("invitation-reach").replaceChildren(...reach);
  clearTimeout(timer);
  timer = setTimeout(() => (panel.hidden = true), SHOWN_MS);
  const result = !link ? "There is no link to give yet" : (await copy(field)) ? "Link copied" : "Copy this link";
  setText(byId("invitation-result"), result);
}

/**
 * @param {HTMLInputElement} field
 * @returns {Promise<boolean>} If not, the text is left selected.
 */
export async function copy(field) {
  try {
    await navigator.clipboard.writeText(field.value);
    return true;
  } catch {
    // A page served over plain HTTP has no clipboard API.
    field.select();
    const copied = document.execCommand("copy");
    if (copied) field.blur();
    return copied;
  }
}
