// One key: whether it is denied, by what and until when, and what an operator
// can do about it.

import { account, isQuota } from "./account.js";
import { call } from "./api.js";
import {
  byId,
  element,
  field,
  formById,
  messageOf,
  table,
  withData,
} from "./dom.js";
import { overrideRow, termsOf } from "./override-list.js";
import { patch } from "./patch.js";
import { when } from "./time.js";

/** @typedef {import("./api.js").Decision} Decision */
/** @typedef {import("./status.js").Override} Override */
/**
 * @typedef {object} Standing
 * @property {string} source
 * @property {string | null} plan
 * @property {boolean} unlimited
 * @property {string} key
 * @property {string} key_id
 * @property {Decision[]} results
 * @property {Override[]} overrides
 */
/** @typedef {Decision & Standing} Usage */
/** @typedef {{rule: string, key: string[] | {id: string}}} Whom */

/** The `limit` of a quota that an override has lifted. */
const NO_LIMIT = 1e12;
const OPENED = "ratewell-opened";
const [lookup, change, credits] = ["lookup", "change", "grant"].map(formById);

/** @type {import("./status.js").Status | undefined} */
let status;
/** @type {Whom | null} */
let whom = JSON.parse(sessionStorage.getItem(OPENED) ?? "null");

/**
 * @type {(name: string | undefined) => import("./status.js").Rule | undefined}
 */
const ruleNamed = (name) => status?.rules.find((rule) => rule.name === name);

/** @type {(name: string) => HTMLElement} */
const option = (name) => withData(new Option(name, name), { id: name });

/** @param {import("./status.js").Status} latest */
export function drawKeyForms(latest) {
  status = latest;
  lookup.hidden = status.rules.length === 0;
  patch(
    field(lookup, "rule"),
    status.rules.map(({ name }) => option(name)),
  );
  const parts = ruleNamed(field(lookup, "rule").value)?.key ?? [];
  const input = () =>
    Object.assign(element("input"), {
      required: true,
      autocomplete: "off",
      spellcheck: false,
    });
  patch(
    byId("parts"),
    parts.map((part) =>
      withData(element("label.grow", part, input()), { id: part }),
    ),
  );

  const rule = ruleNamed(whom?.rule);
  const plans = Object.keys(rule?.plans ?? {});
  byId("key").hidden = lookup.hidden && whom === null;
  byId("actions").hidden = whom === null || status.role !== "admin";
  // Envoy's limits have no overrides.
  change.hidden = rule === undefined;
  patch(field(change, "plan"), plans.map(option));
  patch(field(change, "action"), [
    new Option("Block", "block"),
    new Option("Set another limit", "limit"),
    ...(plans.length ? [new Option("Move to a plan", "plan")] : []),
  ]);
  for (const name of ["limit", "plan"]) {
    const input = field(change, name);
    input.disabled = field(change, "action").value !== name;
    input.closest("label")?.toggleAttribute("hidden", input.disabled);
  }
  patch(field(formById("seen-as"), "plan"), [
    new Option("None", ""),
    ...plans.map(option),
  ]);
  byId("seen-as").hidden = plans.length === 0;
}

/** @type {(usage: Usage) => HTMLElement} */
function verdict({
  allowed,
  reason,
  retry_after_ms: wait,
  results,
  unlimited,
}) {
  const denying = results
    .filter((result) => !result.allowed)
    .map(({ name }) => name)
    .join(" and ");
  if (unlimited) return element("p.verdict.good", "✓ Not limited");
  if (allowed)
    return element(
      "p.verdict.good",
      denying ? `✓ Allowed only because ${denying} is a shadow` : "✓ Allowed",
    );
  const what =
    reason === "blocked"
      ? "Blocked"
      : `${reason === "lockout" ? "Locked out" : "Denied"} by ${denying}`;
  const never =
    reason === "blocked"
      ? "It stays so until that is lifted."
      : "No wait helps, since the cost is above the limit.";
  const until =
    reason === "concurrent"
      ? "It can pass when some of its work ends."
      : `It can pass ${when(wait ?? 0)}.`;
  return element(
    "p.verdict.bad",
    `✕ ${what}. ${wait === null ? never : until}`,
  );
}

/** @type {(usage: Usage) => boolean} */
const isUnused = (usage) =>
  usage.reason !== "lockout" &&
  usage.results.every((result) => result.used === 0);

/** @type {(usage: Usage, asked: Whom) => HTMLElement[]} */
function describe(usage, { rule, key }) {
  const typed = Array.isArray(key) ? key : [];
  const isKnown = !usage.results.some((result) => result.degraded);
  const hints = [
    usage.source === "override" && "An override changes its limits.",
    usage.plan !== null && `It is on the plan ${usage.plan}.`,
    !isKnown && "The store gave no answer, so its usage is not known.",
    isKnown &&
      isUnused(usage) &&
      !usage.unlimited &&
      "It has no usage. If you expected some, check its spelling.",
    typed.some((value) => value !== value.trim()) &&
      "It has a space at one end, which makes it another key.",
    typed.some((value) => /^[\da-f.:]+\/\d+$/i.test(value)) &&
      "A change to a network holds for each address in it.",
  ];
  const rows = usage.results.map(
    ({ name = "", used, limit, reset_after_ms: reset }) => [
      name,
      limit === NO_LIMIT
        ? `${used.toLocaleString("en")}, with no limit`
        : `${used.toLocaleString("en")} of ${limit.toLocaleString("en")}`,
      reset ? when(reset) : "now",
    ],
  );
  const offers = { mayOpen: false, mayChange: status?.role === "admin" };
  return [
    element("p", element("b", rule), " ", element("code", usage.key)),
    verdict(usage),
    element("p.hint", hints.filter(Boolean).join(" ")),
    isKnown && !(usage.unlimited && isUnused(usage))
      ? table(["Limit", "Used", "All free"], rows)
      : element("div"),
    element("div", ...usage.results.filter(isQuota).map(account)),
    element(
      "ul.entries",
      ...usage.overrides.map((entry) => overrideRow(entry, offers)),
    ),
  ];
}

/** @type {(asked: Whom) => object} */
const onItsPlan = (asked) => ({
  ...asked,
  plan: field(formById("seen-as"), "plan").value || undefined,
});

/** @type {(asked: Whom) => Promise<Usage>} */
const usageOf = (asked) => call("v1/usage", onItsPlan(asked));

/** @param {Usage} usage */
function drawGrantForm(usage) {
  const names = usage.results.filter(isQuota).map(({ name = "" }) => name);
  credits.hidden = names.length === 0 || ruleNamed(whom?.rule) === undefined;
  patch(field(credits, "quota"), names.map(option));
}

/** Only the latest call's answer is drawn. */
let latestCall = 0;

export async function refreshKey() {
  const [asked, thisCall] = [whom, ++latestCall];
  if (asked === null) return;
  const drawn = await usageOf(asked).then(
    (usage) => {
      // The handle, since what was typed may be a secret.
      if (asked === whom)
        sessionStorage.setItem(
          OPENED,
          JSON.stringify({ ...asked, key: { id: usage.key_id } }),
        );
      if (asked === whom) drawGrantForm(usage);
      return describe(usage, asked);
    },
    (error) => [
      element(
        "p.problem",
        `How this key stands is not known. ${messageOf(error)}`,
      ),
    ],
  );
  if (thisCall === latestCall) patch(byId("found"), drawn);
}

/** @param {Whom} asked */
export async function openKey(asked) {
  whom = asked;
  field(formById("seen-as"), "plan").value = "";
  byId("found").replaceChildren();
  byId("outcome").replaceChildren();
  if (status) drawKeyForms(status);
  await refreshKey();
}

/**
 * @param {(asked: Whom) => Promise<string>} action It gives what to tell the
 *   operator.
 */
async function act(action) {
  if (whom === null) return;
  byId("outcome").replaceChildren(
    element("p.verdict", "Waiting for the server…"),
  );
  const told = await action(whom).then(
    (text) => element("p.verdict", text),
    (error) => element("p.problem", messageOf(error)),
  );
  byId("outcome").replaceChildren(told);
  await refreshKey();
}

/** @type {(asked: Whom) => Promise<string>} */
async function reset(asked) {
  const before = await usageOf(asked);
  await call("v1/reset", asked);
  const done = isUnused(before)
    ? "It had no usage under these limits, so they are unchanged."
    : "Its usage is reset.";
  return before.source === "block" ? `${done} It is still blocked.` : done;
}

/** @type {(asked: Whom) => Promise<string>} */
async function grant(asked) {
  const [name, amount, id] = ["quota", "amount", "order"].map(
    (name) => field(credits, name).value,
  );
  const terms = { name, amount: Number(amount), id: id.trim() };
  /** @type {{granted: boolean}} */
  const { granted } = await call("v1/grant", { ...onItsPlan(asked), ...terms });
  return granted
    ? "Granted."
    : "This id was granted before, so nothing has changed.";
}

/** @type {(asked: Whom) => Promise<string>} */
async function override(asked) {
  const [action, limit, plan, ttl, note] = [
    "action",
    "limit",
    "plan",
    "ttl",
    "note",
  ].map((name) => field(change, name).value);
  const limits = limit.split(/,\s+/);
  const terms = {
    block: { blocked: true },
    limit: { limit: limits.length > 1 ? limits : limit },
    plan: { plan },
  }[action];
  /** @type {Override & {kept?: boolean}} */
  const entry = await call("v1/overrides", {
    ...asked,
    ...terms,
    ttl: ttl.trim() || undefined,
    note,
  });
  field(change, "note").value = "";
  const caveats = [
    entry.kept && "That longer block stays. To shorten it, remove it first.",
    entry.ignored && `It has no effect, since ${entry.ignored}.`,
    entry.warning && `Note that ${entry.warning}.`,
  ];
  return [`${termsOf(entry)}.`, ...caveats].filter(Boolean).join(" ");
}

for (const select of [field(lookup, "rule"), field(change, "action")]) {
  select.addEventListener("change", () => status && drawKeyForms(status));
}
lookup.addEventListener("submit", () => {
  const key = [...byId("parts").querySelectorAll("input")].map(
    (input) => input.value,
  );
  void openKey({ rule: field(lookup, "rule").value, key });
});
byId("seen-as").addEventListener("change", refreshKey);
byId("reset-key").addEventListener("click", () => act(reset));
change.addEventListener("submit", () => act(override));
credits.addEventListener("submit", () => act(grant));
