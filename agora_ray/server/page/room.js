/** The lobby's choice between strangers and a private room. The room lives in the page's address. */

import { fetchRoom } from "./api.js";
import { byId, setText, spoken, typed } from "./dom.js";
import { copy, invitedRoom, linkTo, whyNoLink } from "./invite.js";

/** @import { Room, World } from "./wire.js" */

const LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"; // None that is mistaken for another, since links get read out.
const LENGTH = 10;
const POLL_MS = 2000;

/** @type {string | undefined} The room that was made on this page, rather than come to by a link. */
let made;
let timer = 0;
let asked = 0; // Only the last question's answer counts.

/** @param {World} world */
export function showRoom(world) {
  const [room, field] = [invitedRoom(), /** @type {HTMLInputElement} */ (byId("room-link"))];
  const link = room && linkTo(world, room);
  byId("room").hidden = world.seats === 1 || Boolean(world.recording);
  byId("room-make").hidden = Boolean(room);
  byId("room-quit").hidden = !room;
  byId("room-share").hidden = !link;
  field.value = link || "";
  setText(byId("room-copy"), "Copy link");

  const about = byId("room-about");
  if (!room) about.replaceChildren(`Up to ${world.seats} players. Anyone on this server may join you.`);
  else if (room !== made) about.replaceChildren("You are invited to the room ", typed(room.replace(/^(.{64}).+/su, "$1…")));
  else about.replaceChildren(...(link ? ["Only those with this link can join you."] : ["This room is private. ", ...whyNoLink()]));

  drawCompany(world, undefined);
  follow(world);
  byId("environments").onchange = () => follow(world);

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

/**
 * For as long as the lobby shows, asks who is in the room. Its host also says where it is to start.
 * @param {World} world
 */
async function follow(world) {
  const [room, question] = [invitedRoom(), ++asked];
  clearTimeout(timer);
  if (!room || byId("room").hidden) return;
  const environment = byId("environments").querySelector(":checked")?.getAttribute("value") || undefined;
  const answer = await fetchRoom(room, room === made ? { environment } : undefined).catch((problem) => problem);
  if (question !== asked || byId("lobby").hidden) return;
  if (!(answer instanceof Error)) drawCompany(world, answer);
  else if (answer.code === "refused") return setText(byId("room-company"), answer.message);
  timer = setTimeout(() => follow(world), POLL_MS);
}

/**
 * @param {World} world
 * @param {Room | undefined} company
 */
function drawCompany(world, company) {
  const [room, players] = [invitedRoom(), company?.players ?? []];
  const settled = Boolean(company?.environment && (company.started || room !== made));
  const place = settled && world.environments.length > 1 ? spoken(company?.environment ?? "") : "";
  byId("start").hidden = world.environments.length < 2 || settled;
  byId("watch").hidden = Boolean(world.recording || (room && room === made && !players.length));
  const names = players.flatMap((name, index) => [index ? ", " : "", typed(name)]);
  const full = players.length >= world.seats ? " The room is full, so you would wait for a seat." : "";
  const words = players.length
    ? [`Playing${place && ` in the ${place}`}: `, ...names, `.${full}`]
    : [`Nobody is in it.${place && ` It starts in the ${place}.`}`];
  const [line, shown] = [byId("room-company"), company ? words : []];
  // A screen reader would repeat it at each poll.
  if (line.textContent !== shown.map((each) => each.textContent ?? each).join("")) line.replaceChildren(...shown);
}
