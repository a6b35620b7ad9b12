// What "Try it" shows of the store's answers.

import { byId, element } from "./dom.js";
import { lengthOf, when } from "./time.js";

/** @typedef {import("./api.js").Decision} Decision */
/** @typedef {import("./try-settings.js").Request} Request */
/**
 * @typedef {{status: number, headers: [string, string][], body: Decision &
 *   {detail?: string, reservation?: string}}} Reply
 */

const MOST_TOKENS_DRAWN = 50;
const MOST_REMEMBERED = 52;

/** @type {Record<number, string>} */
const STATUS_TEXT = {
  200: "OK",
  429: "Too Many Requests",
  503: "Service Unavailable",
};

const totals = { allowed: 0, denied: 0 };

/** @type {(decision: Decision, request: Request) => string} */
function outlook(
  { reason, used, retry_after_ms: retry, reset_after_ms: reset },
  { limit },
) {
  if (limit.concurrent) return `${used} in flight`;
  if (limit.timezone) return reset ? `Renews ${when(reset)}` : "None used yet";
  if (reason === "lockout" && retry) return `Locked out for ${lengthOf(retry)}`;
  return (
    (retry ? `Next request in ${lengthOf(retry)} · ` : "") +
    (reset ? `Full in ${lengthOf(reset)}` : "Full")
  );
}

/** @type {(decision: Decision, request: Request) => void} */
export function drawUsage(decision, request) {
  const { limit, remaining } = decision;
  byId("left").textContent = remaining.toLocaleString("en");
  byId("capacity").textContent = limit.toLocaleString("en");
  byId("wait").textContent = outlook(decision, request);

  const tokens = byId("tokens");
  const drawn = Math.min(limit, MOST_TOKENS_DRAWN);
  if (tokens.children.length !== drawn)
    tokens.replaceChildren(
      ...Array.from({ length: drawn }, () => element("i")),
    );
  [...tokens.children].forEach((token, index) =>
    token.classList.toggle("full", index < (remaining * drawn) / limit),
  );
}

/** @param {string} why Said in place of the figures. */
export function drawNoUsage(why) {
  byId("left").textContent = byId("capacity").textContent = "–";
  byId("wait").textContent = why;
  for (const token of byId("tokens").children) token.classList.remove("full");
}

/** @type {(decision: Decision) => string} */
function outcome({
  allowed,
  reason,
  remaining,
  retry_after_ms: retry,
  degraded,
}) {
  if (degraded) return "The failure policy answered.";
  if (allowed) return `${remaining} left.`;
  if (retry === null)
    return "The cost is above the whole limit, so no wait helps.";
  if (reason === "concurrent") return "Every slot is taken.";
  return `${reason === "lockout" ? "It is locked out, and" : "It"} was told to wait ${lengthOf(retry)}.`;
}

/** @type {(tone: string, ...words: (Node | string)[]) => void} */
export function say(tone, ...words) {
  byId("verdict").className = `verdict ${tone}`;
  byId("verdict").replaceChildren(...words);
}

/** @type {(reply: Reply, key: string) => void} */
export function addResult({ status, headers, body }, key) {
  const [tone, sign, word] = body.allowed
    ? ["good", "✓", "Allowed"]
    : ["bad", "✕", "Denied"];
  say(
    tone,
    element(`b.${tone}`, `${sign} ${word}`),
    " for ",
    element("code", key),
    `. ${outcome(body)}`,
  );

  const history = byId("history");
  history.append(element(`i.${tone}`, sign));
  if (history.children.length > MOST_REMEMBERED)
    history.firstElementChild?.remove();
  totals[body.allowed ? "allowed" : "denied"] += 1;
  drawTotals();
  const lines = headers
    .filter(([name]) => name !== "content-type")
    .map(([name, value]) => `${name}: ${value}`);
  byId("response").textContent = [
    `HTTP/1.1 ${status} ${STATUS_TEXT[status]}`,
    ...lines,
  ].join("\n");
}

/** @param {string} words Said in place of the last result. */
export function clearResults(words) {
  say("", words);
  totals.allowed = totals.denied = 0;
  drawTotals();
  byId("history").replaceChildren();
  byId("response").textContent = "None yet.";
}

function drawTotals() {
  byId("totals").textContent =
    `${totals.allowed} allowed, ${totals.denied} denied`;
}
