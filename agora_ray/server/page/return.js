// @ts-check
/** The notes by which a browser finds its seat, or its place in the queue, after a reload or a closed tab. */

import { recall, remember } from "./memory.js";

/** @import { Wish } from "./wire.js" */
/** @typedef {{ticket: string, wish: Wish, address: string, closed?: boolean}} Note */

const KEPT = 8;
const ANSWER_MS = 1000;
const tabs = new BroadcastChannel("agora.seats");

/** @type {Note | undefined} This page's. */
let own;

tabs.onmessage = ({ data }) => own && data.asks === own.ticket && tabs.postMessage({ holds: own.ticket });
addEventListener("pagehide", () => own && write({ ...own, closed: true }));
addEventListener("pageshow", () => own && write(own));

/** @param {Note} note */
export function keepNote(note) {
  if (own && own.ticket !== note.ticket) dropNote(own);
  write((own = note));
}

/** @param {{ticket: string}} [note] */
export function dropNote(note = own) {
  if (note) remember("seats", without(note));
  if (note?.ticket === own?.ticket) own = undefined;
}

/** Another tab has the seat now, and the note with it. */
export function yieldNote() {
  own = undefined;
}

/** The newest that no open tab holds. A tab that crashed, or was put to sleep, could not mark its own as closed. */
export async function findNote() {
  const notes = read();
  const closed = notes.findLast((note) => note.closed);
  if (closed) return closed;
  const held = await Promise.all(notes.map(isHeld));
  return notes.findLast((_, index) => !held[index]);
}

/** @type {(note: Note) => Promise<boolean>} */
function isHeld({ ticket }) {
  return new Promise((resolve) => {
    const signal = AbortSignal.timeout(ANSWER_MS);
    signal.onabort = () => resolve(false);
    tabs.addEventListener("message", ({ data }) => data.holds === ticket && resolve(true), { signal });
    tabs.postMessage({ asks: ticket });
  });
}

function read() {
  return recall("seats", /** @type {Note[]} */ ([]));
}

/** @param {{ticket: string}} note */
function without({ ticket }) {
  return read().filter((note) => note.ticket !== ticket);
}

/** @param {Note} note */
function write(note) {
  remember("seats", [...without(note), note].slice(-KEPT));
}
