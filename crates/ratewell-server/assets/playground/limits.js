// A limit in words, and a key's usage of it as a bar.

import { element, grouped, shape, table, withData } from "./dom.js";
import { instant, when } from "./time.js";

/** @typedef {import("./api.js").Decision} Decision */
/** @typedef {import("./status.js").Limit} Limit */

/** The `limit` of a quota that an override has lifted. */
const NO_LIMIT = 1e12;

/** @type {(result: Decision) => boolean} */
export const isQuota = (result) => result.credits !== undefined;

/** @type {(usage: import("./status.js").Usage, name?: string) => Limit | undefined} */
export const limitNamed = (usage, name) =>
  usage.explanation.limits.find((it) => it.name === name);

/**
 * The algorithm is named only where it is not the one that the rate gets anyway.
 * @type {(limit: Limit) => string}
 */
export function limitText({
  rate,
  algorithm,
  limit,
  timezone,
  lockout,
  prefetch,
}) {
  if (rate.startsWith("unlimited")) return rate;
  const isPlain =
    ["concurrent", "sliding-slices"].includes(algorithm) || timezone;
  const options = [
    algorithm.endsWith("bucket") && `burst ${grouped(limit)}`,
    timezone,
    lockout && `lock-out ${lockout.join(", then ")}`,
    prefetch && `prefetch ${prefetch}`,
  ];
  return [isPlain ? rate : `${rate} ${algorithm}`, ...options]
    .filter(Boolean)
    .join(", ");
}

/** @type {(result: Decision, limit?: Limit) => string} */
function renewal({ used, reason, reset_after_ms: wait, at }, limit) {
  if (limit?.algorithm === "concurrent")
    return "A slot comes back when its work ends.";
  // Under a block the server gives the block's wait, and not the limit's own.
  if (reason === "blocked" && used > 0) return "";
  if (used === 0) return "None of it is used.";
  const time = when(wait, at / 1000, limit?.timezone);
  return limit?.timezone ? `Renews ${time}.` : `All of it is back ${time}.`;
}

/** @type {(quota: Decision, zone?: string) => HTMLElement[]} */
function account({ overage = 0, credits = 0, history = [], at }, zone) {
  const rows = history.map((past) => [
    [past.from, past.to]
      .map((time) => instant(time / 1000, at / 1000, zone))
      .join(" to "),
    ...[past.used, past.overage, past.credits_used].map(grouped),
  ]);
  return [
    element(
      "p.hint",
      `Credits left: ${grouped(credits)}. Overage: ${grouped(overage)}.`,
    ),
    ...(rows.length
      ? [table(["Past window", "Used", "Overage", "Credits"], rows)]
      : []),
  ];
}

/** @type {(result: Decision, limit?: Limit) => HTMLElement} */
export function limitBar(result, limit) {
  const { name = "", used, remaining, limit: most } = result;
  const figures =
    most === NO_LIMIT
      ? `${grouped(used)} used, with no limit`
      : `${grouped(used)} of ${grouped(most)} used`;
  const isSpent = used >= most && remaining === 0;
  const bar = shape("svg", {
    class: isSpent ? "bar spent" : "bar",
    role: "img",
    "aria-label": figures,
  });
  const percent =
    most === NO_LIMIT ? 0 : Math.min(100, (100 * used) / Math.max(most, 1));
  bar.append(shape("rect", { width: `${percent}%`, height: "100%" }));
  const title = element(
    "div.row.spread",
    element("b", limit ? limitText(limit) : name),
    element("span", figures),
  );
  const parts = [title, bar, element("p.hint", renewal(result, limit))];
  if (isQuota(result)) parts.push(...account(result, limit?.timezone));
  return withData(element("div.limit", ...parts), { id: name });
}
