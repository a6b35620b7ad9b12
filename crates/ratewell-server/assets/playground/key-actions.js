// What an operator can do to a key or a network: each action's fields, what it
// says it will change, and the call that does it.

import { call } from "./api.js";
import { element, grouped, input, select, table } from "./dom.js";
import { isQuota, limitText } from "./limits.js";
import { preview, setOverride, termsOf } from "./overrides.js";

/** @typedef {import("./action-dialog.js").Action} Action */
/** @typedef {import("./action-dialog.js").Foresight} Foresight */
/** @typedef {import("./status.js").Limit} Limit */
/** @typedef {import("./status.js").Preview} Preview */
/** @typedef {import("./status.js").Usage} Usage */
/**
 * @typedef {object} Case A key as it stood when its action was chosen.
 * @property {import("./status.js").Subject} subject
 * @property {import("./status.js").Rule} [rule] Envoy's limits have none.
 * @property {Usage} [usage] A network has none, and nor has a key while the store is down.
 * @property {import("./status.js").Override[]} overrides
 * @property {string} [plan] The plan that its requests are taken to name.
 */

/** @type {(values: FormData, name: string) => string} */
const typed = (values, name) => String(values.get(name) ?? "").trim();

/** @type {(ttl: string) => HTMLElement[]} */
const lengthAndNote = (ttl) => [
  input("For (30min, 7d; empty for no end)", {
    name: "ttl",
    defaultValue: ttl,
  }),
  input("Note", { name: "note", maxLength: 250 }),
];

/** @type {(preview: Preview) => HTMLElement} */
function limitsTable({ before, after }) {
  const names = [...new Set([...before, ...after].map(({ name }) => name))];
  const rows = names.map((name) => {
    const [now, then] = [before, after].map((limits) => {
      const limit = limits.find((it) => it.name === name);
      return limit ? limitText(limit) : "No limit";
    });
    return [now, now === then ? "The same" : element("b", then)];
  });
  return table(["Now", "After this"], rows);
}

/** @type {(preview: Preview) => Foresight} */
function foresightOf(foreseen) {
  const { entry, standing, kept, plan_after: plan } = foreseen;
  if (kept && standing) {
    const text = `It has a longer block, which stays: ${termsOf(standing)}. To shorten that, unblock it first.`;
    return { parts: [element("p.problem", text)], changesNothing: true };
  }
  const note = standing?.note ? `, with the note “${standing.note}”` : "";
  const parts = [
    element(
      "p",
      element("b", `${termsOf(entry)}.`),
      entry.blocked ? ` Every request under ${entry.rule} will be denied.` : "",
    ),
    !entry.blocked && limitsTable(foreseen),
    standing &&
      element("p.problem", `This replaces: ${termsOf(standing)}${note}.`),
    entry.ignored &&
      element("p.problem", `It will have no effect, since ${entry.ignored}.`),
    entry.plan &&
      plan !== entry.plan &&
      element(
        "p.problem",
        `A temporary move keeps it on the plan ${plan} until that ends.`,
      ),
  ];
  return {
    parts: parts.filter((part) => part instanceof HTMLElement),
    loses: standing?.created_at,
  };
}

/**
 * @param {Case} about
 * @param {(values: FormData) => object | undefined} termsIn Nothing until there is a change.
 * @returns {Pick<Action, "preview" | "apply">}
 */
function overriding({ subject: { rule, key }, plan }, termsIn) {
  /** @type {(values: FormData) => object} */
  const changeIn = (values) => ({
    ...{ rule, key, ...termsIn(values) },
    ttl: typed(values, "ttl") || undefined,
    note: typed(values, "note"),
  });
  const unchanged = {
    parts: [element("p.hint", "Nothing is changed yet.")],
    changesNothing: true,
  };
  return {
    preview: async (values) =>
      termsIn(values)
        ? foresightOf(await preview(changeIn(values), plan))
        : unchanged,
    apply: (values) => setOverride(changeIn(values)),
  };
}

/**
 * The key's own override that a new one would replace, along with all that it says.
 * @type {(about: Case, kind: "limit" | "plan", values: FormData) => import("./status.js").Override | undefined}
 */
function replacedBy({ subject, overrides }, kind, values) {
  const isLasting = typed(values, "ttl") === "";
  return overrides.find(
    (it) =>
      it.key === subject.shown &&
      it[kind] !== undefined &&
      (it.expires_at === null) === isLasting,
  );
}

/** @type {(about: Case) => Action} */
function block(about) {
  return {
    title: `Block ${about.subject.shown}`,
    isHarsh: true,
    fields: lengthAndNote("1h"),
    ...overriding(about, () => ({ blocked: true })),
  };
}

/** @type {(about: Case) => Action} */
function changeLimits(about) {
  const { rule, usage } = about;
  const ofPlan = (usage?.plan ? rule?.plans[usage.plan] : rule?.limits) ?? [];
  const present = (usage?.explanation.limits ?? ofPlan).map(({ rate }) => rate);
  // A limit that is left as its plan has it stays out, so that it still follows the plan.
  const asPlanned = present.filter((rate) =>
    ofPlan.some((it) => it.rate === rate),
  );
  /** @type {(values: FormData) => object | undefined} */
  const termsIn = (values) => {
    const {
      limit: earlier,
      timezone,
      anchor,
    } = replacedBy(about, "limit", values) ?? {};
    /** @type {(rate: string) => unknown} */
    const withItsOptions = (rate) =>
      [earlier].flat().find((it) => Object(it).rate === rate) ?? rate;
    const rates = values.getAll("limit").map((rate) => String(rate).trim());
    const limit = rates
      .filter((rate) => rate && !asPlanned.includes(rate))
      .map(withItsOptions);
    return limit.length ? { limit, timezone, anchor } : undefined;
  };
  return {
    title: `Change the limits of ${about.subject.shown}`,
    fields: [
      ...present.map((rate) =>
        input(`In place of ${rate}`, {
          name: "limit",
          defaultValue: rate,
          required: true,
        }),
      ),
      input("Another limit, such as 5000/h", { name: "limit" }),
      ...lengthAndNote("24h"),
    ],
    ...overriding(about, termsIn),
  };
}

/** @type {(about: Case) => Action} */
function moveToPlan(about) {
  const plans = about.rule?.plans ?? {};
  /** @type {(values: FormData) => object} */
  const termsIn = (values) => {
    const plan = typed(values, "plan");
    // A customer's billing day must outlast a change of plan.
    const { timezone, anchor } = replacedBy(about, "plan", values) ?? {};
    return plans[plan].some((it) => it.timezone)
      ? { plan, timezone, anchor }
      : { plan };
  };
  return {
    title: `Move ${about.subject.shown} to a plan`,
    fields: [select("Plan", "plan", Object.keys(plans)), ...lengthAndNote("")],
    ...overriding(about, termsIn),
  };
}

/** @type {(about: Case) => Promise<Usage>} */
const usageNow = ({ subject: { rule, key }, plan }) =>
  call("v1/usage", { rule, key, plan, explain: true });

/** @type {(about: Case) => Action} */
function grantCredits(about) {
  const {
    subject: { rule, key, shown },
    usage,
    plan,
  } = about;
  const quotas =
    usage?.results.filter(isQuota).map(({ name = "" }) => name) ?? [];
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
      const { results } = await usageNow(about);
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
        ? `Granted ${grouped(amount)} credits to ${shown}, which made ${grouped(credits)}.`
        : `Nothing was changed, because ${id} was granted to ${shown} before.`;
      return { text };
    },
  };
}

/**
 * All that a reset clears, which is also the usage under the key's other plans.
 * @type {(usage: Usage) => string[]}
 */
function clearedBy({ results, explanation: { limits, other_usage: others } }) {
  const own = results.map(({ name, used, reason }) => ({
    limit: limits.find((it) => it.name === name)?.rate ?? name,
    used,
    locked_out: reason === "lockout",
  }));
  return [...own, ...others].flatMap(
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
      const usage = await usageNow(about);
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
      return { parts, loses: "its usage" };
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
