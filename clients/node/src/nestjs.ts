// A storage for `@nestjs/throttler`.

import { storeOf } from "./gate";
import { Limit } from "./limit";
import type { Store } from "./store";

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

  /** A store or its URL; by default memory. */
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
    blockDuration?: number,
  ): Promise<ThrottlerRecord> {
    const lockout = blockDuration ? `${blockDuration}ms` : undefined;
    const decision = await this.#store.check(
      new Limit(`${limit}/${ttl}ms`, { algorithm: "sliding-log", lockout }),
      key,
    );
    return {
      totalHits: decision.allowed ? limit - decision.remaining : limit + 1,
      timeToExpire: Math.ceil(decision.resetAfterMs / 1000),
      isBlocked: !decision.allowed,
      timeToBlockExpire: Math.ceil((decision.retryAfterMs ?? ttl) / 1000),
    };
  }
}
