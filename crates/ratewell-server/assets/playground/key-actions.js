// The list of what an operator can do to a key, and the two actions on its usage:
// granting credits, and a reset.

import { call } from "./api.js";
import { element, grouped, input, option, select, typed } from "./dom.js";
import { usageOf } from "./key-view.js";
import { isQuota, limitNamed } from "./limits.js";
import { block, changeLimits, moveToPlan } from "./override-actions.js";

/** @typedef {import("./action-dialog.js").Action} Action */
/** @typedef {import("./status.js").Usage} Usage */
/**
 * @typedef {object} Case A key as it stood when its action was chosen.
 * @property {import("./status.js").Subject} subject
 * @property {import("./status.js").Rule} [rule] Envoy's limits have none.
 * @property {Usage} [usage] A network has none, and nor has a key while the store is down.
 * @property {import("./status.js").Override[]} overrides
 * @property {string} [plan] The plan that its requests are taken to name.
 */

/** @type {(about: Case) => Action} */
function grantCredits(about) {
  const {
    subject: { rule, key, shown },
    usage,
    plan,
  } = about;
  const quotas =
    usage?.results
      .filter(isQuota)
      .map(({ name = "" }) => option(name, limitNamed(usage, name)?.rate)) ??
    [];
  return {
    title: `Grant credits to ${shown}`,
    fields: [
      select("Quota", "name", quotas),
      input("Credits (negative to take back)", {
        name: "amount",
        type: "number",
        required: true,
      }),
      input("Id, such as an order number", {
        name: "id",
        maxLength: 256,
        required: true,
      }),
    ],
    async preview(values) {
      const { results } = await usageOf(about.subject, about.plan);
      const now =
        results.find(({ name }) => name === typed(values, "name"))?.credits ??
        0;
      const then = Math.max(0, now + Number(typed(values, "amount")));
      const text = `Its credits will go from ${grouped(now)} to ${grouped(then)}, unless this id was granted before.`;
      return { parts: [element("p", text)] };
    },
    async apply(values) {
      const [name, id, amount] = [
        typed(values, "name"),
        typed(values, "id"),
        Number(typed(values, "amount")),
      ];
      /** @type {{granted: boolean, credits: number}} */
      const { granted, credits } = await call("v1/grant", {
        rule,
        key,
        plan,
        name,
        id,
        amount,
      });
      const text = granted
        ? `Changed the credits of ${shown} to ${grouped(credits)}.`
        : `Nothing was changed, because ${id} was granted to ${shown} before.`;
      return { text };
    },
  };
}

/**
 * All that a reset clears, which is also the usage under the key's other plans.
 * @type {(usage: Usage) => string[]}
 */
function clearedBy(usage) {
  const own = usage.results.map(({ name, used, reason }) => ({
    limit: limitNamed(usage, name)?.rate ?? name,
    used,
    locked_out: reason === "lockout",
  }));
  return [...own, ...usage.explanation.other_usage].flatMap(
    ({ limit, used, locked_out: isLockedOut }) => [
      ...(used > 0 ? [`${grouped(used)} used under ${limit}`] : []),
      ...(isLockedOut ? [`the lock-out under ${limit}`] : []),
    ],
  );
}

/** @type {(about: Case) => Action} */
function resetUsage(about) {
  const { rule, key, shown } = about.subject;
  /** @type {string[]} */
  let cleared = [];
  return {
    title: `Reset the usage of ${shown}`,
    isHarsh: true,
    fields: [],
    async preview() {
      const usage = await usageOf(about.subject, about.plan);
      cleared = clearedBy(usage);
      const parts = [
        element("p", cleared.length ? "This clears:" : "It has no usage now."),
        element("ul", ...cleared.map((it) => element("li", it))),
        element(
          "p",
          "Its earlier offences are forgotten too. Blocks, overrides, credits and past windows stay.",
        ),
        element("p.problem", "This cannot be undone."),
      ];
      return { parts, warning: "no undo" };
    },
    async apply() {
      await call("v1/reset", { rule, key });
      const what = cleared.length
        ? `That cleared ${cleared.join(", and ")}.`
        : "It had no usage.";
      return { text: `Reset ${shown} under ${rule}. ${what}` };
    },
  };
}

/**
 * Each action by the text of its button, with whether a case has it.
 * @type {[string, (about: Case) => Action, (about: Case) => boolean][]}
 */
export const ACTIONS = [
  ["Change limits", changeLimits, ({ rule }) => rule !== undefined],
  [
    "Move to a plan",
    moveToPlan,
    ({ rule }) => Object.keys(rule?.plans ?? {}).length > 0,
  ],
  [
    "Grant credits",
    grantCredits,
    ({ rule, usage }) => Boolean(rule && usage?.results.some(isQuota)),
  ],
  ["Reset usage", resetUsage, ({ usage }) => usage !== undefined],
  ["Block", block, ({ rule }) => rule !== undefined],
];
