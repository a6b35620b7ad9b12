// What the last action did, with a way to undo it. It floats over the page, so
// that it moves nothing.

import { isOutage } from "./api.js";
import { byId, messageOf } from "./dom.js";
import { onePress } from "./repeats.js";

/**
 * @typedef {object} Outcome
 * @property {string} text In the past tense, so that it stays true.
 * @property {() => Promise<Outcome>} [undo]
 * @property {number | null} [endsIn] When the override that it is about ends.
 */

/** @type {(Outcome & {endsAt: number, isOfOutage: boolean}) | undefined} */
let shown;

function dismiss() {
  shown = undefined;
  byId("outcome").hidden = true;
}

/** @type {(outcome: Outcome, problem?: unknown) => void} */
export function tell(outcome, problem) {
  const endsAt = performance.now() + (outcome.endsIn ?? Infinity);
  shown = { ...outcome, endsAt, isOfOutage: isOutage(problem) };
  byId("outcome-text").textContent = outcome.text;
  byId("undo").hidden = !outcome.undo;
  byId("outcome").classList.toggle("failed", problem !== undefined);
  byId("outcome").hidden = false;
  byId("outcome").focus();
  dispatchEvent(new Event("acted"));
}

/** @type {(problem: unknown) => string} */
export function whyNotDone(problem) {
  return isOutage(problem)
    ? `${messageOf(problem)} The change was not confirmed, and may yet be made.`
    : messageOf(problem);
}

/** @param {() => Promise<Outcome>} action */
export function act(action) {
  return onePress(() =>
    action().then(tell, (problem) =>
      tell({ text: whyNotDone(problem) }, problem),
    ),
  );
}

/** @param {boolean} isWell Whether the server and its store have just answered. */
export function dropOutdatedOutcome(isWell) {
  if (
    shown &&
    (performance.now() > shown.endsAt || (isWell && shown.isOfOutage))
  )
    dismiss();
}

byId("undo").addEventListener("click", () => shown?.undo && act(shown.undo));
byId("dismiss").addEventListener("click", dismiss);
