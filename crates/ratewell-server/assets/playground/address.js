// A view's settings live in the address, as in `#try?kind=quota&quota=5`, so
// that it can be reloaded or shared. Browsers never send that part to a server.
// A key that Watch looks up stays out of it, since it may be a secret.

import { isKnownZone } from "./time.js";

/** @typedef {HTMLInputElement | HTMLSelectElement} Setting */

/** @type {(view: string) => Setting[]} */
function settingsOf(view) {
  const found = document.querySelectorAll(
    `#${view}-view [data-in-address] :is(input, select)`,
  );
  return /** @type {Setting[]} */ ([...found]);
}

/** @type {(setting: Setting) => string} */
function defaultOf(setting) {
  return setting instanceof HTMLSelectElement
    ? setting.options[0].value
    : setting.defaultValue;
}

/**
 * @returns {string} The view that the address names, which may be no view's
 *   name.
 */
export function viewInAddress() {
  return location.hash.slice(1).split("?")[0];
}

/** @type {(view: string) => HTMLAnchorElement} */
export function linkTo(view) {
  return /** @type {HTMLAnchorElement} */ (
    document.querySelector(`nav a[data-view="${view}"]`)
  );
}

/**
 * A value that its field cannot hold leaves the field empty, which the form
 * then reports.
 * @param {string} view
 */
export function readAddress(view) {
  const given = new URLSearchParams(location.hash.replace(/^[^?]*/, ""));
  for (const setting of settingsOf(view)) {
    const value = given.get(setting.name) ?? defaultOf(setting);
    setting.value = value;
    // A browser lists one name for each zone, though it knows others such as Asia/Kolkata.
    if (setting.name === "timezone" && !setting.value && isKnownZone(value))
      setting.append(new Option(value, value, false, true));
  }
  linkTo(view).hash = location.hash.includes("?") ? `${view}?${given}` : view;
}

/** @param {string} view */
export function writeAddress(view) {
  const changed = settingsOf(view).filter(
    (setting) => !setting.disabled && setting.value !== defaultOf(setting),
  );
  const query = new URLSearchParams(
    changed.map((setting) => [setting.name, setting.value]),
  );
  linkTo(view).hash = changed.length ? `${view}?${query}` : view;
  history.replaceState(null, "", linkTo(view).href);
}
