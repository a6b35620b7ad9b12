import { count, micros } from "./arguments";
import { call, callNow } from "./calls";
import type { Decision } from "./decision";
import type { Handle } from "./native";

/** For several checks it has one for each. Null is as reserved. */
export type Cost = number | readonly (number | null)[] | null;

/**
 * Undefined is what a misspelled field of a model's reply gives, so it must not
 * bill the estimate.
 */
function actualCost(cost: number | null | undefined): number | null {
  if (cost === undefined)
    throw new TypeError(
      "cost must be a number, or null for as reserved, not undefined",
    );
  return count("cost", cost);
}

/** Work in progress, whose estimate is charged and whose slots are held. */
export class Reservation {
  readonly #handle: Handle;
  #decision: Decision | null;
  #cost: Cost;

  /** @internal */
  constructor(
    handle: Handle,
    decision: Decision | null = null,
    cost: Cost = null,
  ) {
    this.#handle = handle;
    this.#decision = decision;
    this.#cost = cost;
    // So that a misspelled `cost` is an error, and not a bill at the estimate.
    Object.seal(this);
  }

  /**
   * The decision that granted it and, once it is settled, the usage afterwards.
   */
  get decision(): Decision {
    if (this.#decision === null)
      throw new RangeError(
        "a reservation from a token has no decision until it is settled",
      );
    return this.#decision;
  }

  /** What it will settle at. */
  get cost(): Cost {
    return this.#cost;
  }

  set cost(cost: Cost) {
    const costs = [cost].flat().map(actualCost);
    callNow(this.#handle, "set_cost", { cost: costs });
    this.#cost = Array.isArray(cost) ? Object.freeze(costs) : costs[0];
  }

  /**
   * Whether this call settled it. While Redis is away, the settlement waits in
   * the backlog.
   */
  async settle(...given: [] | [cost: Cost]): Promise<boolean | null> {
    if (given.length > 0) this.cost = given[0]!;
    const { decision, value } = await call(this.#handle, "settle", null);
    this.#decision = decision ?? this.#decision;
    return value as boolean | null;
  }

  /**
   * Makes it last for so long from now. False if it has expired, and null if
   * Redis gave no answer.
   */
  async renew(ttlMs: number = 60_000): Promise<boolean | null> {
    return (await call(this.#handle, "renew", micros("ttlMs", ttlMs))).value as
      boolean | null;
  }

  /**
   * Text for `store.reservation()` in another process. This object then settles
   * nothing.
   */
  intoToken(): string {
    return callNow(this.#handle, "into_token").value as string;
  }

  /**
   * Renews it while the work runs, and settles it afterwards.
   * @internal
   */
  async during<T>(
    work: (reservation: Reservation) => T,
    ttl: number,
  ): Promise<Awaited<T>> {
    let result: Awaited<T>;
    try {
      callNow(this.#handle, "keep_alive", ttl);
      result = await work(this);
    } catch (error) {
      // The work's error is the one to hear of.
      await this.settle().catch(() => {});
      throw error;
    }
    await this.settle();
    return result;
  }
}
