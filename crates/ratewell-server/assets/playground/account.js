// What a key's calendar quotas say about money: overage, credits and past
// windows.

import { element, table } from "./dom.js";

/** @typedef {import("./api.js").Decision} Decision */

/** @type {(count: number) => string} */
const grouped = (count) => count.toLocaleString("en");

/** @type {(micros: number) => string} */
const time = (micros) =>
  new Date(micros / 1000).toLocaleString("en-GB", {
    dateStyle: "medium",
    timeStyle: "short",
  });

/** @type {(result: Decision) => boolean} */
export const isQuota = (result) => result.credits !== undefined;

/** @type {(quota: Decision) => HTMLElement} */
export function account({ name, overage = 0, credits = 0, history = [] }) {
  const rows = history.map((past) => [
    `${time(past.from)} to ${time(past.to)}`,
    ...[past.used, past.overage, past.credits_used].map(grouped),
  ]);
  const heads = [`Past windows of ${name}`, "Used", "Overage", "Credits used"];
  const balance = `${name}: overage ${grouped(overage)}, credits left ${grouped(credits)}`;
  return element(
    "div",
    ...(overage || credits ? [element("p", balance)] : []),
    ...(rows.length ? [table(heads, rows)] : []),
  );
}
