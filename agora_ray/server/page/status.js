/** The card that says what the page is waiting for, or what went wrong. */

import { byId, make, setText } from "./dom.js";

/** @import { Problem } from "./problems.js" */
/** @typedef {Record<string, () => void>} Actions Buttons by label. */

const card = byId("status");

/**
 * @param {string} title
 * @param {string} detail
 * @param {Actions} [actions]
 */
export function showWaiting(title, detail, actions = {}) {
  show("waiting", title, detail, actions);
}

/**
 * @param {Problem} problem
 * @param {() => void} retry
 * @param {Actions} [others]
 */
export function showProblem(problem, retry, others = {}) {
  show("problem", problem.title, problem.message, problem.retry ? { [problem.retry]: retry, ...others } : others);
  const first = card.querySelector("button");
  first?.classList.toggle("primary", problem.retry !== null);
  // A frozen game is still being played, and its Space bar must not press a button.
  if (problem.code !== "frozen") first?.focus();
}

export function hideStatus() {
  card.hidden = true;
}

/**
 * @param {"waiting" | "problem"} mood
 * @param {string} title
 * @param {string} detail
 * @param {Actions} actions
 */
function show(mood, title, detail, actions) {
  const row = byId("status-actions");
  const labels = Object.keys(actions);
  // Buttons outlive a change of text, so that a click or the focus survives each poll of the queue.
  if (row.textContent !== labels.join("")) row.replaceChildren(...labels.map((label) => make("button", "", label)));
  row.querySelectorAll("button").forEach((button, index) => (button.onclick = () => actions[labels[index]]()));
  setText(byId("status-title"), title);
  setText(byId("status-detail"), detail);
  card.className = mood;
  card.hidden = false;
}
