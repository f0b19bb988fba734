/** The first screen: a name and a class, both remembered. */

import { BUTTONS } from "./bindings.js";
import { crest, hueOf } from "./crest.js";
import { byId, make, setText, spoken } from "./dom.js";
import { invitedRoom } from "./invite.js";

/** @import { Kind, TicketRequest, World } from "./wire.js" */

const STORAGE_KEY = "agora.player";

/**
 * @param {World} world
 * @param {(wish: TicketRequest) => void} onPlay
 */
export function showLobby(world, onPlay) {
  const form = /** @type {HTMLFormElement} */ (byId("lobby"));
  const name = /** @type {HTMLInputElement} */ (byId("name"));
  const [saved, room] = [recall(), invitedRoom()];
  const chosen = world.kinds.find((kind) => kind.name === saved.kind) ?? world.kinds[0];
  document.title = spoken(world.name).replace(/^./, (letter) => letter.toUpperCase());
  setText(byId("title"), spoken(world.name));
  const places = world.environments.length;
  const about = [`Up to ${world.seats} players`, ...(places > 1 ? [`${places} lands`] : []), "Keyboard and mouse"];
  setText(byId("company"), room ? "You were invited: Play takes you to your friends." : about.join("  ·  "));
  byId("company").classList.toggle("invited", Boolean(room));
  byId("kinds").replaceChildren(...world.kinds.map((kind) => card(world, kind, kind === chosen)));
  name.value = saved.name ?? "";
  form.onsubmit = (event) => {
    event.preventDefault();
    const choice = { name: name.value.trim() || undefined, kind: String(new FormData(form).get("kind")) };
    remember(choice);
    form.hidden = true;
    onPlay({ ...choice, room });
  };
  form.hidden = false;
  (name.value ? byId("play") : name).focus();
}

/**
 * @param {World} world
 * @param {Kind} kind
 * @param {boolean} checked
 */
function card(world, kind, checked) {
  const radio = Object.assign(make("input", ""), { type: "radio", name: "kind", value: kind.name, checked });
  const abilities = kind.abilities.map(({ button, name }) => {
    const { key } = BUTTONS[world.buttons.indexOf(button)];
    return make("span", "move", make("span", "named", spoken(name)), make("kbd", "", key));
  });
  const title = make("strong", "named", spoken(kind.name));
  const label = make("label", "kind", radio, crest(world, kind.name), title, ...abilities);
  label.style.setProperty("--hue", hueOf(world, kind.name));
  return label;
}

/** @returns {TicketRequest} */
function recall() {
  try {
    return JSON.parse(localStorage.getItem(STORAGE_KEY) ?? "{}") ?? {};
  } catch {
    return {};
  }
}

/** @param {TicketRequest} choice */
function remember(choice) {
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify(choice));
  } catch {
    // Storage may be turned off, which costs only the remembering.
  }
}
