// How one key stands: whether it is denied, by what and until when.

import { call } from "./api.js";
import { element } from "./dom.js";
import { limitBar, limitNamed } from "./limits.js";
import { when } from "./time.js";

/** @typedef {import("./status.js").Usage} Usage */

/** @type {(subject: import("./status.js").Subject, plan?: string) => Promise<Usage>} */
export const usageOf = ({ rule, key }, plan) =>
  call("v1/usage", { rule, key, plan, explain: true });

/** @type {(usage: Usage) => boolean} */
export const isUnused = (usage) =>
  usage.reason !== "lockout" &&
  usage.results.every((result) => result.used === 0) &&
  usage.explanation.other_usage.length === 0;

/** @type {(usage: Usage) => boolean} */
const isKnown = (usage) => !usage.results.some((result) => result.degraded);

/** @type {(usage: Usage) => HTMLElement} */
export function verdict(usage) {
  const {
    allowed,
    reason,
    retry_after_ms: wait,
    results,
    unlimited,
    at,
  } = usage;
  const denying = results
    .filter((result) => !result.allowed)
    .map(({ name }) => limitNamed(usage, name)?.rate ?? name)
    .join(" and ");
  if (unlimited) return element("p.verdict.good", "✓ Not limited");
  if (allowed) {
    const text = denying
      ? `✓ Allowed only because the rule is a shadow. It is over ${denying}.`
      : "✓ Allowed";
    return element("p.verdict.good", text);
  }
  const what =
    reason === "blocked"
      ? "Blocked"
      : `${reason === "lockout" ? "Locked out" : "Denied"} by ${denying}`;
  const never =
    reason === "blocked"
      ? "It stays so until it is unblocked."
      : "No wait helps, since the cost is above the limit.";
  const until =
    reason === "concurrent"
      ? "It can pass when some of its work ends."
      : `It can pass ${when(wait ?? 0, at / 1000)}.`;
  return element(
    "p.verdict.bad",
    `✕ ${what}. ${wait === null ? never : until}`,
  );
}

/** @type {(usage: Usage) => string} */
function aboutPlan({ plan, explanation }) {
  const limits = plan === null ? "no plan" : `the plan ${plan}`;
  switch (explanation.plan_source) {
    case "override":
      return `An override puts it on ${limits}.`;
    case "denial":
      return `It was last denied under ${limits}, so that is shown.`;
    case "request":
      return `This is how it stands under ${limits}.`;
    case "assumed":
      return "Its plan is not known here, so this assumes that its requests name none.";
    default:
      return "";
  }
}

/**
 * @param {Usage} usage
 * @param {string[]} remarks What the look-up has to say.
 * @returns {HTMLElement}
 */
export function remarksOn(usage, remarks) {
  const [timezone, anchor] = usage.explanation.calendar_of_denial ?? [];
  const all = [
    ...remarks,
    aboutPlan(usage),
    anchor &&
      `Its windows run from ${anchor} in ${timezone}, as when it was last denied.`,
    !isKnown(usage) && "The store gave no answer, so its usage is not known.",
    isKnown(usage) &&
      isUnused(usage) &&
      !usage.unlimited &&
      usage.overrides.length === 0 &&
      "It has no usage. If you expected some, check its spelling.",
  ];
  return element("p.hint", all.filter(Boolean).join(" "));
}

/** @type {(usage: Usage) => HTMLElement[]} */
export function limitBars(usage) {
  if (!isKnown(usage) || (usage.unlimited && isUnused(usage))) return [];
  return usage.results.map((result) =>
    limitBar(result, limitNamed(usage, result.name)),
  );
}
