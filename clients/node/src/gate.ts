// What every middleware shares: its options, and the decision on a request.

import { IncomingMessage } from "node:http";
import { anchorText, count, keyField, knownOptions } from "./arguments";
import { call, callNow } from "./calls";
import type { Returned } from "./calls";
import type { Decision } from "./decision";
import { describe, limitText, listOf } from "./limit";
import type { Limits } from "./limit";
import type { Handle } from "./native";
import { Rules } from "./rules";
import { storeOf } from "./store";
import type { Key, Store } from "./store";

type From<Request, T> = (request: Request) => T | Promise<T>;

/** Give either `limit` or `rules`. */
export interface MiddlewareOptions<Request> {
  /** One or several. A function that gives none leaves the request alone. */
  limit?: Limits | From<Request, Limits>;
  /** A rules file, which has its own keys, costs and trusted proxies. */
  rules?: string | URL | Rules;
  /** A store or its URL; by default RATEWELL_STORE, or else memory. */
  store?: Store | string;
  /** A request that has no such key is counted by its address. */
  key?: "ip" | `header:${string}` | From<Request, Key | null | undefined>;
  cost?: number | From<Request, number>;
  /**
   * With `rules`: the request's plan. One that a rule lacks means the rule's
   * own limit.
   */
  plan?: From<Request, string | null | undefined>;
  /** With `rules`: the customer's time zone, for calendar quotas. */
  timezone?: From<Request, string | null | undefined>;
  /** With `rules`: when one of the customer's calendar windows starts. */
  anchor?: From<Request, string | Date | null | undefined>;
  trustedProxies?: readonly string[];
  clientIpHeader?: string;
}

/** @internal */
export interface Head {
  method: string;
  target: string;
  headers: [string, string][];
  /** None counts as loopback. */
  peer: string | null | undefined;
  /** What the framework made of X-Forwarded-For, by its setting for proxies. */
  followed?: Followed;
}

/** @internal */
export interface Followed {
  client: string;
  hops: number;
}

/** @internal */
export const PROBLEM_JSON = "application/problem+json";

/**
 * The answer to one request.
 * @internal
 */
export class Admission {
  readonly decision: Decision | null;
  readonly denial: Decision | null;
  readonly denialBody: string;
  readonly #slots: Handle | null;

  constructor({ decision, value, handle }: Returned) {
    this.decision = decision;
    this.denial = decision?.allowed === false ? decision : null;
    this.denialBody = value as string;
    this.#slots = handle;
  }

  get holdsSlots(): boolean {
    return this.#slots !== null;
  }

  /**
   * The headers to set on a response. Of nested limiters, the client hears from
   * the closest to denying.
   */
  headersOver(known: (name: string) => unknown): [string, string][] {
    if (this.decision === null) return [];
    const remaining = Number(known("x-ratelimit-remaining") ?? NaN);
    const isOtherCloser =
      remaining <= this.decision.remaining ||
      (remaining >= 0 && known("retry-after"));
    return isOtherCloser && this.denial === null
      ? []
      : Object.entries(this.decision.headers());
  }

  release(): void {
    if (this.#slots !== null) callNow(this.#slots, "release");
  }
}

/** @internal */
export class Gate<Request> {
  readonly #options: MiddlewareOptions<Request>;
  readonly #handle: Handle;

  constructor(options: MiddlewareOptions<Request>, ...otherOptions: string[]) {
    const forLimits = [
      "key",
      "cost",
      "trustedProxies",
      "clientIpHeader",
    ] as const;
    const forRules = ["plan", "timezone", "anchor"] as const;
    if (options instanceof IncomingMessage)
      throw new TypeError(
        "call rateLimit with its options, and use the result",
      );
    const { limit, rules, store } = knownOptions(
      options,
      "limit",
      "rules",
      "store",
      ...forRules,
      ...forLimits,
      ...otherOptions,
    );
    const hasLimit = listOf(limit as Limits).length > 0;
    if (hasLimit === (rules !== undefined))
      throw new TypeError("give either a limit or rules");
    for (const name of forRules) {
      const option = options[name];
      if (option !== undefined && (hasLimit || typeof option !== "function"))
        throw new TypeError(
          `${name} goes with rules, and is a function of the request`,
        );
    }
    this.#options = options;
    if (rules === undefined) {
      this.#handle = gateOfLimits(options);
    } else if (forLimits.some((name) => options[name] !== undefined)) {
      throw new TypeError(
        "with rules, the file has the keys, the costs and the trusted proxies",
      );
    } else if (rules instanceof Rules && store !== undefined) {
      throw new TypeError("these rules have their store already");
    } else {
      this.#handle = (
        rules instanceof Rules ? rules : storeOf(store).rules(rules)
      ).handle;
    }
  }

  async admit(request: Request, head: Head): Promise<Admission> {
    return new Admission(
      await call(this.#handle, "admit_request", {
        ...head,
        ...(await this.#choices(request)),
      }),
    );
  }

  async #choices(request: Request): Promise<object> {
    const { limit, key, cost, plan, timezone, anchor } = this.#options;
    const limits = listOf(
      typeof limit === "function" ? await limit(request) : limit,
    );
    if (limits.length === 0) {
      return {
        plan: await plan?.(request),
        timezone: await timezone?.(request),
        anchor: anchorText(await anchor?.(request)),
      };
    }
    const ownKey =
      (typeof key === "function" ? await key(request) : null) ?? null;
    return {
      limits: limits.map(limitText),
      key: ownKey === null ? null : keyField(ownKey),
      cost: count(
        "cost",
        typeof cost === "function" ? await cost(request) : cost,
      ),
    };
  }
}

function gateOfLimits<Request>(options: MiddlewareOptions<Request>): Handle {
  const {
    limit,
    store,
    key = "ip",
    trustedProxies = [],
    clientIpHeader,
  } = options;
  // A mistake shows now, and not at the first request.
  if (typeof limit !== "function") listOf(limit).forEach(describe);
  const header =
    typeof key === "string" ? key.match(/^header:(.*)/)?.[1] : undefined;
  if (header === undefined && key !== "ip" && typeof key !== "function") {
    throw new RangeError(
      `key must be "ip", "header:NAME" or a function of the request, not ${JSON.stringify(key)}`,
    );
  }
  const fields = {
    key_header: header,
    trusted_proxies: [trustedProxies].flat(),
    client_ip_header: clientIpHeader,
  };
  return callNow(storeOf(store).handle, "gate", fields).handle!;
}
