/** The first screen: a class, an environment and a name, all remembered, and a room. */

import { crest, hueOf } from "./crest.js";
import { device } from "./device.js";
import { byId, make, setText, spoken } from "./dom.js";
import { invitedRoom } from "./invite.js";
import { recall, remember } from "./memory.js";
import { showRoom } from "./room.js";

/** @import { Kind, TicketRequest, Wish, World } from "./wire.js" */

const TITLE_LETTERS = 12; // A longer name is set smaller.
const LEARNED = ["A learned world", "Neural networks move every creature and paint every frame, as you play."];
const REAL = ["The real game", "Nothing here is learned. What you play is recorded, to teach a copy of it."];

device.addEventListener("change", labelKeys);

/**
 * @param {World} world
 * @param {(wish: TicketRequest) => void} onPlay
 */
export function showLobby(world, onPlay) {
  const form = /** @type {HTMLFormElement} */ (byId("lobby"));
  const name = /** @type {HTMLInputElement} */ (byId("name"));
  const saved = recall("player", /** @type {Wish} */ ({}));
  document.title = spoken(world.name).replace(/^./, (letter) => letter.toUpperCase());
  setText(byId("title"), spoken(world.name));
  byId("title").style.setProperty("--fit", String(Math.max(Math.min(TITLE_LETTERS / world.name.length, 1), 0.5)));

  const [eyebrow, tagline] = world.recording ? REAL : LEARNED;
  setText(byId("eyebrow"), eyebrow);
  setText(byId("tagline"), tagline);
  setText(byId("credit"), world.credit);
  byId("credit").hidden = !world.credit;

  const kind = world.kinds.find(({ name }) => name === saved.kind) ?? world.kinds[0];
  byId("kinds").replaceChildren(...world.kinds.map((each) => card(world, each, each === kind)));
  labelKeys();
  const environment = world.environments.find((each) => each === saved.environment) ?? "";
  const chips = ["", ...world.environments].map((each) =>
    make(
      "label",
      "chip",
      radio("environment", each, each === environment),
      make("span", "named", spoken(each || "any")),
    ),
  );
  byId("environments").replaceChildren(...chips);
  name.value = saved.name ?? "";
  showRoom(world);

  /** @param {TicketRequest} wish */
  const go = (wish) => {
    form.hidden = true;
    onPlay({ ...wish, room: invitedRoom() });
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    const chosen = (/** @type {string} */ key) => String(new FormData(form).get(key)) || undefined;
    const choice = { name: name.value.replace(/\s/g, " ").replace(/\p{Cc}/gu, "").trim() || undefined, kind: chosen("kind"), environment: chosen("environment") };
    remember("player", choice);
    go(byId("start").hidden ? { ...choice, environment: undefined } : choice);
  };
  byId("watch").onclick = () => go({ spectate: true });
  form.hidden = false;
  // On a phone, the keyboard would come up and cover the page.
  if (device.name !== "touch") (name.value ? byId("play") : name).focus();
}

/**
 * @param {World} world
 * @param {Kind} kind
 * @param {boolean} checked
 */
function card(world, kind, checked) {
  const abilities = kind.abilities.map(({ button, name }) => {
    const key = make("kbd", "");
    key.dataset.button = String(world.buttons.indexOf(button));
    return make("span", "move", make("span", "named", spoken(name)), key);
  });
  const title = make("strong", "named", spoken(kind.name));
  const label = make("label", "kind", radio("kind", kind.name, checked), crest(world, kind.name), title, ...abilities);
  label.style.setProperty("--hue", hueOf(world, kind.name));
  return label;
}

/**
 * @param {string} name
 * @param {string} value
 * @param {boolean} checked
 */
function radio(name, value, checked) {
  return Object.assign(make("input", ""), { type: "radio", name, value, checked });
}

function labelKeys() {
  for (const key of byId("kinds").querySelectorAll("kbd")) setText(key, device.buttonLabel(Number(key.dataset.button)));
}
