// The operations, written once for stores and rules.

import {
  anchorText,
  count,
  knownOptions,
  micros,
  timeText,
  typeOf,
} from "./arguments";
import { call } from "./calls";
import type { Decision } from "./decision";
import { DeniedError } from "./errors";
import type { Handle } from "./native";
import { Reservation } from "./reservation";
import type { Cost } from "./reservation";

const OPERATIONS = ["check", "peek", "record", "refund", "reset"] as const;
export type Operation = (typeof OPERATIONS)[number];

export interface WaitOptions {
  /** By default 60,000. */
  timeoutMs?: number;
  signal?: AbortSignal;
}

export interface ReserveOptions {
  /** By default 60,000. */
  ttlMs?: number;
  /** How long to wait for room; by default, not at all. */
  waitMs?: number;
  signal?: AbortSignal;
}

export interface GrantOptions {
  /** A negative amount takes credits back, down to zero. */
  amount: number | bigint;
  /** Such as an order number. */
  id: string | number | bigint;
  /** The quota's name, if the rule has several. */
  name?: string;
}

/** One among several: what to check, its key, and its cost or its options. */
export type Check<Subject, Key, Options> = readonly [
  Subject,
  Key,
  (number | (Options & { at?: number }))?,
];

type Work<T> = (reservation: Reservation) => T;
type AnyOptions = { cost?: number; at?: number; anchor?: unknown };

/** Its subject is a limit, or a rule's name. */
export abstract class Operations<
  Subject,
  Key,
  Options extends { cost?: number },
> {
  /** @internal */
  abstract readonly handle: Handle;
  /** @internal */
  protected abstract readonly optionNames: readonly string[];
  /** @internal */
  protected abstract identify(subject: Subject, key: Key): object;

  /** Charges the cost if it fits. A denial charges nothing. */
  async check(limit: Subject, key: Key, options?: Options): Promise<Decision> {
    return this.checkAll(this.#one(limit, key, options));
  }

  /** Says whether `check` would pass, and changes nothing. */
  async peek(limit: Subject, key: Key, options?: Options): Promise<Decision> {
    return this.apply("peek", this.#one(limit, key, options));
  }

  /** Charges even past the limit, for a cost known only afterwards. */
  async record(limit: Subject, key: Key, options?: Options): Promise<Decision> {
    return this.apply("record", this.#one(limit, key, options));
  }

  /**
   * Gives usage back: that of the decision whose `at` is given, or else the
   * newest.
   */
  async refund(
    limit: Subject,
    key: Key,
    options?: Options & { at?: number },
  ): Promise<Decision> {
    return this.apply("refund", this.#one(limit, key, options, "at"));
  }

  /** Forgets the key. */
  async reset(limit: Subject, key: Key, options?: Options): Promise<Decision> {
    return this.apply("reset", this.#one(limit, key, options));
  }

  /**
   * A peek, in which a calendar quota's result has its `history`. If Redis
   * gives no answer, it throws an UnavailableError.
   */
  async usage(limit: Subject, key: Key, options?: Options): Promise<Decision> {
    const request = bodyOf(this.#read(this.#one(limit, key, options)));
    return (await call(this.handle, "usage", request)).decision!;
  }

  /**
   * Adds credits under a named calendar quota, or takes them back. An id has
   * one effect, so after an UnavailableError it is safe to send it again.
   */
  async grant(
    limit: Subject,
    key: Key,
    options: Options & GrantOptions,
  ): Promise<Decision> {
    const { amount, id, name, ...own } = this.#known<GrantOptions>(
      options,
      "amount",
      "id",
      "name",
    );
    // Two orders must not be rounded to one id.
    if (typeof id === "number" && !Number.isSafeInteger(id))
      throw new RangeError("id must be a string or a safe integer");
    const check = bodyOf(this.#read([[limit, key, own as Options]]));
    const request = {
      ...check,
      amount: typeof amount === "bigint" ? Number(amount) : amount,
      id: typeof id === "bigint" ? String(id) : id,
      name,
    };
    return (await call(this.handle, "grant", request)).decision!;
  }

  /**
   * A check that waits for its turn. If that would come too late, it denies as
   * soon as that is known.
   */
  async wait(
    limit: Subject,
    key: Key,
    options?: Options & WaitOptions,
  ): Promise<Decision> {
    const { timeoutMs, signal, ...own } = this.#known<WaitOptions>(
      options,
      "timeoutMs",
      "signal",
    );
    return this.waitAll([[limit, key, own as Options]], { timeoutMs, signal });
  }

  /** Holds back the key's waiters, in every process. */
  async pause(
    limit: Subject,
    key: Key,
    milliseconds: number,
    options?: Options,
  ): Promise<Decision> {
    const request = {
      ...bodyOf(this.#read(this.#one(limit, key, options))),
      for: timeText("a pause", milliseconds),
    };
    return (await call(this.handle, "pause", request)).decision!;
  }

  /**
   * Charges an estimate, and takes a slot of a concurrent limit. A denial
   * throws a DeniedError. With `work`, the reservation is renewed while that
   * runs and settled afterwards, and the result is the work's.
   */
  reserve(
    limit: Subject,
    key: Key,
    options?: Options & ReserveOptions,
  ): Promise<Reservation>;
  reserve<T>(limit: Subject, key: Key, work: Work<T>): Promise<Awaited<T>>;
  reserve<T>(
    limit: Subject,
    key: Key,
    options: Options & ReserveOptions,
    work: Work<T>,
  ): Promise<Awaited<T>>;
  async reserve(
    limit: Subject,
    key: Key,
    ...rest: unknown[]
  ): Promise<unknown> {
    const [options, work] = optionsAndWork(rest);
    const { ttlMs, waitMs, signal, ...own } = this.#known<ReserveOptions>(
      options,
      "ttlMs",
      "waitMs",
      "signal",
    );
    const checks = this.#read([[limit, key, own as Options]]);
    return this.#reserve(
      checks,
      checks[0].cost ?? null,
      { ttlMs, waitMs, signal },
      work,
    );
  }

  /** Charges all of 1 to 64 checks, or none. */
  async checkAll(
    checks: readonly Check<Subject, Key, Options>[],
    ...extra: never[]
  ): Promise<Decision> {
    return this.apply("check", checks, ...extra);
  }

  /** Any operation on several checks. */
  async apply(
    operation: Operation,
    checks: readonly Check<Subject, Key, Options>[],
    ...extra: never[]
  ): Promise<Decision> {
    if (extra.length > 0)
      throw new TypeError(
        "put options inside each check: [limit, key, options]",
      );
    if (!OPERATIONS.includes(operation)) {
      throw new RangeError(
        `operation must be one of ${OPERATIONS.join(", ")}, not ${JSON.stringify(operation)}`,
      );
    }
    return (await call(this.handle, operation, bodyOf(this.#read(checks))))
      .decision!;
  }

  async waitAll(
    checks: readonly Check<Subject, Key, Options>[],
    options: WaitOptions = {},
  ): Promise<Decision> {
    const { timeoutMs = 60_000, signal } = knownOptions(
      options,
      "timeoutMs",
      "signal",
    );
    const request = {
      ...bodyOf(this.#read(checks)),
      wait: timeText("timeoutMs", timeoutMs),
    };
    return (await call(this.handle, "check", request, signal)).decision!;
  }

  reserveAll(
    checks: readonly Check<Subject, Key, Options>[],
    options?: ReserveOptions,
  ): Promise<Reservation>;
  reserveAll<T>(
    checks: readonly Check<Subject, Key, Options>[],
    work: Work<T>,
  ): Promise<Awaited<T>>;
  reserveAll<T>(
    checks: readonly Check<Subject, Key, Options>[],
    options: ReserveOptions,
    work: Work<T>,
  ): Promise<Awaited<T>>;
  async reserveAll(
    checks: readonly Check<Subject, Key, Options>[],
    ...rest: unknown[]
  ): Promise<unknown> {
    const [options = {}, work] = optionsAndWork(rest);
    const each = this.#read(checks);
    const costs = Object.freeze(each.map((check) => check.cost ?? null));
    return this.#reserve(
      each,
      costs,
      knownOptions(options, "ttlMs", "waitMs", "signal"),
      work,
    );
  }

  async #reserve(
    checks: object[],
    cost: Cost,
    options: ReserveOptions,
    work?: Work<unknown>,
  ): Promise<unknown> {
    const { ttlMs = 60_000, waitMs, signal } = options;
    const ttl = timeText("ttlMs", ttlMs);
    const wait = waitMs === undefined ? null : timeText("waitMs", waitMs);
    const { handle, decision } = await call(
      this.handle,
      "reserve",
      { ...bodyOf(checks), ttl, wait },
      signal,
    );
    if (handle === null) throw new DeniedError(decision!);
    const reservation = new Reservation(handle, decision, cost);
    return work === undefined
      ? reservation
      : reservation.during(work, micros("ttlMs", ttlMs));
  }

  #one(
    limit: Subject,
    key: Key,
    options: unknown,
    ...more: string[]
  ): Check<Subject, Key, Options>[] {
    return [[limit, key, this.#known(options, ...more) as Options]];
  }

  #known<More>(options: unknown = {}, ...more: string[]): AnyOptions & More {
    return knownOptions(
      options as AnyOptions & More,
      "cost",
      ...this.optionNames,
      ...more,
    );
  }

  #read(checks: readonly Check<Subject, Key, Options>[]): { cost?: number }[] {
    if (
      !Array.isArray(checks) ||
      !checks.every(
        (check) => Array.isArray(check) && [2, 3].includes(check.length),
      )
    ) {
      throw new TypeError(
        "checks must be a list of [limit, key], [limit, key, cost] or [limit, key, options]",
      );
    }
    return checks.map(([subject, key, third]) => {
      const { cost, at, anchor, ...options } = this.#known(
        typeof third === "number" ? { cost: third } : third,
        "at",
      );
      return {
        ...this.identify(subject, key),
        ...options,
        cost: count("cost", cost),
        at: at === undefined ? null : micros("at", at),
        anchor: anchorText(anchor),
      };
    });
  }
}

/** The body that the server's HTTP API would take. */
function bodyOf(checks: object[]): object {
  return checks.length === 1 ? checks[0] : { checks };
}

function optionsAndWork([first, second]: unknown[]): [
  object | undefined,
  Work<unknown> | undefined,
] {
  const [options, work] =
    typeof first === "function" && second === undefined
      ? [undefined, first]
      : [first, second];
  if (work !== undefined && typeof work !== "function") {
    throw new TypeError(
      `the work comes after the options, and must be a function, not ${typeOf(work)}`,
    );
  }
  return [options as object | undefined, work as Work<unknown> | undefined];
}
