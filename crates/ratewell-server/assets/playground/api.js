// Calls to the server, with its token if it has one.

import { byId, showProblem } from "./dom.js";

/**
 * @typedef {Record<"from" | "to" | "used" | "overage" | "credits_used",
 *   number>} PastWindow
 */
/**
 * @typedef {object} Decision
 * @property {boolean} allowed
 * @property {string} [reason]
 * @property {number} limit
 * @property {number} used
 * @property {number} remaining
 * @property {number | null} retry_after_ms
 * @property {number} reset_after_ms
 * @property {number} at
 * @property {boolean} degraded
 * @property {number} [overage]
 * @property {number} [credits]
 * @property {PastWindow[]} [history]
 * @property {string} [name]
 * @property {Decision[]} [results]
 */

const TOKEN = "ratewell-token";
const [SLOW_AFTER, GIVE_UP_AFTER] = [1500, 8000];

/** A call that got no answer from the server or its store, and so was not refused. */
class Outage extends Error {}

/** @type {(problem: unknown) => boolean} */
export function isOutage(problem) {
  return problem instanceof Outage;
}

/** @returns {boolean} */
export function needsToken() {
  return "needsToken" in document.body.dataset;
}

/** @returns {boolean} */
export function lacksToken() {
  return needsToken() && !sessionStorage.getItem(TOKEN);
}

/** @param {string} token */
export function setToken(token) {
  sessionStorage.setItem(TOKEN, token);
}

export function forgetToken() {
  sessionStorage.removeItem(TOKEN);
  dispatchEvent(new Event("hashchange"));
}

/** The calls that have taken long, and are still under way. */
let slowCalls = 0;

/** @type {<T>(work: Promise<T>) => Promise<T>} */
async function withSignOfDelay(work) {
  let isSlow = false;
  const timer = setTimeout(() => {
    isSlow = true;
    byId("slow").hidden = ++slowCalls === 0;
  }, SLOW_AFTER);
  try {
    return await work;
  } finally {
    clearTimeout(timer);
    if (isSlow) byId("slow").hidden = --slowCalls === 0;
  }
}

/**
 * @template Answer
 * @param {string} path
 * @param {object} [body]
 * @param {string} [method]
 * @returns {Promise<Answer>}
 */
export async function call(path, body, method = body ? "POST" : "GET") {
  const token = sessionStorage.getItem(TOKEN);
  const request = fetch(path, {
    method,
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(GIVE_UP_AFTER),
  });
  const response = await withSignOfDelay(request).catch(() => {
    throw new Outage("The server does not answer.");
  });
  if (response.status === 401) {
    document.body.dataset.needsToken = "";
    forgetToken();
    showProblem("That token is wrong.");
    throw new Error("That token is wrong.");
  }
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  if (!answer?.detail)
    throw new Outage(
      `The server cannot be reached: something on the way answered ${response.status}.`,
    );
  if (response.status === 503) throw new Outage("Redis does not answer.");
  throw new Error(answer.detail);
}
