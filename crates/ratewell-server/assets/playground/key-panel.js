// The key or network that is open: finding it, keeping it up to date, and its
// buttons.

import { ask } from "./action-dialog.js";
import { call, isOutage } from "./api.js";
import {
  button,
  byId,
  element,
  field,
  formById,
  input,
  messageOf,
  option,
  withData,
} from "./dom.js";
import { ACTIONS } from "./key-actions.js";
import {
  isUnused,
  limitBars,
  remarksOn,
  usageOf,
  verdict,
} from "./key-view.js";
import { overrideRow } from "./override-list.js";
import { patch } from "./patch.js";

/** @typedef {import("./key-actions.js").Case} Case */
/** @typedef {import("./status.js").Found} Found */
/** @typedef {import("./status.js").Subject} Subject */

const OPENED = "ratewell-subject";
const lookup = formById("lookup");
const chosenPlan = field(formById("seen-as"), "plan");

/** @type {import("./status.js").Status | undefined} */
let status;
/**
 * It has a key's handle, and never what was typed, which may be a secret.
 * @type {Subject | null}
 */
let subject = JSON.parse(sessionStorage.getItem(OPENED) ?? "null");
/** @type {string[]} */
let remarks = [];
/**
 * What is on show. The buttons act on this alone.
 * @type {Case | undefined}
 */
let onShow;
let latestCall = 0;
let latestLookup = 0;

/** @type {(name?: string) => import("./status.js").Rule | undefined} */
const ruleNamed = (name) => status?.rules.find((rule) => rule.name === name);

/** @param {import("./status.js").Status} latest */
export function drawLookup(latest) {
  status = latest;
  lookup.hidden = status.rules.length === 0;
  byId("key").hidden = lookup.hidden && subject === null;
  patch(
    field(lookup, "rule"),
    status.rules.map(({ name }) => option(name)),
  );
  const parts = ruleNamed(field(lookup, "rule").value)?.key ?? [];
  patch(
    byId("parts"),
    parts.map((part, nth) =>
      withData(
        input(`${parts}` === "ip" ? "Key" : `Key (${part})`, {
          name: "part",
          required: nth === 0,
        }),
        {
          id: part,
        },
      ),
    ),
  );
}

/** @type {(rule: string, key: string[]) => Promise<Found[]>} */
const find = (rule, key) => call("playground/find", { rule, key });

/** @type {(asked: Subject) => Promise<Case>} */
async function caseOf(asked) {
  const rule = ruleNamed(asked.rule);
  if (Array.isArray(asked.key)) {
    const [{ overrides }] = await find(asked.rule, asked.key);
    return { subject: asked, rule, overrides };
  }
  const usage = await usageOf(asked, chosenPlan.value || undefined);
  const plan =
    usage.explanation.plan_source === "override"
      ? undefined
      : (usage.plan ?? undefined);
  return { subject: asked, rule, usage, plan, overrides: usage.overrides };
}

/** @type {(about: Case) => HTMLElement[]} */
function standingOf({ usage, overrides }) {
  if (usage) return [verdict(usage), remarksOn(usage, remarks)];
  const isBlocked = overrides.some((it) => it.blocked && !it.ignored);
  return [
    isBlocked
      ? element("p.verdict.bad", "✕ Blocked")
      : element("p.verdict", "This network is not blocked."),
    element(
      "p.hint",
      "Each address in it has its own usage. A change here holds for all of them.",
    ),
  ];
}

/** @param {Case | Error} about */
function draw(about) {
  onShow = about instanceof Error ? undefined : about;
  const [shown, mayChange] = [onShow, status?.role === "admin"];
  patch(
    byId("standing"),
    shown
      ? standingOf(shown)
      : [
          element(
            "p.verdict",
            `How it stands is not known. ${isOutage(about) ? "" : messageOf(about)}`,
          ),
        ],
  );
  const offered = ACTIONS.filter(
    ([, , isOffered]) => shown && mayChange && isOffered(shown),
  );
  patch(
    byId("key-actions"),
    offered.map(([text]) =>
      withData(button(`${text}…`, `${text}: ${shown?.subject.shown}`), {
        id: text,
      }),
    ),
  );
  patch(byId("bars"), shown?.usage ? limitBars(shown.usage) : []);
  patch(
    byId("own-overrides"),
    shown?.overrides.map((entry) =>
      overrideRow(entry, { mayOpen: false, mayChange }),
    ) ?? [],
  );
  const plans = Object.keys(shown?.rule?.plans ?? {});
  byId("seen-as").hidden = [undefined, null, "override"].includes(
    shown?.usage?.explanation.plan_source,
  );
  if (shown)
    patch(chosenPlan, [
      option("", "As when last denied"),
      ...plans.map((plan) => option(plan)),
    ]);
}

export async function refreshKey() {
  const [asked, thisCall] = [subject, ++latestCall];
  byId("found").hidden = asked === null;
  if (asked === null || !status) return;
  byId("identity").textContent = asked.shown;
  byId("identity-rule").textContent = `Under the rule ${asked.rule}`;
  const about = await caseOf(asked).catch((problem) => problem);
  if (thisCall === latestCall) draw(about);
}

/**
 * @param {Subject | null} asked Null closes the key that is open.
 * @param {string[]} [said] Remarks on how it was found.
 */
async function show(asked, said = []) {
  latestLookup += 1;
  [subject, remarks, onShow, chosenPlan.value] = [asked, said, undefined, ""];
  sessionStorage.setItem(OPENED, JSON.stringify(asked));
  for (const id of [
    "standing",
    "key-actions",
    "bars",
    "own-overrides",
    "lookup-result",
  ])
    byId(id).replaceChildren();
  byId("seen-as").hidden = true;
  await refreshKey();
}

/** @param {Subject} asked */
export function openKey(asked) {
  // Another key's text must not stand above this one.
  lookup.reset();
  if (ruleNamed(asked.rule)) field(lookup, "rule").value = asked.rule;
  if (status) drawLookup(status);
  byId("key").hidden = false;
  void show(asked);
  byId("found").focus();
  byId("key").scrollIntoView({ block: "nearest" });
}

/**
 * An address may be a key's own value, or may have been counted in place of a
 * missing one. Those that have usage or an override are kept, or else the first.
 * @type {(found: Found[]) => Promise<Found[]>}
 */
async function likeliest(found) {
  if (found.length < 2) return found;
  const usages = await Promise.all(found.map((it) => usageOf(it.subject)));
  const inUse = found.filter(
    (_, nth) => !isUnused(usages[nth]) || usages[nth].overrides.length > 0,
  );
  return inUse.length ? inUse : found.slice(0, 1);
}

/** @type {(found: Found, typed: string[]) => string[]} */
function remarksFor({ is_for_missing_key: isForMissing }, typed) {
  return [
    isForMissing &&
      "This is the address, which is counted for requests that have no key.",
    typed.some((value) => value !== value.trim()) &&
      "What you typed has a space at one end, which can make it another key.",
  ].filter((remark) => typeof remark === "string");
}

async function lookUp() {
  const typed = new FormData(lookup).getAll("part").map(String).filter(Boolean);
  void show(null);
  const thisLookup = latestLookup;
  /** @type {Found[] | Error} */
  const found = await find(field(lookup, "rule").value, typed)
    .then(likeliest)
    .catch((problem) => problem);
  if (thisLookup !== latestLookup) return;
  if (found instanceof Error)
    return byId("lookup-result").append(element("p.mistake", messageOf(found)));
  if (found.length === 1)
    return show(found[0].subject, remarksFor(found[0], typed));
  const choices = found.map(({ subject: it }) =>
    withData(button(`Open ${it.shown}`, `Open ${it.shown}`), {
      open: JSON.stringify(it),
    }),
  );
  byId("lookup-result").append(
    element("p", "That fits several keys."),
    ...choices,
  );
}

field(lookup, "rule").addEventListener(
  "change",
  () => status && drawLookup(status),
);
// The open key closes as soon as another is typed, so no button can act on the wrong one.
lookup.addEventListener("input", () => show(null));
lookup.addEventListener("submit", lookUp);
chosenPlan.addEventListener("change", refreshKey);
byId("key-actions").addEventListener("click", ({ target }) => {
  const pressed = /** @type {HTMLElement} */ (target).dataset.id;
  const [, actionFor] = ACTIONS.find(([text]) => text === pressed) ?? [];
  if (actionFor && onShow) ask(actionFor(onShow));
});
