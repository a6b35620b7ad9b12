// A card for each rule, with the whole fleet's counts.

import { button, element, fact, shape, table, withData } from "./dom.js";

/** @typedef {import("./status.js").Status} Status */
/** @typedef {import("./status.js").Total} Total */
/** @typedef {{name: string, mode: string, about: string[]}} Subject */

const MOST_CARDS = 30;
const STEPS = 60;

/** @type {(conditions: Record<string, string[]>) => string} */
function scopeOf(conditions) {
  const given = Object.entries(conditions).filter(
    ([, values]) => values.length,
  );
  return (
    given
      .map(([name, values]) => `${name} ${values.join(" or ")}`)
      .join(", ") || "every request"
  );
}

/** @type {(limit: import("./status.js").Limit) => string} */
function limitText({ rate, algorithm, limit, timezone, lockout, prefetch }) {
  const options = [
    algorithm.endsWith("bucket") && `burst ${limit.toLocaleString("en")}`,
    timezone,
    lockout && `lock-out ${lockout.join(", then ")}`,
    prefetch && `prefetch ${prefetch}`,
  ];
  return [
    algorithm === "concurrent" ? rate : `${rate} ${algorithm}`,
    ...options,
  ]
    .filter(Boolean)
    .join(", ");
}

/** @type {(rule: import("./status.js").Rule) => Subject} */
function subjectOf(rule) {
  const plans = Object.keys(rule.plans);
  const details = [
    `by ${rule.key.join(" and ") || "one global key"}`,
    rule.cost !== 1 && `cost ${rule.cost}`,
    plans.length > 0 && `plans: ${plans.join(", ")}`,
    rule.overrides > 0 && `${rule.overrides} overridden in the file`,
    `if the store fails: ${rule.on_store_failure}`,
  ];
  const scope =
    rule.match === null
      ? "only calls that name it"
      : [rule.match, ...rule.except].map(scopeOf).join("; except ");
  return {
    ...rule,
    about: [
      scope,
      rule.limits.map(limitText).join(" and "),
      details.filter(Boolean).join(" · "),
    ],
  };
}

/** @type {(history: number[][], fleet: Status["fleet"]) => HTMLElement} */
function chart(history, { now_ms: now, step_ms: step }) {
  const tallest = Math.max(
    0,
    ...history.map(([, allowed, denied]) => allowed + denied),
  );
  const [allowed, denied] = [1, 2].map((at) =>
    history.reduce((sum, point) => sum + point[at], 0),
  );
  const label = `In the last 5 minutes: ${allowed} allowed, ${denied} denied`;
  const frame = { viewBox: `0 0 ${STEPS} 100`, preserveAspectRatio: "none" };
  const drawing = shape("svg", {
    class: "chart",
    role: "img",
    "aria-label": label,
    ...frame,
  });
  for (const [start, ...counts] of history) {
    const x = STEPS - 1 - Math.floor((now - start) / step) + 0.1;
    const [lower, upper] = counts.map(
      (count) => count && Math.max(3, (94 * count) / tallest),
    );
    if (lower)
      drawing.append(
        shape("rect", {
          class: "admitted",
          x,
          width: 0.8,
          y: 100 - lower,
          height: lower,
        }),
      );
    if (upper)
      drawing.append(
        shape("rect", {
          class: "denied",
          x,
          width: 0.8,
          y: 100 - lower - upper,
          height: upper,
        }),
      );
  }
  drawing.append(shape("line", { x1: 0, x2: STEPS, y1: 100, y2: 100 }));
  const peak = tallest
    ? `at most ${tallest.toLocaleString("en")} in ${step / 1000} s`
    : "no checks";
  return element(
    "div",
    drawing,
    element(
      "div.axis",
      ...["5 min ago", peak, "now"].map((it) => element("span", it)),
    ),
  );
}

/**
 * @type {(rule: string, keys: import("./status.js").DeniedKey[]) =>
 *   HTMLElement}
 */
function mostDenied(rule, keys) {
  if (keys.length === 0) return element("p.hint", "No key has been denied.");
  const rows = keys.map(({ key, denials, estimate }) => [
    element("code", key),
    `${estimate ? "at least " : ""}${denials.toLocaleString("en")}`,
    button("Open", `Open ${key}`),
  ]);
  return table(
    ["Most denied", "Denials", ""],
    rows,
    keys.map(({ id }) => ({ id, rule, handle: id })),
  );
}

/**
 * @type {(subject: Subject, total: Total | undefined, fleet: Status["fleet"])
 *   => HTMLElement}
 */
function card({ name, mode, about }, total, fleet) {
  const isShadow = mode === "shadow";
  const denials = isShadow
    ? fact("Would be denied", total?.shadow_denied ?? 0, "bad")
    : fact("Denied", total?.denied ?? 0, "bad");
  const title = element(
    "h2",
    name,
    isShadow ? element("span.tag", "shadow") : "",
  );
  const figures = element(
    "div.stack",
    element("div", title, ...about.map((line) => element("p.hint", line))),
    element("div.facts", fact("Allowed", total?.allowed ?? 0, "good"), denials),
    chart(total?.history ?? [], fleet),
  );
  const keys =
    name === "(inline)"
      ? element("p.hint", "These keys are not kept.")
      : mostDenied(name, total?.most_denied ?? []);
  return withData(
    element("article.card", element("div.pair", figures, element("div", keys))),
    { id: name },
  );
}

/**
 * @param {Status} status
 * @param {string} search
 * @returns {HTMLElement[]}
 */
export function ruleCards({ rules, envoy, fleet }, search) {
  const totals = new Map(fleet.rules.map((total) => [total.name, total]));
  const ofEnvoy = envoy.filter(({ name, limit }) => limit || totals.has(name));
  const all = [
    ...rules.map(subjectOf),
    ...ofEnvoy.map((it) => ({
      ...it,
      about: ["From Envoy's config", it.limit ?? "each descriptor's own limit"],
    })),
    ...(totals.has("(inline)")
      ? [
          {
            name: "(inline)",
            mode: "",
            about: ["Checks that name a limit, and no rule"],
          },
        ]
      : []),
  ];
  if (all.length === 0) {
    return [
      element(
        "p.card",
        "No rules are loaded. Start the server with --rules FILE to watch them here.",
      ),
    ];
  }
  const found = all.filter(({ name, about }) =>
    `${name} ${about}`.toLowerCase().includes(search.trim().toLowerCase()),
  );
  /** @type {(subject: Subject) => number} */
  const denialsOf = ({ name }) => totals.get(name)?.denied ?? 0;
  const shown = new Set(
    [...found]
      .sort((one, other) => denialsOf(other) - denialsOf(one))
      .slice(0, MOST_CARDS),
  );
  const cards = found
    .filter((it) => shown.has(it))
    .map((it) => card(it, totals.get(it.name), fleet));
  if (found.length === 0) return [element("p.hint", "No rule matches that.")];
  if (found.length > MOST_CARDS) {
    cards.unshift(
      element(
        "p.hint",
        `These are the ${MOST_CARDS} of ${found.length} rules that deny most. Search for others.`,
      ),
    );
  }
  return cards;
}
