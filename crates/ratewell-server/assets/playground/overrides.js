// Run-time overrides and blocks: their words, and setting, removing and
// restoring them.

import { call } from "./api.js";
import { lengthOf, when } from "./time.js";

/** @typedef {import("./outcome.js").Outcome} Outcome */
/** @typedef {import("./status.js").Override} Override */
/** @typedef {import("./status.js").Preview} Preview */

/** @type {(limit: unknown) => string} */
function writtenLimit(limit) {
  if (Array.isArray(limit)) return limit.map(writtenLimit).join(" and ");
  if (typeof limit !== "object" || limit === null) return String(limit);
  const { rate, concurrent, ...options } =
    /** @type {Record<string, unknown>} */ (limit);
  const words = Object.entries(options).map(
    ([name, value]) => `${name} ${[value].flat().join(" then ")}`,
  );
  const count = rate ?? `${concurrent} concurrent`;
  return words.length ? `${count} (${words.join(", ")})` : `${count}`;
}

/** @type {(entry: Override) => string} */
function whatOf({ blocked, plan, limit, timezone, anchor }) {
  if (blocked) return "Blocked";
  return [
    plan === undefined ? `Limit ${writtenLimit(limit)}` : `Plan ${plan}`,
    timezone && `time zone ${timezone}`,
    anchor && `anchor ${anchor}`,
  ]
    .filter(Boolean)
    .join(", ");
}

/** @type {(entry: Override) => string} */
export function termsOf(entry) {
  const { expires_at: end, expires_in_ms: left } = entry;
  return end === null || left === null
    ? `${whatOf(entry)}, until it is removed`
    : `${whatOf(entry)}, ending ${when(left, Date.parse(end) - left)}`;
}

/** @type {(entry: Override) => string} */
const whose = ({ key, rule }) => `${key} under ${rule}`;

/**
 * What a change would do. It sets nothing.
 * @param {object} change As `/v1/overrides` takes it.
 * @param {string} [plan] The plan that the key's requests name.
 * @returns {Promise<Preview>}
 */
export function preview(change, plan) {
  return call("playground/preview", { change, plan });
}

/** @type {(entry: Override, ttl: number | null) => object} */
function changeFor(entry, ttl) {
  const {
    rule,
    key,
    key_id: id,
    blocked,
    limit,
    plan,
    timezone,
    anchor,
    note,
  } = entry;
  return {
    ...{ rule, blocked, limit, plan, timezone, anchor, note },
    key: id === null ? key : { id },
    ttl: ttl === null ? undefined : `${Math.ceil(ttl)}ms`,
  };
}

/** @type {(entry: Override) => Promise<Override>} */
const deleteEntry = ({ id }) => call(`v1/overrides/${id}`, undefined, "DELETE");

/**
 * @param {Override | undefined} before What the key had of this kind.
 * @param {Override | undefined} after What it has had since the action.
 * @returns {() => Promise<Outcome>}
 */
function undoing(before, after) {
  const [doneAt, entry] = [
    performance.now(),
    /** @type {Override} */ (after ?? before),
  ];
  return async () => {
    const present = (await preview(changeFor(entry, entry.expires_in_ms)))
      .standing;
    if (present?.created_at !== after?.created_at)
      throw new Error(
        `Nothing was undone, because ${whose(entry)} has been changed again.`,
      );

    const ttl = before?.expires_in_ms ?? null;
    const left = ttl === null ? null : ttl - (performance.now() - doneAt);
    const restores = before !== undefined && (left === null || left > 0);
    // A shorter block never replaces a longer one, so the longer one has to go first.
    if (after && (after.blocked || !restores)) await deleteEntry(after);
    if (restores) await call("v1/overrides", changeFor(before, left));
    return { text: `Undid the last change to ${whose(entry)}.` };
  };
}

/** @type {(change: object) => Promise<Outcome>} */
export async function setOverride(change) {
  /** @type {Override & {replaced?: Override, kept?: boolean, warning?: string}} */
  const entry = await call("v1/overrides", change);
  const { expires_in_ms: endsIn, replaced, kept, warning } = entry;
  if (kept)
    return {
      text: `Nothing was changed, because ${whose(entry)} had a longer block.`,
    };
  const length =
    endsIn === null ? "until it is removed" : `for ${lengthOf(endsIn)}`;
  const done = entry.blocked
    ? `Blocked ${whose(entry)} ${length}.`
    : `Changed ${whose(entry)}: ${whatOf(entry)}, ${length}.`;
  const text = warning ? `${done} Note that ${warning}.` : done;
  return { text, endsIn, undo: undoing(replaced, entry) };
}

/**
 * A key can have one block that ends and one that does not.
 * @type {(block: Override) => Promise<Override | null>}
 */
function otherBlock(block) {
  const ofOtherKind = changeFor(block, block.expires_at === null ? 1 : null);
  return preview(ofOtherKind).then(
    ({ standing }) => standing,
    () => null,
  );
}

/** @type {(entry: Override) => Promise<Outcome>} */
export async function removeOverride(entry) {
  const removed = await deleteEntry(entry);
  const left = removed.blocked && (await otherBlock(removed));
  const still = left ? ` It still has another block. ${termsOf(left)}.` : "";
  return {
    text: `Removed from ${whose(removed)}: ${whatOf(removed)}.${still}`,
    endsIn: removed.expires_in_ms,
    undo: removed.ignored ? undefined : undoing(removed, undefined),
  };
}
