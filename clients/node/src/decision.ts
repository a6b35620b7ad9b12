import { addon, answerOf } from "./native";
import type { Reason, Verdict } from "./native";

/** What a key used in one window of a calendar quota. */
export interface QuotaWindow {
  /** When it starts, in Unix milliseconds. */
  from: number;
  /** When it ends and the next one starts, in Unix milliseconds. */
  to: number;
  /** Every unit, with those of overage and those that credits paid for. */
  used: number;
  overage: number;
  creditsUsed: number;
}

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
  /** For a calendar quota: this window's units beyond the quota and credits. */
  readonly overage: number | null;
  /** For a calendar quota: the balance, which `remaining` includes. */
  readonly credits: number | null;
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
    this.overage = answer.overage ?? null;
    this.credits = answer.credits ?? null;
    this.#verdict = verdict;
    this.#numbers = numbers;
  }

  /** Each limit's own decision. */
  get results(): Decision[] {
    return (this.#whole().answer.results ?? []).map(
      (answer) => new Decision({ answer, headers: [] }),
    );
  }

  /** From `usage`, for a calendar quota: its closed windows, newest first. */
  get history(): QuotaWindow[] | null {
    const windows = this.#whole().answer.history?.map((window) => ({
      from: window.from / 1000,
      to: window.to / 1000,
      used: window.used,
      overage: window.overage,
      creditsUsed: window.credits_used,
    }));
    return windows ?? null;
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
