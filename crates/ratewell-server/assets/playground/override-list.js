// The run-time overrides and blocks, as rows that can be searched.

import { ask } from "./action-dialog.js";
import { call } from "./api.js";
import {
  button,
  byId,
  element,
  field,
  formById,
  grouped,
  withData,
} from "./dom.js";
import { act } from "./outcome.js";
import { removeOverride, termsOf } from "./overrides.js";
import { patch } from "./patch.js";

/** @typedef {import("./status.js").Override} Override */

const [FIRST_PAGE, LATER_PAGE, MOST_SHOWN] = [10, 50, 1000];
const search = formById("override-search");

let wanted = FIRST_PAGE;
let mayChange = false;
let latestCall = 0;

/**
 * @param {Override} entry
 * @param {{mayOpen: boolean, mayChange: boolean}} offers
 * @returns {HTMLElement}
 */
export function overrideRow(entry, { mayOpen, mayChange }) {
  const { id, rule, key, key_id: handle, note, ignored } = entry;
  const about = element(
    "div.grow",
    element(
      "p",
      element("code", key),
      " ",
      element("span.hint", `under ${rule}`),
    ),
    element(entry.blocked ? "p.bad" : "p", termsOf(entry)),
    element("p.hint", element("bdi", note)),
    ignored ? element("p.hint", `It has no effect, since ${ignored}.`) : "",
  );
  const subject = {
    rule,
    shown: key,
    key: handle === null ? [key] : { id: handle },
  };
  const open = withData(button("Open", `Open ${key}`), {
    open: JSON.stringify(subject),
  });
  const label = entry.blocked ? "Unblock" : "Remove";
  const remove = withData(button(label, `${label} ${key}`), {
    remove: JSON.stringify(entry),
  });
  const row = element(
    "li.row",
    about,
    mayOpen && !ignored ? open : "",
    mayChange ? remove : "",
  );
  row.tabIndex = -1;
  return withData(row, { id });
}

/** @param {Override} entry */
export function remove(entry) {
  if (!entry.ignored) return void act(() => removeOverride(entry));
  // The server refuses an override that would have no effect, so there is no way back.
  const text = `${termsOf(entry)}. It has no effect now, and removing it cannot be undone.`;
  ask({
    title: `Remove the override of ${entry.key}`,
    fields: [],
    preview: async () => ({ parts: [element("p", text)] }),
    apply: () => removeOverride(entry),
  });
}

/** @type {(shown: number, total: number, text: string) => string} */
function summary(shown, total, text) {
  if (total === 0) return text ? "None matches that." : "There are none.";
  return shown < total
    ? `These are the newest ${grouped(shown)} of ${grouped(total)}.`
    : "";
}

/** @param {boolean} [isAdmin] Without it, the role is as it was. */
export async function drawOverrides(isAdmin = mayChange) {
  mayChange = isAdmin;
  const [text, thisCall] = [field(search, "text").value.trim(), ++latestCall];
  /** @type {{overrides: Override[], total: number} | undefined} */
  const found = await call("playground/search", { text, most: wanted }).catch(
    () => undefined,
  );
  if (thisCall !== latestCall) return;
  const { overrides, total } = found ?? { overrides: [], total: 0 };
  patch(
    byId("overrides"),
    overrides.map((entry) => overrideRow(entry, { mayOpen: true, mayChange })),
  );
  byId("overrides-summary").textContent = found
    ? summary(overrides.length, total, text)
    : "They cannot be read at the moment.";
  byId("more-overrides").hidden =
    overrides.length >= Math.min(total, MOST_SHOWN);
}

search.addEventListener("input", () => {
  wanted = FIRST_PAGE;
  void drawOverrides();
});
byId("more-overrides").addEventListener("click", async () => {
  const rows = byId("overrides").children;
  // The button may go, so the focus moves to the last row, which the new ones will follow.
  /** @type {HTMLElement} */ (rows[rows.length - 1]).focus();
  wanted = Math.min(wanted + LATER_PAGE, MOST_SHOWN);
  await drawOverrides();
});
