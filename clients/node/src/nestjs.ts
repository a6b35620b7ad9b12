// A storage for `@nestjs/throttler`.

import { Limit, MAX_COUNT, periodText } from "./limit";
import { storeOf } from "./store";
import type { Store } from "./store";

/** A greater limit is counted in slices of time, and not hit by hit. */
const LONGEST_LOG = 1_000_000;

/** Times are seconds. */
export interface ThrottlerRecord {
  totalHits: number;
  timeToExpire: number;
  isBlocked: boolean;
  timeToBlockExpire: number;
}

/**
 * As Nest's own storage does, it keeps a log of hits, and a denial blocks the
 * key for `blockDuration`.
 */
export class RatewellStorage {
  readonly #store: Store;

  /** A store or its URL; by default RATEWELL_STORE, or else memory. */
  constructor(store?: Store | string) {
    this.#store = storeOf(store);
  }

  /** Nest then ends the process by its signal, and no exit hook runs. */
  async onApplicationShutdown(): Promise<void> {
    await this.#store.close();
  }

  /** Times are milliseconds. Nest's key has the throttler's name in it. */
  async increment(
    key: string,
    ttl: number,
    limit: number,
    blockDuration: number = 0,
  ): Promise<ThrottlerRecord> {
    const blocks = blockDuration > 0;
    // Nest rounds a fraction one way if it blocks, and the other way if not.
    const count = Math.max(0, blocks ? Math.floor(limit) : Math.ceil(limit));
    if (count === 0 || count > MAX_COUNT || ttl <= 0) {
      return {
        totalHits: 1,
        timeToExpire: seconds(ttl),
        isBlocked: count === 0,
        timeToBlockExpire: seconds(blocks ? blockDuration : ttl),
      };
    }

    const hits = new Limit(`${count}/${periodText(ttl)}`, {
      algorithm: count > LONGEST_LOG ? "sliding-slices" : "sliding-log",
      lockout: blocks ? periodText(blockDuration) : undefined,
    });
    const decision = await this.#store.check(hits, key);
    let waitMs = decision.retryAfterMs ?? ttl;
    // Nest forgets a blocked key's hits, so its wait is the block's alone.
    if (
      decision.reason === "lockout" &&
      decision.used > 0 &&
      blockDuration < ttl
    ) {
      await this.#store.refund(hits, key, { cost: decision.used });
      waitMs = Math.min(waitMs, blockDuration);
    }
    return {
      totalHits: decision.allowed ? count - decision.remaining : count + 1,
      timeToExpire: seconds(decision.resetAfterMs),
      isBlocked: !decision.allowed,
      timeToBlockExpire: seconds(waitMs),
    };
  }
}

function seconds(milliseconds: number): number {
  return Math.ceil(milliseconds / 1000);
}
