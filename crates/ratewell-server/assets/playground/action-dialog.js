// The dialog in which every action on a key is confirmed. It is made afresh for
// one key and one action, and shows what will change before anything does.

import { isOutage } from "./api.js";
import {
  byId,
  checkFields,
  element,
  formById,
  messageOf,
  showMistake,
  whileShown,
} from "./dom.js";
import { tell, whyNotDone } from "./outcome.js";
import { patch } from "./patch.js";
import { onePress } from "./repeats.js";

/**
 * @typedef {object} Foresight
 * @property {HTMLElement[]} parts What will change.
 * @property {string} [warning] Names any warnings among them, which must be on show before the action is done.
 * @property {boolean} [changesNothing]
 */
/**
 * @typedef {object} Action
 * @property {string} title It names the key, and is the text of the button too.
 * @property {boolean} [isHarsh]
 * @property {HTMLElement[]} fields
 * @property {(values: FormData) => Promise<Foresight>} preview
 * @property {(values: FormData) => Promise<import("./outcome.js").Outcome>} apply
 */

const TYPING_PAUSE = 300;
const dialog = /** @type {HTMLDialogElement} */ (byId("action"));
const form = formById("action-form");

/** @type {Action | undefined} */
let action;
/** @type {Foresight | undefined} */
let onShow;
let isRefused = false;
let isApplying = false;
let latestCall = 0;
let typingTimer = 0;

/**
 * The server starts a refusal with the name of the field at fault, or with "time"
 * for a length that it cannot read.
 * @param {unknown} problem
 */
function showRefusal(problem) {
  const message = messageOf(problem).replace(/^time /, "ttl ");
  const [, name, why] = /^(\w+):? (.*)$/s.exec(message) ?? [];
  const named = /** @type {HTMLInputElement[]} */ ([
    ...form.querySelectorAll(`[name="${name}"]`),
  ]);
  const input = named.find((it) => it.value !== it.defaultValue) ?? named[0];
  if (input) showMistake(input, why[0].toUpperCase() + why.slice(1));
  patch(
    byId("action-preview"),
    input ? [] : [element("p.problem", messageOf(problem))],
  );
}

/** @returns {Promise<Foresight | undefined>} Nothing if the action cannot be done as it stands. */
async function foresee() {
  const [asked, thisCall] = [action, ++latestCall];
  if (!asked || !form.checkValidity()) return undefined;
  /** @type {Foresight | Error} */
  const answer = await asked
    .preview(new FormData(form))
    .catch((problem) => problem);
  const foresight = answer instanceof Error ? undefined : answer;
  if (thisCall !== latestCall) return undefined;
  checkFields(form);
  [onShow, isRefused] = [foresight, !foresight && !isOutage(answer)];
  if (foresight) patch(byId("action-preview"), foresight.parts);
  else showRefusal(answer);
  return foresight;
}

/**
 * On a small screen, Enter can be pressed in a field while the preview is out of sight.
 * @type {(part: HTMLElement) => boolean}
 */
function isInSight(part) {
  return (
    part.getBoundingClientRect().bottom <= dialog.getBoundingClientRect().bottom
  );
}

/** @param {string} text */
function sayNotDone(text) {
  byId("action-failure").textContent = text;
  byId("action-failure").scrollIntoView({ block: "nearest" });
}

/** @param {Action} asked */
async function confirm(asked) {
  const seenWarning = isInSight(byId("action-preview"))
    ? onShow?.warning
    : undefined;
  byId("action-failure").textContent = "";
  const foresight = checkFields(form) ? undefined : await foresee();
  /** @type {HTMLElement | null} */ (
    form.querySelector(":has(+ .mistake)")
  )?.focus();
  if (!foresight || foresight.changesNothing) return;
  if (foresight.warning && foresight.warning !== seenWarning)
    return sayNotDone(
      "Nothing was done yet. Read the warning, and confirm again.",
    );
  try {
    const outcome = await asked.apply(new FormData(form));
    if (action === asked) dialog.close();
    tell(outcome);
  } catch (problem) {
    if (action === asked) sayNotDone(whyNotDone(problem));
    else tell({ text: whyNotDone(problem) }, problem);
  }
}

/** @param {Action} asked */
export function ask(asked) {
  [action, onShow, isRefused] = [asked, undefined, false];
  byId("action-title").textContent = byId("confirm").textContent = asked.title;
  byId("confirm").className = asked.isHarsh ? "harsh" : "primary";
  byId("action-fields").replaceChildren(...asked.fields);
  byId("action-preview").replaceChildren();
  byId("action-failure").textContent = "";
  dialog.showModal();
  if (asked.fields.length === 0) byId("cancel").focus();
  void foresee();
}

form.addEventListener("input", () => {
  latestCall += 1;
  form.querySelector(".mistake")?.remove();
  clearTimeout(typingTimer);
  typingTimer = setTimeout(foresee, TYPING_PAUSE);
});
form.addEventListener("submit", async () => {
  const asked = action;
  if (!asked || isApplying) return;
  clearTimeout(typingTimer);
  isApplying = true;
  await onePress(() => confirm(asked)).finally(() => (isApplying = false));
});
byId("cancel").addEventListener("click", () => dialog.close());
dialog.addEventListener("close", () => {
  if (dialog.open) return;
  action = undefined;
  latestCall += 1;
});
// An open dialog would make the other views, and the request for a token, inert.
addEventListener("hashchange", () => dialog.close());
whileShown("watch-view", 1000, async () => {
  if (!isApplying && !isRefused) await foresee();
});
