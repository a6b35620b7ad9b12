// A card for each rule, with the whole fleet's counts.

import {
  button,
  denials,
  element,
  fact,
  grouped,
  table,
  withData,
} from "./dom.js";
import { limitText } from "./limits.js";
import { chart } from "./traffic.js";

/** @typedef {import("./status.js").Status} Status */
/** @typedef {import("./status.js").Total} Total */
/** @typedef {{name: string, mode: string, about: string[]}} Card */

const MOST_CARDS = 30;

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

/** @type {(rule: import("./status.js").Rule) => Card} */
function cardOf(rule) {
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

/**
 * @type {(rule: string, keys: import("./status.js").DeniedKey[]) =>
 *   HTMLElement}
 */
function mostDenied(rule, keys) {
  if (keys.length === 0) return element("p.hint", "No key has been denied.");
  const rows = keys.map(({ key, denials: count, estimate }) => [
    element("code", key),
    `${estimate ? "at least " : ""}${grouped(count)}`,
    button("Open", `Open ${key}`),
  ]);
  return table(
    ["Most denied", "Denials", ""],
    rows,
    keys.map(({ id, key }) => ({
      id,
      open: JSON.stringify({ rule, key: { id }, shown: key }),
    })),
  );
}

/**
 * @type {(about: Card, total: Total | undefined, fleet: Status["fleet"])
 *   => HTMLElement}
 */
function card({ name, mode, about }, total, fleet) {
  const isShadow = mode === "shadow";
  const denied = isShadow
    ? denials("Would be denied", total?.shadow_denied ?? 0)
    : denials("Denied", total?.denied ?? 0);
  const title = element(
    "h2",
    name,
    isShadow ? element("span.tag", "shadow") : "",
  );
  const figures = element(
    "div.stack",
    element("div", title, ...about.map((line) => element("p.hint", line))),
    element("div.facts", fact("Allowed", total?.allowed ?? 0), denied),
    total?.history.length
      ? chart(total.history, fleet)
      : element("p.hint", "It had no checks in the last 5 minutes."),
  );
  const keys =
    name === "(inline)"
      ? element("p.hint", "These keys are not kept.")
      : mostDenied(name, total?.most_denied ?? []);
  return withData(element("article.card", figures, keys), { id: name });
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
    ...rules.map(cardOf),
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
  /** @type {(about: Card) => number} */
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
