import { addon, answerOf } from "./native";
import type { Reason, Verdict } from "./native";

/** Whether a request may go ahead, and what is left. */
export class Decision {
  readonly allowed: boolean;
  /** Null if it is allowed. */
  readonly reason: Reason | null;
  /** A bucket's burst, or else the count. */
  readonly limit: number;
  readonly used: number;
  readonly remaining: number;
  /**
   * Until the same request is allowed, rounded up: 0 if it is, and null for
   * never.
   */
  readonly retryAfterMs: number | null;
  /** Until the whole limit is free, rounded up. */
  readonly resetAfterMs: number;
  /**
   * The store's time of the decision, in Unix milliseconds. Pass it to a
   * refund.
   */
  readonly at: number;
  /** Redis gave no answer, and the failure policy did. */
  readonly degraded: boolean;
  /**
   * A plain check has the text of its limit here, and works out the verdict
   * only if that is asked for.
   */
  #verdict: Verdict | string;
  readonly #numbers: number[] | undefined;

  /** @internal */
  constructor(verdict: Verdict | string, numbers?: number[]) {
    const answer =
      typeof verdict === "string" ? answerOf(numbers!) : verdict.answer;
    this.allowed = answer.allowed;
    this.reason = answer.reason ?? null;
    this.limit = answer.limit;
    this.used = answer.used;
    this.remaining = answer.remaining;
    this.retryAfterMs = answer.retry_after_ms;
    this.resetAfterMs = answer.reset_after_ms;
    this.at = answer.at / 1000;
    this.degraded = answer.degraded;
    this.#verdict = verdict;
    this.#numbers = numbers;
  }

  /** Each limit's own decision. */
  get results(): Decision[] {
    return (this.#whole().answer.results ?? []).map(
      (answer) => new Decision({ answer, headers: [] }),
    );
  }

  /** The limit's name, inside `results`. */
  get name(): string | null {
    return this.#whole().answer.name ?? null;
  }

  /** The rate-limit headers for a response, with Retry-After on a denial. */
  headers(): Record<string, string> {
    return Object.fromEntries(this.#whole().headers);
  }

  #whole(): Verdict {
    if (typeof this.#verdict === "string") {
      this.#verdict = JSON.parse(
        addon.complete(this.#verdict, this.#numbers!),
      ) as Verdict;
    }
    return this.#verdict;
  }
}
