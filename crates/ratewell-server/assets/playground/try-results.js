// What "Try it" shows of the store's answers.

import { byId, element, grouped } from "./dom.js";
import { lengthOf, when } from "./time.js";

/** @typedef {import("./api.js").Decision} Decision */
/** @typedef {import("./try-settings.js").Request} Request */
/**
 * @typedef {object} Reply
 * @property {number} status
 * @property {[string, string][]} headers
 * @property {Decision & {detail?: string}} body
 * @property {number} [lockedFor] What is left of a lock-out, in milliseconds.
 */

const MOST_TOKENS_DRAWN = 50;
const MOST_REMEMBERED = 52;
/** Longer than a call takes, in milliseconds. */
const ONE_CALL = 900;

/** @type {Record<number, string>} */
const STATUS_TEXT = {
  200: "OK",
  429: "Too Many Requests",
  503: "Service Unavailable",
};

const totals = { allowed: 0, denied: 0 };

/** @type {(reply: Reply) => string} */
function lockout({ body: { retry_after_ms: retry }, lockedFor = 0 }) {
  const locked = `Locked out for ${lengthOf(lockedFor)}.`;
  // The two waits are from different calls, so they differ a little even when they are one.
  const waitsForWindow = retry !== null && retry > lockedFor + ONE_CALL;
  return waitsForWindow
    ? `${locked} The window has room in ${lengthOf(retry)}.`
    : locked;
}

/** @type {(reply: Reply, request: Request) => string} */
function outlook(reply, { limit }) {
  const { used, at, retry_after_ms: retry, reset_after_ms: reset } = reply.body;
  if (limit.concurrent) return `${used} in flight`;
  if (limit.timezone)
    return reset
      ? `Renews ${when(reset, at / 1000, limit.timezone)}`
      : "None used yet";
  if (reply.lockedFor) {
    const isLater =
      reply.lockedFor > 1000 * parseFloat(limit.lockout?.[0] ?? "");
    return `${lockout(reply)}${isLater ? " It had offended before." : ""}`;
  }
  return (
    (retry ? `Next request in ${lengthOf(retry)} · ` : "") +
    (reset ? `Full in ${lengthOf(reset)}` : "Full")
  );
}

/** @type {(reply: Reply, request: Request) => void} */
export function drawUsage(reply, request) {
  const { limit, remaining } = reply.body;
  byId("left").textContent = grouped(remaining);
  byId("capacity").textContent = grouped(limit);
  byId("wait").textContent = outlook(reply, request);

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

/** @type {(reply: Reply) => string} */
function outcome(reply) {
  const {
    allowed,
    reason,
    remaining,
    retry_after_ms: retry,
    degraded,
  } = reply.body;
  if (degraded) return "The failure policy answered.";
  if (allowed) return `${remaining} left.`;
  if (retry === null)
    return "The cost is above the whole limit, so no wait helps.";
  if (reason === "concurrent") return "Every slot is taken.";
  if (reply.lockedFor) return lockout(reply);
  return `It was told to wait ${lengthOf(retry)}.`;
}

/** @type {(tone: string, ...words: (Node | string)[]) => void} */
export function say(tone, ...words) {
  byId("verdict").className = `verdict ${tone}`;
  byId("verdict").replaceChildren(...words);
}

/** @type {(what: string, why: string) => void} */
export function sayFailure(what, why) {
  say("bad", element("b.bad", `${what}.`), ` ${why}`);
  byId("response").textContent = "None.";
}

/** @param {Reply} reply */
export function addResult(reply) {
  const { status, headers, body } = reply;
  const [tone, sign, word] = body.allowed
    ? ["good", "✓", "Allowed"]
    : ["bad", "✕", "Denied"];
  say(tone, element(`b.${tone}`, `${sign} ${word}.`), ` ${outcome(reply)}`);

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
