// A store for `express-rate-limit`.

import { createHash } from "node:crypto";
import { knownOptions } from "./arguments";
import type { Decision } from "./decision";
import { warn } from "./errors";
import { Limit, MAX_COUNT, periodText } from "./limit";
import { storeOf } from "./store";
import type { Store } from "./store";

export interface Hits {
  totalHits: number;
  resetTime: Date;
}

export interface Options {
  /**
   * Limiters with the same prefix and `windowMs` share their counts. By default
   * it is made of the limiter's `windowMs` and `limit`.
   */
  prefix?: string;
}

/** The prefixes that were made for each store. */
const madePrefixes = new Map<Store | string, Set<string>>();

/** It counts every hit in a fixed window, and the middleware judges the count. */
export class RatewellStore {
  prefix: string | undefined;
  readonly #store: Store;
  #window: Limit | undefined;

  /** A store or its URL; by default RATEWELL_STORE, or else memory. */
  constructor(store?: Store | string, options: Options = {}) {
    this.prefix = knownOptions(options, "prefix").prefix;
    this.#store = storeOf(store);
  }

  init({ windowMs, limit }: { windowMs: number; limit?: unknown }): void {
    this.#window = new Limit(`${MAX_COUNT}/${periodText(windowMs)}`, {
      algorithm: "fixed-window",
      name: "express-rate-limit",
    });
    if (this.prefix !== undefined) return;
    this.prefix = `${typeof limit === "number" ? limit : "any"}/${windowMs}:`;
    const url = String(this.#store);
    const place = url === "memory" ? this.#store : url;
    const made = madePrefixes.get(place) ?? new Set();
    if (made.has(this.prefix)) {
      warn(
        "Two limiters of express-rate-limit have the same windowMs, limit and store, so they " +
          "share their counts. Give each RatewellStore a `prefix`.",
      );
    }
    madePrefixes.set(place, made.add(this.prefix));
  }

  async increment(key: string): Promise<Hits> {
    const decision = await this.#store.check(...this.#usage(key));
    // Only the failure policy "deny" ever denies.
    return hitsOf(
      decision,
      decision.allowed ? Math.max(1, decision.used) : MAX_COUNT,
    );
  }

  async get(key: string): Promise<Hits | undefined> {
    const decision = await this.#store.peek(...this.#usage(key));
    return decision.used === 0 ? undefined : hitsOf(decision, decision.used);
  }

  async decrement(key: string): Promise<void> {
    await this.#store.refund(...this.#usage(key));
  }

  async resetKey(key: string): Promise<void> {
    await this.#store.reset(...this.#usage(key));
  }

  async shutdown(): Promise<void> {
    await this.#store.close();
  }

  /** A key comes from a request, so it may be a secret, and of any length. */
  #usage(key: string): [Limit, string] {
    if (this.#window === undefined)
      throw new TypeError(
        "give this store to rateLimit(), with a windowMs above 0",
      );
    const hash = createHash("sha256").update(
      JSON.stringify([this.prefix, String(key)]),
    );
    return [this.#window, hash.digest("hex").slice(0, 32)];
  }
}

function hitsOf(decision: Decision, totalHits: number): Hits {
  const waitMs = decision.resetAfterMs || (decision.retryAfterMs ?? 0);
  return { totalHits, resetTime: new Date(Date.now() + waitMs) };
}
