// The run-time overrides and blocks, as rows.

import { button, element, withData } from "./dom.js";
import { when } from "./time.js";

/** @typedef {import("./status.js").Override} Override */

/** @type {(entry: Override) => string} */
export function termsOf({ blocked, plan, limit, expires_in_ms: left }) {
  const limitText = typeof limit === "string" ? limit : JSON.stringify(limit);
  const what = blocked
    ? "Blocked"
    : plan === undefined
      ? `Limit ${limitText}`
      : `Plan ${plan}`;
  return `${what}, ${left === null ? "until it is removed" : `ending ${when(left)}`}`;
}

/**
 * @param {Override} entry
 * @param {{mayOpen: boolean, mayChange: boolean}} offers
 * @returns {HTMLElement}
 */
export function overrideRow(entry, { mayOpen, mayChange }) {
  const { id, rule, key, key_id: handle, note, ignored } = entry;
  const about = element(
    "div.grow",
    element("p", element("b", rule), " ", element("code", key)),
    element(entry.blocked ? "p.bad" : "p", termsOf(entry)),
    element("p.hint", element("bdi", note)),
    ignored ? element("p.hint", element("b", "Ignored: "), ignored) : "",
  );
  const open =
    mayOpen && handle && !ignored
      ? withData(button("Open", `Open ${key}`), { rule, handle })
      : "";
  const label = entry.blocked ? "Unblock" : "Remove";
  const remove = mayChange
    ? withData(button(label, `${label} ${key}`), { remove: id })
    : "";
  return withData(element("li.row", about, open, remove), { id });
}
