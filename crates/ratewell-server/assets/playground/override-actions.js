// The actions that set an override: blocking a key, changing its limits, and
// moving it to a plan.

import { element, input, select, table, typed } from "./dom.js";
import { limitText } from "./limits.js";
import { preview, setOverride, termsOf } from "./overrides.js";

/** @typedef {import("./action-dialog.js").Action} Action */
/** @typedef {import("./action-dialog.js").Foresight} Foresight */
/** @typedef {import("./key-actions.js").Case} Case */
/** @typedef {import("./status.js").Override} Override */
/** @typedef {import("./status.js").Preview} Preview */

/** @type {(ttl: string, note?: string) => HTMLElement[]} */
const lengthAndNote = (ttl, note = "") => [
  input("For (30min, 7d; empty for no end)", {
    name: "ttl",
    defaultValue: ttl,
  }),
  input("Note", { name: "note", maxLength: 1000, defaultValue: note }),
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

/**
 * The key's overrides of limits that stay, and have the say over a new one.
 * @type {(about: Case, entry: Override) => Override[]}
 */
function prevailing({ subject, overrides }, entry) {
  const own = overrides.filter(
    (it) => it.key === subject.shown && it.limit !== undefined,
  );
  if (entry.plan !== undefined) return own;
  const isLastingLimit = entry.limit !== undefined && entry.expires_at === null;
  return isLastingLimit ? own.filter((it) => it.expires_at !== null) : [];
}

/**
 * Each way in which a change would do more, or less, than its fields suggest.
 * @param {Case} about
 * @param {Preview} foreseen
 * @param {string[]} edited The rates whose fields were changed.
 * @returns {string[]}
 */
function warningsOf(
  about,
  { entry, standing, after, plan_after: plan },
  edited,
) {
  const note = standing?.note ? `, with the note “${standing.note}”` : "";
  const stronger = prevailing(about, entry);
  const unreplaced = stronger.length
    ? []
    : edited.filter((rate) => after.some((it) => it.rate === rate));
  return [
    standing && `This replaces: ${termsOf(standing)}${note}.`,
    entry.ignored && `It will have no effect, since ${entry.ignored}.`,
    entry.plan &&
      plan !== entry.plan &&
      `A temporary move keeps it on the plan ${plan} until that ends.`,
    ...stronger.map(
      (it) =>
        `Another override stays, and takes priority over this one: ${termsOf(it)}.`,
    ),
    ...unreplaced.map(
      (rate) =>
        `${rate} stays, since a limit replaces only the one with its period.`,
    ),
  ].filter((warning) => typeof warning === "string");
}

/** @type {(about: Case, foreseen: Preview, edited: string[]) => Foresight} */
function foresightOf(about, foreseen, edited) {
  const { entry, standing, kept } = foreseen;
  if (kept && standing) {
    const text = `It has a longer block, which stays: ${termsOf(standing)}. To shorten that, unblock it first.`;
    return { parts: [element("p.problem", text)], changesNothing: true };
  }
  const warnings = warningsOf(about, foreseen, edited);
  const effect = entry.blocked
    ? element(
        "p",
        `Under ${entry.rule}, every request from ${entry.key} will be denied.`,
      )
    : limitsTable(foreseen);
  return {
    parts: [
      element("b", `${termsOf(entry)}.`),
      effect,
      ...warnings.map((it) => element("p.problem", it)),
    ],
    // The warnings' texts count down, so they cannot tell whether these are the same ones.
    warning: warnings.length
      ? `${warnings.length} ${standing?.created_at}`
      : undefined,
  };
}

/**
 * @param {Case} about
 * @param {(values: FormData) => object | undefined} termsIn Nothing until there is a change.
 * @param {(values: FormData) => string[]} [editedIn]
 * @returns {Pick<Action, "preview" | "apply">}
 */
function overriding(about, termsIn, editedIn = () => []) {
  const { rule, key } = about.subject;
  /** @type {(values: FormData) => object} */
  const changeIn = (values) => ({
    rule,
    key,
    ...termsIn(values),
    ttl: typed(values, "ttl") || undefined,
    note: typed(values, "note"),
  });
  return {
    async preview(values) {
      if (!termsIn(values))
        return {
          parts: [element("p.hint", "Nothing is changed yet.")],
          changesNothing: true,
        };
      return foresightOf(
        about,
        await preview(changeIn(values), about.plan),
        editedIn(values),
      );
    },
    apply: (values) => setOverride(changeIn(values)),
  };
}

/**
 * The key's own override that a new one would replace, along with all that it says.
 * @type {(about: Case, kind: "limit" | "plan", values: FormData) => Override | undefined}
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
export function block(about) {
  return {
    title: `Block ${about.subject.shown}`,
    isHarsh: true,
    fields: lengthAndNote("1h"),
    ...overriding(about, () => ({ blocked: true })),
  };
}

/**
 * A new temporary change takes the place of the one that is there, so it starts
 * from that one's end and note.
 * @type {(about: Case) => HTMLElement[]}
 */
function lengthAndNoteOfLimits({ subject, overrides }) {
  const earlier = overrides.find(
    (it) =>
      it.key === subject.shown && it.limit !== undefined && it.expires_in_ms,
  );
  const minutes = Math.ceil((earlier?.expires_in_ms ?? 86_400_000) / 60_000);
  return lengthAndNote(
    minutes > 120 ? `${Math.ceil(minutes / 60)}h` : `${minutes}min`,
    earlier?.note,
  );
}

/** @type {(about: Case) => Action} */
export function changeLimits(about) {
  const { rule, usage } = about;
  const ofPlan = (usage?.plan ? rule?.plans[usage.plan] : rule?.limits) ?? [];
  const present = (usage?.explanation.limits ?? ofPlan).map(({ rate }) => rate);
  // A limit that is left as its plan has it stays out, so that it still follows the plan.
  const asPlanned = present.filter((rate) =>
    ofPlan.some((it) => it.rate === rate),
  );

  /** @type {(values: FormData) => string[]} */
  const ratesIn = (values) =>
    values.getAll("limit").map((value, nth) => {
      const rate = String(value).trim();
      // The bare word would lift every limit, and this field is about one.
      const liftsOne =
        rate.toLowerCase() === "unlimited" && nth < present.length;
      return liftsOne ? present[nth].replace(/^[^/ ]+/, "unlimited") : rate;
    });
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
    const limit = ratesIn(values)
      .filter((rate) => rate && !asPlanned.includes(rate))
      .map(withItsOptions);
    return limit.length ? { limit, timezone, anchor } : undefined;
  };
  /** @type {(values: FormData) => string[]} */
  const editedIn = (values) =>
    present.filter((rate) => !ratesIn(values).includes(rate));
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
      ...lengthAndNoteOfLimits(about),
    ],
    ...overriding(about, termsIn, editedIn),
  };
}

/** @type {(about: Case) => Action} */
export function moveToPlan(about) {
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
    fields: [
      select(
        "Plan",
        "plan",
        Object.keys(plans).map(
          (plan) => new Option(plan, plan, false, plan === about.usage?.plan),
        ),
      ),
      ...lengthAndNote(""),
    ],
    ...overriding(about, termsIn),
  };
}
