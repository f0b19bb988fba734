/** Starts the page: learns the world, and opens the lobby or goes back to a seat. */

import { fetchWorld, freeSeat, renewSeat } from "./api.js";
import { paintBackdrop } from "./backdrop.js";
import { byId } from "./dom.js";
import { showLobby } from "./lobby.js";
import { Problem } from "./problems.js";
import { takeNote } from "./return.js";
import { hideStatus, showProblem, showWaiting } from "./status.js";
import { findWays } from "./stream.js";
import { Visit } from "./visit.js";

async function start() {
  try {
    showWaiting("Reaching the server", "");
    const { signal } = new AbortController();
    const world = await fetchWorld({
      signal,
      onBusy: (reason) => showWaiting("The server is not ready yet", `${reason} This page will go on by itself.`),
    });
    const ways = await findWays(world);
    /** @param {import("./wire.js").TicketRequest} wish */
    const visit = (wish) => new Visit(world, ways, wish, lobby).join();
    const lobby = () => showLobby(world, visit);
    const note = takeNote();
    const back = note?.address === location.href && (await renewSeat(note, signal).catch(() => null));
    if (back) return visit({ ...note.wish, ticket: note.ticket });
    hideStatus();
    // The operator's own site may have taken a ticket for this player. It is a secret, so it leaves the address bar.
    const ticket = new URLSearchParams(location.hash.slice(1)).get("ticket");
    if (note && note.ticket !== ticket) freeSeat(note);
    if (!ticket) return lobby();
    history.replaceState(null, "", location.pathname + location.search);
    visit({ ticket });
  } catch (error) {
    showProblem(Problem.from(error), start);
  }
}

// A clicked button would keep the focus, and take the Space bar away from the game.
byId("menu").addEventListener(
  "click",
  ({ target, detail }) => detail && target instanceof HTMLButtonElement && target.blur(),
);
paintBackdrop(/** @type {HTMLCanvasElement} */ (byId("backdrop")));
start();
