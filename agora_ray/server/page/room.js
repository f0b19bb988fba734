/** The lobby's choice between strangers and a private room. The room lives in the page's address. */

import { byId, setText, typed } from "./dom.js";
import { copy, invitedRoom, linkTo, whyNoLink } from "./invite.js";

/** @import { World } from "./wire.js" */

const LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"; // None that is mistaken for another, since links get read out.
const LENGTH = 10;

/** @type {string | undefined} The room that was made on this page, rather than come to by a link. */
let made;

/** @param {World} world */
export function showRoom(world) {
  const [room, field] = [invitedRoom(), /** @type {HTMLInputElement} */ (byId("room-link"))];
  const link = room && linkTo(world, room);
  byId("room").hidden = world.seats === 1;
  byId("room-make").hidden = Boolean(room);
  byId("room-quit").hidden = !room;
  byId("room-share").hidden = !link;
  byId("watch").hidden = room !== undefined && room === made; // Nobody is in it yet.
  field.value = link || "";
  setText(byId("room-copy"), "Copy link");

  const about = byId("room-about");
  if (!room) about.replaceChildren(`Up to ${world.seats} players. Anyone on this server may join you.`);
  else if (room !== made) about.replaceChildren("You are invited to the room ", typed(room));
  else about.replaceChildren(...(link ? ["Only those with this link can join you."] : whyNoLink()));

  const share = async () => setText(byId("room-copy"), (await copy(field)) ? "Copied ✓" : "Copy it by hand");
  /** @param {string | undefined} room */
  const move = (room) => {
    const address = new URL(location.href);
    if (room) address.searchParams.set("room", room);
    else address.searchParams.delete("room");
    history.replaceState(history.state, "", address);
    showRoom(world);
  };
  byId("room-copy").onclick = async () => (await share(), byId("room-copy").focus());
  byId("room-quit").onclick = () => (move(undefined), byId("room-make").focus());
  byId("room-make").onclick = async () => {
    const bytes = crypto.getRandomValues(new Uint8Array(LENGTH));
    made = Array.from(bytes, (byte) => LETTERS[byte % LETTERS.length]).join("");
    move(made);
    if (field.value) await share();
    byId("play").focus();
  };
}
