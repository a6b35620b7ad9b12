// "Watch": the operator's console. What it cannot confirm, it greys out and
// says so.

import { call } from "./api.js";
import {
  byId,
  element,
  fact,
  field,
  formById,
  messageOf,
  table,
  whileShown,
} from "./dom.js";
import { drawKeyForms, openKey, refreshKey } from "./key-panel.js";
import { overrideRow, termsOf } from "./override-list.js";
import { patch } from "./patch.js";
import { ruleCards } from "./rule-cards.js";
import { lengthOf } from "./time.js";

/** @typedef {import("./status.js").Status} Status */
/** @typedef {import("./status.js").Override} Override */

/**
 * An answer takes a second while Redis hangs, and another passes before the
 * next call.
 */
const STALE_AFTER = 3500;
const [FEW_OVERRIDES, MANY_OVERRIDES] = [10, 1000];

/** @type {Status | undefined} */
let status;
let heardAt = 0;
let failure = "";
let overridesShown = FEW_OVERRIDES;

/**
 * A digest is that of the rules file, and perhaps that of an Envoy config, which
 * no program has.
 * @type {(servers: {rules_digest: string}[]) => boolean}
 */
function haveOtherRules(servers) {
  const digests = servers.map((server) => server.rules_digest.split("-"));
  const ofRules = new Set(digests.map(([rules]) => rules));
  const ofEnvoy = new Set(digests.flatMap((parts) => parts.slice(1)));
  return ofRules.size > 1 || ofEnvoy.size > 1;
}

/** @type {(status: Status) => string[]} */
function noticesOf({ store, fleet, overrides }) {
  const failed = fleet.servers.filter(({ reload }) => reload?.error);
  const names = failed.map(({ name }) => name).join(", ");
  return [
    store.error &&
      `The store is down, so each rule's failure policy answers. ${messageOf(store.error)}.`,
    fleet.error &&
      `The other servers cannot be read, so the counts are this server's alone.`,
    failed.length > 0 &&
      `A reload failed on ${names}, so the old rules stay. ${messageOf(failed[0].reload?.error)}`,
    haveOtherRules(fleet.servers) &&
      "The servers and programs do not all have the same rules.",
    overrides.state === "loading" &&
      "This server has not been able to read the overrides, and decides without them.",
    overrides.state === "stale" &&
      "This server obeys the overrides that it last read, and may lack newer ones.",
  ].filter((notice) => typeof notice === "string");
}

function drawHealth() {
  const age = Date.now() - heardAt;
  const isStale = failure !== "" || age > STALE_AFTER;
  byId("watch-view").classList.toggle("stale", isStale);
  const since = status
    ? ` What is below is from ${lengthOf(age)} ago, and is not live.`
    : "";
  const notices =
    isStale || !status
      ? [`${failure || "Waiting for the server."}${since}`]
      : noticesOf(status);
  patch(
    byId("notices"),
    notices.map((notice) => element("p.problem", notice)),
  );
  if (!status) return;
  const [health, tone] = isStale
    ? ["? Unknown"]
    : status.store.error
      ? ["✕ Down", "bad"]
      : ["✓ Up", "good"];
  patch(byId("summary"), [
    fact("Store", status.store.name),
    fact("Health", health, tone),
    fact(
      "Servers",
      isStale || status.fleet.error ? "?" : status.fleet.servers.length,
    ),
    fact(
      "Overrides",
      status.overrides.state === "loading" ? "?" : status.overrides.count,
    ),
    fact("Your role", status.role),
  ]);
}

function drawRules() {
  if (status)
    patch(
      byId("rules"),
      ruleCards(status, field(formById("search"), "text").value),
    );
}

/** @param {Status} status */
async function drawOverrides({ overrides: { count }, role }) {
  const offers = { mayOpen: true, mayChange: role === "admin" };
  /** @type {Promise<{overrides: Override[]}>} */
  const page = call(`v1/overrides?limit=${overridesShown}`);
  const rows = await page.then(
    ({ overrides }) => overrides.map((entry) => overrideRow(entry, offers)),
    (error) => [element("li.problem", messageOf(error))],
  );
  patch(
    byId("overrides"),
    rows.length ? rows : [element("li.hint", "There are none.")],
  );
  byId("more-overrides").hidden =
    count <= overridesShown || overridesShown === MANY_OVERRIDES;
  byId("overrides-left-out").textContent =
    count > overridesShown
      ? `These are the newest ${overridesShown}. Look up a key to see its own.`
      : "";
}

/** @returns {Promise<void>} */
export async function showRules() {
  try {
    status = /** @type {Status} */ (await call("v1/rules"));
    [heardAt, failure] = [Date.now(), ""];
  } catch (error) {
    failure = messageOf(error);
    return drawHealth();
  }
  drawHealth();
  drawKeyForms(status);
  drawRules();
  const { servers } = status.fleet;
  const rows = servers.map(({ name, version, rules_digest: digest }) => [
    name,
    version,
    element("code", digest),
  ]);
  patch(byId("servers"), [table(["Server", "Version", "Rules"], rows)]);
  await drawOverrides(status);
}

/** @param {string} id */
async function remove(id) {
  /** @type {Promise<Override>} */
  const removed = call(`v1/overrides/${id}`, undefined, "DELETE");
  const told = await removed.then(
    (entry) =>
      element(
        "p.verdict",
        "Removed for ",
        element("code", entry.key),
        `: ${termsOf(entry)}.`,
      ),
    (error) => element("p.problem", messageOf(error)),
  );
  byId("outcome").replaceChildren(told);
  byId("outcome").focus();
  await Promise.all([showRules(), refreshKey()]);
}

byId("watch-view").addEventListener("click", ({ target }) => {
  const clicked = /** @type {HTMLElement} */ (target);
  const {
    rule,
    handle,
    remove: id,
  } = /** @type {HTMLElement | null} */ (
    clicked.closest("[data-handle], [data-remove]")
  )?.dataset ?? {};
  const isSelecting =
    !clicked.closest("button") && getSelection()?.isCollapsed === false;
  if (id) void remove(id);
  if (rule && handle && !isSelecting) {
    void openKey({ rule, key: { id: handle } });
    byId("key").focus();
    byId("key").scrollIntoView();
  }
});
byId("more-overrides").addEventListener("click", () => {
  overridesShown = MANY_OVERRIDES;
  void showRules();
});
formById("search").addEventListener("input", drawRules);
whileShown("watch-view", 1000, showRules);
whileShown("watch-view", 1000, refreshKey);
whileShown("watch-view", 500, async () => drawHealth());
