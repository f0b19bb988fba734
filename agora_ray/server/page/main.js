/** Starts the page: learns the world, and opens the lobby or goes back to a seat. */

import { fetchTicket, fetchWorld, freeSeat } from "./api.js";
import { paintBackdrop } from "./backdrop.js";
import { byId } from "./dom.js";
import { showLobby } from "./lobby.js";
import { Problem } from "./problems.js";
import { dropNote, findNote } from "./return.js";
import { hideStatus, showProblem, showWaiting } from "./status.js";
import { findWays } from "./stream.js";
import { Visit } from "./visit.js";

/** @param {boolean} resuming Whether a seat that this browser holds is to be taken up again. */
async function start(resuming) {
  try {
    showWaiting("Reaching the server", "");
    const { signal } = new AbortController();
    const world = await fetchWorld({
      signal,
      onBusy: ({ title, message }) => showWaiting(title, `${message} This page will go on by itself.`),
    });
    const ways = await findWays(world);
    // The lobby asks for the world again, since by then the server may have another.
    /** @param {import("./wire.js").TicketRequest} wish */
    const visit = (wish) => new Visit(world, ways, wish, () => start(false)).join();
    // The operator's own site may have taken a ticket for this player. It is a secret, so it leaves the address bar.
    const ticket = new URLSearchParams(location.hash.slice(1)).get("ticket");
    if (ticket) history.replaceState(null, "", location.pathname + location.search);
    const note = resuming ? await findNote() : undefined;
    if (note && note.ticket !== ticket) {
      const wanted = !ticket && note.address === location.href;
      const held = wanted && (await fetchTicket(note, signal).catch(() => undefined));
      if (held && ["queued", "matched"].includes(held.state)) return visit({ ...note.wish, ticket: note.ticket });
      if (!wanted && note.closed) freeSeat(note);
      dropNote(note);
    }
    if (ticket) return visit({ ticket });
    hideStatus();
    showLobby(world, visit);
  } catch (error) {
    showProblem(Problem.from(error), () => start(resuming));
  }
}

paintBackdrop(/** @type {HTMLCanvasElement} */ (byId("backdrop")));
start(true);
