/** The server's HTTP routes. Every failure is a Problem. */

import { Problem } from "./problems.js";

/** @import { Seat, Ticket, TicketRequest, World } from "./wire.js" */

const TIMEOUT_MS = 30_000;
const POLL_MS = 1000;
const GONE = ["no_ticket", "seat_gone", "bad_token", "wrong_seat"];

/**
 * @typedef {object} Waiting Hears why an answer is taking time.
 * @property {AbortSignal} signal Gives up the wait.
 * @property {(reason: string) => void} onBusy
 * @property {(position: number) => void} [onQueued]
 */

/**
 * @param {Waiting} waiting
 * @returns {Promise<World>}
 */
export async function fetchWorld(waiting) {
  return (await whenReady(() => request("v1/world"), waiting)).json();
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
  const cancel = () => discard(path);
  if (waiting.signal.aborted) cancel();
  waiting.signal.throwIfAborted();
  waiting.signal.addEventListener("abort", cancel);
  try {
    while (ticket.state === "queued") {
      waiting.onQueued?.(ticket.position ?? 1);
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
  if (ticket.state !== "matched") throw new Problem("expired");
  return ticket;
}

/**
 * WHEP: trades an offer for an answer and the address of the connection.
 * @param {Seat} seat
 * @param {string} offer
 */
export async function sendOffer(seat, offer) {
  const headers = { ...authorization(seat), "Content-Type": "application/sdp" };
  const response = await request(seat.whep_url, { method: "POST", headers, body: offer }, true);
  const location = response.headers.get("Location");
  return { answer: await response.text(), location: location && new URL(location, response.url).href };
}

/**
 * Frees a seat at once, even while the page is closing.
 * @param {Seat} seat
 * @param {string | null} location Of its connection, if it has had one.
 */
export function freeSeat(seat, location) {
  if (location) discard(location, authorization(seat));
  else discard(ticketPath(seat));
}

/** @param {{ticket: string}} ticket */
function ticketPath(ticket) {
  return `v1/tickets/${encodeURIComponent(ticket.ticket)}`;
}

/** @param {Seat} seat */
function authorization(seat) {
  return { Authorization: `Bearer ${seat.token}` };
}

/**
 * A DELETE that may fail unheard, since the server reclaims silent seats and tickets by itself.
 * @param {string} url
 * @param {HeadersInit} [headers]
 */
function discard(url, headers) {
  fetch(url, { method: "DELETE", headers, keepalive: true }).catch(() => {});
}

/**
 * @param {string} url
 * @param {RequestInit} [options]
 * @param {boolean} [held] Whether it is about a ticket, which the server may no longer know.
 */
async function request(url, options = {}, held = false) {
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => null);
  if (!response || response.status === 502 || response.status === 504) throw new Problem("unreachable");
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  if (held && GONE.includes(body?.error?.code)) throw new Problem("expired");
  const reason = sentence(body?.error?.message ?? `it answered with status ${response.status}`);
  // A 404 that is not ours comes from a server that is starting.
  const busy = [429, 503].includes(response.status) || (response.status === 404 && !body?.error);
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
      if (error.code !== "busy" && !(patient && error.code === "unreachable")) throw error;
      waiting.onBusy(error.message);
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
