// "Watch": the operator's console. What it cannot confirm, it greys out and
// says so.

import { call } from "./api.js";
import {
  byId,
  element,
  field,
  formById,
  messageOf,
  whileShown,
} from "./dom.js";
import { drawFleet, drawHealth, noticesOf } from "./health.js";
import { drawLookup, openKey, refreshKey } from "./key-panel.js";
import { dropOutdatedOutcome } from "./outcome.js";
import { drawOverrides, remove } from "./override-list.js";
import { patch } from "./patch.js";
import { ignoreRepeatsIn } from "./repeats.js";
import { ruleCards } from "./rule-cards.js";
import { lengthOf } from "./time.js";

/** @typedef {import("./status.js").Status} Status */

/**
 * An answer takes a second while Redis hangs, and another passes before the
 * next call.
 */
const STALE_AFTER = 3500;
const view = byId("watch-view");

/** @type {Status | undefined} */
let status;
let heardAt = 0;
let failure = "";

function drawFreshness() {
  const age = performance.now() - heardAt;
  const isStale = failure !== "" || age > STALE_AFTER;
  view.classList.toggle("stale", isStale);
  const since = status
    ? ` What is below is from ${lengthOf(age)} ago, and is not live.`
    : "";
  const notices =
    isStale || !status
      ? [`${failure || "Waiting for the server."}${since}`]
      : noticesOf(status);
  patch(
    byId("notices"),
    notices.map((notice) => element("p", notice)),
  );
  if (status) drawHealth(status, isStale);
}

function drawRules() {
  if (status)
    patch(
      byId("rules"),
      ruleCards(status, field(formById("search"), "text").value),
    );
}

/** @returns {Promise<void>} */
export async function showRules() {
  try {
    status = /** @type {Status} */ (await call("v1/rules"));
    [heardAt, failure] = [performance.now(), ""];
  } catch (error) {
    failure = messageOf(error);
    return drawFreshness();
  }
  drawFreshness();
  drawFleet(status);
  drawLookup(status);
  drawRules();
  dropOutdatedOutcome(status.store.error === null);
  await drawOverrides(status.role === "admin");
}

ignoreRepeatsIn(view);
view.addEventListener("click", ({ target }) => {
  const clicked = /** @type {HTMLElement} */ (target);
  const pressed = /** @type {HTMLElement | null} */ (
    clicked.closest("[data-open], [data-remove]")
  );
  const isSelecting =
    !clicked.closest("button") && getSelection()?.isCollapsed === false;
  if (pressed?.dataset.remove) remove(JSON.parse(pressed.dataset.remove));
  if (pressed?.dataset.open && !isSelecting)
    openKey(JSON.parse(pressed.dataset.open));
});
addEventListener("acted", () => Promise.all([showRules(), refreshKey()]));
formById("search").addEventListener("input", drawRules);
whileShown("watch-view", 1000, showRules);
whileShown("watch-view", 1000, refreshKey);
whileShown("watch-view", 500, async () => drawFreshness());
