// The shapes of what the server gives to "Watch".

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
 * @typedef {{name: string, rate: string, algorithm: string, limit: number, timezone?: string,
 *   lockout?: string[], prefetch?: string}} Limit
 */
/** @typedef {{name: string, limit: string | null, mode: string}} EnvoyLimit */
/**
 * @typedef {{name: string, is_program: boolean, started_at: string, backlog: number,
 *   version: string, rules_digest: string, reload:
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
 * @property {string} [timezone]
 * @property {string} [anchor]
 * @property {string} note
 * @property {string} created_at
 * @property {string | null} expires_at
 * @property {number | null} expires_in_ms
 * @property {string} [ignored]
 */
/**
 * @typedef {object} Subject A key, or a network, under a rule.
 * @property {string} rule
 * @property {{id: string} | string[]} key A key's handle, or a network.
 * @property {string} shown
 */
/**
 * @typedef {{subject: Subject, is_for_missing_key: boolean, overrides:
 *   Override[]}} Found
 */
/**
 * @typedef {object} Explanation
 * @property {string | null} plan_source
 * @property {string[] | null} calendar_of_denial
 * @property {Limit[]} limits
 * @property {{limit: string, used: number, locked_out: boolean}[]} other_usage
 */
/**
 * @typedef {object} Standing
 * @property {string | null} plan
 * @property {boolean} unlimited
 * @property {import("./api.js").Decision[]} results
 * @property {Override[]} overrides
 * @property {Explanation} explanation
 */
/** @typedef {import("./api.js").Decision & Standing} Usage */
/**
 * @typedef {object} Preview
 * @property {Override} entry
 * @property {Override | null} standing The override of its kind that is there now.
 * @property {boolean} kept Whether that is a longer block, which would stay.
 * @property {Limit[]} before
 * @property {Limit[]} after
 * @property {string | null} plan_after
 */

export {};
