// Calls to the server, with its token if it has one.

/**
 * @typedef {object} Decision
 * @property {boolean} allowed
 * @property {number} limit
 * @property {number} remaining
 * @property {number | null} retry_after_ms
 * @property {number} reset_after_ms
 * @property {boolean} degraded
 * @property {string} [name]
 * @property {Decision[]} [results]
 */

const TOKEN = "ratewell-token";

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

/**
 * @template Answer
 * @param {string} path
 * @param {object} [body] With one, the call is a POST.
 * @returns {Promise<Answer>}
 */
export async function call(path, body) {
  const token = sessionStorage.getItem(TOKEN);
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(10_000),
  }).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (response.status === 401) {
    sessionStorage.removeItem(TOKEN);
    document.body.dataset.needsToken = "";
    dispatchEvent(new Event("hashchange"));
    throw new Error("That token is wrong.");
  }
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}
