import { fileURLToPath } from "node:url";
import { count, keyField, knownOptions, micros, typeOf } from "./arguments";
import { call, callNow, open } from "./calls";
import type { PlainChecks } from "./calls";
import { ManualClock } from "./clock";
import type { Decision } from "./decision";
import { Limit, limitField } from "./limit";
import { addon } from "./native";
import type { Handle } from "./native";
import { Operations } from "./operations";
import { Reservation } from "./reservation";
import { Rules } from "./rules";

export type Key = string | number | bigint | Uint8Array;

export interface CheckOptions {
  /** By default 1. */
  cost?: number;
  /** Only the key's hash reaches Redis. */
  secret?: boolean;
  /**
   * Among several checks, one `any-of` with room is enough. A `shadow` counts,
   * and never denies.
   */
  mode?: "any-of" | "shadow";
}

export interface StoreOptions {
  /** What answers when Redis does not. By default `local`. */
  onFailure?: "local" | "allow" | "deny" | "throw";
  /** By default 100. */
  timeoutMs?: number;
  keyPrefix?: string;
  keyShards?: number;
  maxKeys?: number;
  maxQueue?: number;
  /** The folder for what outlasts the process. By default the temporary one. */
  spool?: string;
  /** This and the next two are PEM text. */
  tlsCa?: string;
  tlsCert?: string;
  tlsKey?: string;
  clock?: ManualClock;
}

/** How the checks of one rule came out. */
export interface RuleCounts {
  allowed: number;
  denied: number;
  /** Those that it would have denied, if it were no shadow. */
  shadowDenied: number;
  /** Of all the others, those that a failure policy answered. */
  degraded: number;
}

export interface Stats {
  /** By the rule's name. Limits that are written in code are under `(inline)`. */
  rules: Record<string, RuleCounts>;
  backlog: number;
  backlogDropped: number;
  dataLosses: number;
  pendingSettlements: number;
  prefetchKeys: number;
  prefetchedChecks: number;
  queueTimeouts: number;
  rememberedKeys: number;
  shedRequests: number;
  waiters: number;
}

/**
 * Where usage is kept: on Redis or, with no URL, in this thread's memory.
 */
export class Store extends Operations<string | Limit, Key, CheckOptions> {
  /** @internal */
  readonly handle: Handle;
  /** @internal */
  protected readonly optionNames = ["secret", "mode"];
  readonly #plainChecks: PlainChecks;

  constructor(url?: string | null, options?: StoreOptions);
  constructor(options: StoreOptions);
  constructor(first?: string | null | StoreOptions, second?: StoreOptions) {
    super();
    const [url, options = {}] =
      typeOf(first) === "object" && !second
        ? [null, first as StoreOptions]
        : [first, second];
    if (options instanceof URL)
      throw new TypeError("a store's URL must be a string");
    const fields = { url, ...fieldsOf(options) };
    [this.#plainChecks, this.handle] = open(fields, options.clock?.native);
  }

  override check(
    limit: string | Limit,
    key: Key,
    options?: CheckOptions,
  ): Promise<Decision> {
    const text = limit instanceof Limit ? limit.text : limit;
    const cost = options === undefined ? 1 : onlyCost(options);
    if (typeof text === "string" && typeof key === "string" && cost !== null) {
      return this.#plainChecks.check(text, key, cost);
    }
    return super.check(limit, key, options);
  }

  /** Loads a rules file. */
  rules(path: string | URL): Rules {
    return new Rules(
      callNow(
        this.handle,
        "rules",
        path instanceof URL ? fileURLToPath(path) : path,
      ).handle!,
    );
  }

  /** Takes back what `intoToken` gave. */
  reservation(token: string): Reservation {
    return new Reservation(callNow(this.handle, "reservation", token).handle!);
  }

  /** Why Redis cannot answer just now, or null if it can. */
  async failure(): Promise<string | null> {
    return (await call(this.handle, "health", null)).value as string | null;
  }

  /** Gives back the prefetched units that are unused. */
  async returnPrefetched(): Promise<void> {
    await call(this.handle, "return_prefetched", null);
  }

  /**
   * Sends Redis all that it has yet to hear of, and says whether it took it. An
   * orderly exit does this by itself. The store stays usable.
   */
  async close(): Promise<boolean> {
    return (await call(this.handle, "close", null)).value as boolean;
  }

  /** The server's page for Prometheus, for this process. */
  metrics(): string {
    return callNow(this.handle, "metrics").value as string;
  }

  /** This process's counts. */
  stats(): Stats {
    type Counts = Record<string, number>;
    const stats = callNow(this.handle, "stats").value as Counts & {
      rules: Record<string, Counts>;
    };
    const rules = Object.entries(stats.rules).map(
      ([name, { allowed, denied, degraded, shadow_denied }]) =>
        [
          name,
          { allowed, denied, degraded, shadowDenied: shadow_denied },
        ] as const,
    );
    return {
      rules: Object.fromEntries(rules),
      backlog: stats.backlog,
      backlogDropped: stats.backlog_dropped,
      dataLosses: stats.data_losses,
      pendingSettlements: stats.pending_settlements,
      prefetchKeys: stats.prefetch_keys,
      prefetchedChecks: stats.prefetched_checks,
      queueTimeouts: stats.queue_timeouts,
      rememberedKeys: stats.remembered_keys,
      shedRequests: stats.shed_requests,
      waiters: stats.waiters,
    };
  }

  /** Its URL, with no password. */
  override toString(): string {
    return callNow(this.handle, "describe").value as string;
  }

  /** @internal */
  protected identify(limit: string | Limit, key: Key): object {
    return { limit: limitField(limit), key: keyField(key) };
  }
}

/** @internal */
export function storeOf(store: Store | string | undefined): Store {
  if (store instanceof Store) return store;
  if (typeof store === "object")
    throw new TypeError("store must be a Ratewell Store or a Redis URL");
  return new Store(store || addon.defaultStore());
}

/** Null for options that need the general path, which also words the errors. */
function onlyCost(options: CheckOptions): number | null {
  const cost = options?.cost;
  return Number.isSafeInteger(cost) &&
    cost! >= 0 &&
    Object.keys(options).length === 1
    ? cost!
    : null;
}

function fieldsOf(options: StoreOptions): object {
  const names =
    "onFailure timeoutMs keyPrefix keyShards maxKeys maxQueue spool tlsCa tlsCert tlsKey clock".split(
      " ",
    );
  knownOptions(options, ...names);
  if (options.clock !== undefined && !(options.clock instanceof ManualClock)) {
    throw new TypeError("clock must be a ManualClock");
  }
  return {
    on_failure: options.onFailure,
    timeout:
      options.timeoutMs === undefined
        ? null
        : micros("timeoutMs", options.timeoutMs),
    key_prefix: options.keyPrefix,
    key_shards: count("keyShards", options.keyShards),
    max_keys: count("maxKeys", options.maxKeys),
    max_queue: count("maxQueue", options.maxQueue),
    spool: options.spool,
    tls_ca: options.tlsCa,
    tls_cert: options.tlsCert,
    tls_key: options.tlsKey,
  };
}
