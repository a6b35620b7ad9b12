// The shapes of what /v1/rules and /v1/overrides give.

/**
 * @typedef {{key: string, id: string, denials: number, estimate: boolean}}
 *   DeniedKey
 */
/**
 * @typedef {{allowed: number, denied: number, shadow_denied: number}} Counts
 */
/**
 * @typedef {Counts & {name: string, most_denied: DeniedKey[], history:
 *   number[][]}} Total
 */
/**
 * @typedef {{rate: string, algorithm: string, limit: number, timezone?: string,
 *   lockout?: string[], prefetch?: string}} Limit
 */
/** @typedef {{name: string, limit: string | null, mode: string}} EnvoyLimit */
/**
 * @typedef {{name: string, version: string, rules_digest: string, reload:
 *   {error: string | null} | null}} Server
 */
/**
 * @typedef {object} Rule
 * @property {string} name
 * @property {Record<string, string[]> | null} match Null for `match: none`.
 * @property {Record<string, string[]>[]} except
 * @property {string[]} key
 * @property {Limit[]} limits
 * @property {Record<string, Limit[]>} plans
 * @property {number} overrides
 * @property {number} cost
 * @property {string} mode
 * @property {string} on_store_failure
 */
/**
 * @typedef {object} Status
 * @property {Rule[]} rules
 * @property {EnvoyLimit[]} envoy
 * @property {{name: string, error: string | null}} store
 * @property {{count: number, state: string}} overrides
 * @property {{servers: Server[], rules: Total[], now_ms: number, step_ms:
 *   number, error: string | null}} fleet
 * @property {string} role
 */
/**
 * @typedef {object} Override
 * @property {string} id
 * @property {string} rule
 * @property {string} key
 * @property {string | null} key_id
 * @property {boolean} blocked
 * @property {unknown} [limit]
 * @property {string} [plan]
 * @property {string} note
 * @property {number | null} expires_in_ms
 * @property {string} [ignored]
 * @property {string} [warning]
 */

export {};
