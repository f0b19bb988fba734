/** Starts the page: checks the browser, learns the world, opens the lobby. */

import { fetchWorld } from "./api.js";
import { paintBackdrop } from "./backdrop.js";
import { byId } from "./dom.js";
import { showLobby } from "./lobby.js";
import { Problem } from "./problems.js";
import { hideStatus, showProblem, showWaiting } from "./status.js";
import { checkBrowser } from "./stream.js";
import { Visit } from "./visit.js";

async function start() {
  try {
    checkBrowser();
    showWaiting("Reaching the server", "");
    const world = await fetchWorld({
      signal: new AbortController().signal,
      onBusy: (reason) => showWaiting("The server is not ready yet", `${reason} This page will go on by itself.`),
    });
    const lobby = () => showLobby(world, (wish) => new Visit(world, wish, lobby).join());
    hideStatus();
    // The operator's own site may have taken a ticket for this player. It is a secret, so it leaves the address bar.
    const ticket = new URLSearchParams(location.hash.slice(1)).get("ticket");
    if (!ticket) return lobby();
    history.replaceState(null, "", location.pathname + location.search);
    new Visit(world, { ticket }, lobby).join();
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
