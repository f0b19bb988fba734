/** The server's HTTP routes. Every failure is a Problem. */

import { Problem } from "./problems.js";

/** @import { Queued, Room, Seat, Ticket, TicketRequest, World } from "./wire.js" */

const TIMEOUT_MS = 30_000;
const POLL_MS = 1000;
const [RENEW_MS, RENEW_TIMEOUT_MS] = [700, 4000]; // A browser keeps six requests open to one host.
const GONE = ["no_ticket", "seat_gone", "bad_token", "wrong_seat"];

/** What this page calls itself, to tell its own connection from another tab's. */
export const CLIENT = crypto.getRandomValues(new Uint32Array(2)).join("-");

/**
 * @typedef {object} Waiting Hears why an answer is taking time.
 * @property {AbortSignal} signal Gives up the wait.
 * @property {(problem: Problem) => void} onBusy
 * @property {(ticket: Queued) => void} [onQueued]
 */

/**
 * @param {Waiting} waiting
 * @returns {Promise<World>}
 */
export async function fetchWorld(waiting) {
  return (await whenReady(() => request("v1/world"), waiting)).json();
}

/**
 * @param {string} room
 * @param {{environment?: string}} [choice] Its host's.
 * @returns {Promise<Room>}
 */
export async function fetchRoom(room, choice) {
  const put = choice && { method: "PUT", body: JSON.stringify(choice) };
  return (await request(`v1/room?${new URLSearchParams({ name: room })}`, put)).json();
}

/**
 * Takes a ticket and waits in the queue for as long as it takes. Giving up cancels the ticket.
 * @param {TicketRequest} wish
 * @param {Waiting} waiting
 * @returns {Promise<Seat>}
 */
export async function takeSeat(wish, waiting) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(wish) };
  const issued = wish.ticket && ticketPath({ ticket: wish.ticket });
  const take = () => (issued ? request(issued, {}, true) : request("v1/tickets", post));
  /** @type {Ticket} */
  let ticket = await (await whenReady(take, waiting)).json();
  const path = ticketPath(ticket);
  const cancel = () => freeSeat(ticket);
  if (waiting.signal.aborted) cancel();
  waiting.signal.throwIfAborted();
  waiting.signal.addEventListener("abort", cancel);
  try {
    while (ticket.state === "queued") {
      waiting.onQueued?.(ticket);
      await pause(POLL_MS, waiting.signal);
      ticket = await (await whenReady(() => request(path, {}, true), waiting, true)).json();
      waiting.signal.throwIfAborted();
    }
  } catch (error) {
    if (!waiting.signal.aborted) cancel();
    throw error;
  } finally {
    waiting.signal.removeEventListener("abort", cancel);
  }
  return seatOf(ticket);
}

/**
 * The seat as it is now, with fresh TURN credentials.
 * @param {{ticket: string}} seat
 * @param {AbortSignal} signal
 */
export async function renewSeat(seat, signal) {
  return seatOf(await fetchTicket(seat, signal));
}

/** @param {Ticket} ticket */
function seatOf(ticket) {
  if (ticket.state === "matched") return ticket;
  throw new Problem(("cause" in ticket && ticket.cause) || "cancelled");
}

/**
 * It keeps asking while there is no answer. Each request starts beside the earlier ones, since one that was made
 * during an outage may wait for seconds after it.
 * @param {{ticket: string}} seat
 * @param {AbortSignal} signal
 * @returns {Promise<Ticket>}
 */
export function fetchTicket(seat, signal) {
  signal.throwIfAborted();
  const done = new AbortController();
  const asking = new Promise((resolve, reject) => {
    const ask = () =>
      request(ticketPath(seat), { cache: "no-store" }, true, RENEW_TIMEOUT_MS)
        .then((response) => response.json())
        .then(resolve, (error) => ["unreachable", "busy"].includes(error.code) || reject(error));
    const timer = setInterval(ask, RENEW_MS);
    done.signal.onabort = () => clearInterval(timer);
    signal.addEventListener("abort", () => reject(signal.reason), { signal: done.signal });
    ask();
  });
  return asking.finally(() => done.abort());
}

/**
 * WHEP: trades an offer for an answer.
 * @param {Seat} seat
 * @param {string} offer
 */
export async function sendOffer(seat, offer) {
  const headers = { Authorization: `Bearer ${seat.token}`, "Content-Type": "application/sdp" };
  return (await request(seatPath(seat.whep_url), { method: "POST", headers, body: offer }, true)).text();
}

/**
 * Frees a seat or a place in the queue, even while the page is closing. If that fails, it lapses by itself.
 * @param {{ticket: string}} ticket
 */
export function freeSeat(ticket) {
  fetch(ticketPath(ticket), { method: "DELETE", keepalive: true }).catch(() => {});
}

/**
 * One of a seat's URLs, relative to the page. A proxy may serve the page under a path that the server does not know.
 * @param {string} url
 */
export function seatPath(url) {
  return `${url.slice(url.lastIndexOf("v1/sessions/"))}?client=${CLIENT}`;
}

/** @param {{ticket: string}} ticket */
function ticketPath(ticket) {
  return `v1/tickets/${encodeURIComponent(ticket.ticket)}`;
}

/**
 * @param {string} url
 * @param {RequestInit} [options]
 * @param {boolean} [held] Whether it is about a ticket, which the server may no longer know.
 * @param {number} [timeoutMs]
 */
async function request(url, options = {}, held = false, timeoutMs = TIMEOUT_MS) {
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(timeoutMs) }).catch(() => null);
  if (!response || response.status === 502 || response.status === 504) throw new Problem("unreachable");
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  // The ticket tells why a seat has gone, and a lost connection leads to asking for it.
  if (held && GONE.includes(body?.error?.code)) throw new Problem(body.error.code === "no_ticket" ? "unknown" : "lost");
  if (["no_codec", "no_ports"].includes(body?.error?.code)) throw new Problem("failed");
  // A 404 that is not ours comes from a server that is starting.
  const busy = [429, 503].includes(response.status) || (response.status === 404 && !body?.error);
  const reason = sentence(body?.error?.message ?? (busy ? "it is starting" : `it answered with status ${response.status}`));
  if (["full", "no_game"].includes(body?.error?.code)) throw new Problem("full", reason);
  throw new Problem(busy ? "busy" : response.status >= 500 ? "unexpected" : "refused", reason);
}

/**
 * Repeats a request for as long as the server says that it is not ready.
 * @param {() => Promise<Response>} attempt
 * @param {Waiting} waiting
 * @param {boolean} [patient] Also while it cannot be reached, since a place in the queue outlives a restart.
 */
async function whenReady(attempt, waiting, patient = false) {
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      waiting.signal.throwIfAborted();
      if (!(error instanceof Problem)) throw error;
      if (!["busy", "full"].includes(error.code) && !(patient && error.code === "unreachable")) throw error;
      waiting.onBusy(error);
      await pause(POLL_MS, waiting.signal);
    }
  }
}

/**
 * @param {number} milliseconds
 * @param {AbortSignal} signal
 */
export async function pause(milliseconds, signal) {
  await new Promise((resolve) => setTimeout(resolve, milliseconds));
  signal.throwIfAborted();
}

/** @param {string} text */
function sentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.!?]$/.test(text) ? "" : ".");
}
