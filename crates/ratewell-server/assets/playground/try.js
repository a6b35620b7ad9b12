// "Try it". Every figure on show is the store's answer: the refill is seen by
// peeking, not worked out here.

import { call } from "./api.js";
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
} from "./try-results.js";
import {
  jobLength,
  request,
  settings,
  showFieldsOfKind,
} from "./try-settings.js";

/** @typedef {import("./try-results.js").Reply} Reply */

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

/**
 * @param {"check" | "reserve" | "peek" | "reset"} operation
 * @returns {Promise<Reply | undefined>} Nothing if it failed, or the settings
 *   have changed meanwhile.
 */
async function operate(operation) {
  const [asked, length, thisEdition, thisCall] = [
    request(),
    jobLength(),
    edition,
    ++latestCall,
  ];
  /** @type {Reply | Error} */
  const reply = await call("playground/try", { operation, ...asked }).catch(
    (error) => error,
  );
  if (!(reply instanceof Error) && reply.body.reservation)
    endJobAfter(length, reply.body.reservation);
  if (thisEdition !== edition || byId("try-view").hidden) return undefined;

  const problem = problemOf(reply);
  showProblem(problem);
  if (reply instanceof Error || problem) drawNoUsage("Not known at the moment");
  else if (thisCall === latestCall) drawUsage(reply.body, asked);
  return reply instanceof Error || reply.body.detail ? undefined : reply;
}

/** @type {(length: number, reservation: string) => void} */
function endJobAfter(length, reservation) {
  // If the settlement is lost, the slot is freed when the reservation expires.
  setTimeout(() => call("v1/settle", { reservation }).catch(() => {}), length);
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
  const usage = (await operate("peek"))?.body;
  if (!usage || isFamiliar) return;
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

/** @returns {Promise<boolean>} Whether it was decided. */
async function send() {
  if (!maySend()) return false;
  isFamiliar = true;
  const { key, limit } = request();
  const reply = await operate(limit.concurrent ? "reserve" : "check");
  if (!reply) return false;
  addResult(reply, key);
  return true;
}

async function sendBurst() {
  const thisEdition = edition;
  for (let sent = 0; sent < BURST && thisEdition === edition; sent++) {
    if (!(await send())) return;
  }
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
  if (await operate("reset")) clearResults("The key is forgotten.");
  else
    say(
      "bad",
      "The reset was not confirmed, so the key may still have its usage.",
    );
}

function drawCode() {
  const form = formById("code-form");
  const invalid = checkFields(form) || invalidSetting;
  byId("code").textContent = invalid
    ? `Correct “${invalid}” first.`
    : WRITERS[field(form, "language").value](request());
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

byId("send").addEventListener("click", send);
byId("burst").addEventListener("click", sendBurst);
byId("stream").addEventListener("click", toggleStream);
byId("reset").addEventListener("click", reset);
byId("copy").addEventListener("click", () => copyCode().catch(showProblem));
byId("code-form").addEventListener("input", drawCode);
settings.addEventListener("input", showLimit);
whileShown("try-view", 150, peek);
whileShown("try-view", 330, async () => void (streaming && (await send())));
