import { anchorText, count, knownOptions, typeOf } from "./arguments";
import { attempt } from "./errors";
import { addon } from "./native";

export type Algorithm =
  | "leaky-bucket"
  | "token-bucket"
  | "fixed-window"
  | "sliding-log"
  | "sliding-counter"
  | "sliding-slices";

/** @internal */
export const MAX_COUNT = 1e12;
const LONGEST_PERIOD_MS = 366 * 86_400_000;

export interface LimitOptions {
  algorithm?: Algorithm;
  burst?: number;
  /** Equal limits share a key's usage unless their names differ. */
  name?: string;
  align?: "clock";
  slices?: number;
  timezone?: string;
  anchor?: string | Date;
  /** For a calendar quota: how many more units each window allows. */
  overage?: number | "unlimited";
  /** For a calendar quota: how many closed windows it keeps; by default 1. */
  keep?: number;
  /** Such as "15min", or a list for the first offence, the second and so on. */
  lockout?: string | readonly string[];
  /**
   * Such as "500ms". On Redis, a busy key is then charged in advance, and
   * decided in this process for that long.
   */
  prefetch?: string;
}

/**
 * A rate such as "100/min", or "3 concurrent", with its options. A plain string
 * serves where there are none.
 */
export class Limit {
  /** @internal */
  readonly text: string;

  constructor(rate: string, options: LimitOptions = {}) {
    if (typeof rate !== "string")
      throw new TypeError(
        `give the rate first, such as "100/min", not ${typeOf(rate)}`,
      );
    knownOptions(
      options,
      "algorithm",
      "burst",
      "name",
      "align",
      "slices",
      "timezone",
      "anchor",
      "overage",
      "keep",
      "lockout",
      "prefetch",
    );
    const numbers = {
      burst: count("burst", options.burst),
      slices: count("slices", options.slices),
      keep: count("keep", options.keep),
      overage:
        typeof options.overage === "string"
          ? options.overage
          : count("overage", options.overage),
    };
    const text = JSON.stringify({
      rate,
      ...options,
      ...numbers,
      anchor: anchorText(options.anchor),
    });
    [this.text] = attempt(() => addon.readLimit(text));
  }

  toString(): string {
    return describe(this);
  }
}

/**
 * The nearest period that a limit can have, for a time that another library gave.
 * @internal
 */
export function periodText(milliseconds: number): string {
  return `${Math.min(Math.ceil(milliseconds), LONGEST_PERIOD_MS)}ms`;
}

export type Limits =
  string | Limit | readonly (string | Limit)[] | null | undefined;

/** @internal */
export function listOf(limits: Limits): unknown[] {
  return [limits ?? []].flat();
}

/** @internal */
export function limitText(limit: unknown): string {
  if (typeof limit === "string") return limit;
  if (limit instanceof Limit) return limit.text;
  const hint = Array.isArray(limit) ? "; for several, use checkAll" : "";
  throw new TypeError(
    `a limit must be a Limit or a string such as "100/min", not ${typeOf(limit)}${hint}`,
  );
}

/** @internal */
export function limitField(limit: unknown): unknown {
  return limit instanceof Limit ? JSON.parse(limit.text) : limitText(limit);
}

/**
 * It throws the error of a bad limit.
 * @internal
 */
export function describe(limit: unknown): string {
  return attempt(() => addon.readLimit(limitText(limit)))[1];
}
