/** The note by which a tab finds its seat again after a reload, or after the browser has put it to sleep. */

/** @import { Wish } from "./wire.js" */
/** @typedef {{ticket: string, wish: Wish, address: string}} Note */

const KEY = "agora.seat";

/** @param {Note | null} note */
export function leaveNote(note) {
  try {
    if (note) sessionStorage.setItem(KEY, JSON.stringify(note));
    else sessionStorage.removeItem(KEY);
  } catch {
    // Storage is turned off, so a reload leads to the lobby.
  }
}

/** @returns {Note | null} */
export function takeNote() {
  try {
    return JSON.parse(sessionStorage.getItem(KEY) ?? "null");
  } catch {
    return null;
  } finally {
    leaveNote(null);
  }
}
