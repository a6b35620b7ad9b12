// "Try it". Every figure on show is the store's answer: the refill is seen by
// peeking, not worked out here.

import { call, isOutage } from "./api.js";
import {
  byId,
  checkFields,
  field,
  formById,
  showProblem,
  whileShown,
} from "./dom.js";
import { WRITERS } from "./try-code.js";
import {
  addResult,
  clearResults,
  drawNoUsage,
  drawUsage,
  say,
  sayFailure,
} from "./try-results.js";
import {
  jobLength,
  request,
  settings,
  showFieldsOfKind,
} from "./try-settings.js";

/** @typedef {import("./try-results.js").Reply} Reply */
/** @typedef {import("./try-settings.js").Request} Request */

const BURST = 15;
const STORE_IS_DOWN =
  "The server's store does not answer. Until it is back, the failure policy decides each request.";

let streaming = false;
/** The label of a setting that must be corrected before anything is sent. */
let invalidSetting = "";
/**
 * Counts changes of the settings, so that an answer about an earlier limit is
 * dropped.
 */
let edition = 0;
/**
 * Replies can overtake each other, so only the latest call's usage may be
 * drawn.
 */
let latestCall = 0;
/** Whether this limit has been looked at or used since the settings changed. */
let isFamiliar = false;

/** @type {(body: object) => Promise<Reply[]>} */
const tryOut = (body) => call("playground/try", body);

/**
 * A denial's wait is the longer of the lock-out's and the window's. A cost of 0
 * always fits the window, so its wait is the lock-out's alone.
 * @type {(replies: Reply[], asked: Request) => Promise<Reply[]>}
 */
async function withLockoutLength(replies, asked) {
  if (replies.at(-1)?.body.reason !== "lockout") return replies;
  const [{ body }] = await tryOut({ ...asked, operation: "peek", cost: 0 });
  return replies.map((reply) => ({
    ...reply,
    lockedFor: body.retry_after_ms ?? 0,
  }));
}

/**
 * @param {"check" | "reserve" | "peek" | "reset"} operation
 * @param {number} [times] The server makes them at one moment, whatever the network's delay.
 * @returns {Promise<Reply[] | Error | undefined>} Nothing if the settings have
 *   changed meanwhile.
 */
async function operate(operation, times = 1) {
  const [asked, thisEdition, thisCall] = [request(), edition, ++latestCall];
  // A job ends when its reservation expires, so it needs nothing more from this page.
  const ttl = operation === "reserve" ? `${jobLength()}ms` : undefined;
  /** @type {Reply[] | Error} */
  const replies = await tryOut({ ...asked, operation, times, ttl })
    .then((replies) => withLockoutLength(replies, asked))
    .catch((error) => error);
  if (thisEdition !== edition || byId("try-view").hidden) return undefined;

  const last = replies instanceof Error ? replies : replies[replies.length - 1];
  const problem = problemOf(last);
  // Peeks never stop, so the banner is theirs. What became of a press stays beside the buttons.
  if (operation === "peek") showProblem(problem);
  if (last instanceof Error || last.body.detail) {
    if (operation === "peek") drawNoUsage("Not known at the moment");
    return last instanceof Error ? last : new Error(problem);
  }
  if (problem) drawNoUsage("Not known at the moment");
  else if (thisCall === latestCall) drawUsage(last, asked);
  return replies;
}

/** @type {(reply: Reply | Error) => string} */
function problemOf(reply) {
  if (reply instanceof Error) return reply.message;
  // A degraded check and a failed peek get the same words, so that the message
  // stands still.
  if (reply.status === 503 || reply.body.degraded) return STORE_IS_DOWN;
  return (
    reply.body.detail
      ?.replace(/^limit: /, "")
      .replaceAll("burst", "capacity") ?? ""
  );
}

async function peek() {
  if (invalidSetting) return;
  const replies = await operate("peek");
  if (!Array.isArray(replies) || isFamiliar) return;
  const usage = replies[0].body;
  isFamiliar = true;
  if (usage.remaining < usage.limit) {
    say(
      "",
      "Earlier requests still count against this key, even those made under other figures. Reset clears them.",
    );
  }
}

/**
 * @returns {boolean} Whether the settings are valid. If not, the page says that
 *   nothing was done.
 */
function maySend() {
  if (invalidSetting)
    say("bad", `Nothing was sent. Correct “${invalidSetting}” first.`);
  return !invalidSetting;
}

async function send(times = 1) {
  if (!maySend()) return;
  isFamiliar = true;
  const replies = await operate(
    request().limit.concurrent ? "reserve" : "check",
    times,
  );
  if (replies instanceof Error)
    sayFailure(isOutage(replies) ? "No answer" : "Not sent", replies.message);
  else replies?.forEach(addResult);
}

function toggleStream() {
  streaming = !streaming;
  byId("stream").ariaPressed = String(streaming);
  byId("stream").textContent = streaming
    ? "Stop the stream"
    : "Stream 3 a second";
}

async function reset() {
  if (!maySend()) return;
  edition += 1;
  const replies = await operate("reset");
  if (replies instanceof Error)
    sayFailure("The reset was not confirmed", replies.message);
  else if (replies) clearResults("The key is forgotten.");
}

function drawCode() {
  const form = formById("code-form");
  const invalid = checkFields(form) || invalidSetting;
  byId("code").textContent = invalid
    ? `Correct “${invalid}” first.`
    : WRITERS[field(form, "language").value](request());
  byId("copy").toggleAttribute("disabled", invalid !== "");
  byId("copied").textContent = "";
}

async function copyCode() {
  getSelection()?.selectAllChildren(byId("code"));
  // A page on plain HTTP has no clipboard, unless it is on this machine.
  await navigator.clipboard?.writeText(byId("code").innerText);
  byId("copied").textContent = navigator.clipboard
    ? "Copied."
    : "It is selected, for you to copy.";
}

/** @returns {Promise<void>} */
export async function showLimit() {
  edition += 1;
  isFamiliar = false;
  showFieldsOfKind();
  invalidSetting = checkFields(settings);
  showProblem();
  clearResults("Send a request to see it decided.");
  drawNoUsage(
    invalidSetting ? `Correct “${invalidSetting}” first` : "Asking the server…",
  );
  drawCode();
  await peek();
}

byId("send").addEventListener("click", () => send());
byId("burst").addEventListener("click", () => send(BURST));
byId("stream").addEventListener("click", toggleStream);
byId("reset").addEventListener("click", reset);
byId("copy").addEventListener("click", () => copyCode().catch(showProblem));
byId("code-form").addEventListener("input", drawCode);
settings.addEventListener("input", showLimit);
whileShown("try-view", 150, peek);
whileShown("try-view", 330, async () => (streaming ? send() : undefined));
