/** The link that leads a friend into the same game. */

import { byId, setText } from "./dom.js";

/** @import { World } from "./wire.js" */

const LOCAL_HOST = /^(.*\.)?localhost$|^127(\.\d+){3}$|^0\.0\.0\.0$|^\[::1?\]$/;
const SHOWN_MS = 10_000;

let timer = 0;

/** The room that this page was invited to. */
export function invitedRoom() {
  return new URLSearchParams(location.search).get("room") || undefined;
}

/**
 * Copies the link, and shows it with whom it will work for.
 * @param {World} world
 * @param {string} room
 */
export async function invite(world, room) {
  const link = new URL(world.public_url ?? location.pathname, location.href);
  link.searchParams.set("room", room);
  const [panel, field] = [byId("invitation"), /** @type {HTMLInputElement} */ (byId("invitation-link"))];
  const local = LOCAL_HOST.test(link.hostname);
  field.value = link.href;
  panel.classList.toggle("local", local);
  panel.hidden = false;
  setText(
    byId("invitation-reach"),
    local
      ? "This address only works on this machine. To play with others, start the server with --host and --public-url."
      : `Anyone who opens it joins your party, up to ${world.seats} players.`,
  );
  clearTimeout(timer);
  timer = setTimeout(() => (panel.hidden = true), SHOWN_MS);
  setText(byId("invitation-result"), (await copy(field)) ? "Link copied" : "Copy this link");
}

/** @param {HTMLInputElement} field */
async function copy(field) {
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
