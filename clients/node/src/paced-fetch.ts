// A `fetch` that keeps all of your workers under a vendor's limit.

import { finished } from "node:stream";
import type { Readable } from "node:stream";
import { clearTimeout, setTimeout } from "node:timers";
import { setImmediate } from "node:timers/promises";
import { count, keyField, knownOptions, micros } from "./arguments";
import { call, callNow } from "./calls";
import type { Returned } from "./calls";
import { DeniedError } from "./errors";
import { limitText, listOf } from "./limit";
import type { Limits } from "./limit";
import { storeOf } from "./store";
import type { Key, Store } from "./store";

/** Many callers look at a status and never read the body. */
const UNREAD_MS = { small: 1_000, other: 10_000 };
/** A body of this size has arrived with its headers, or soon after. */
const SMALL_BODY_BYTES = 65_536;

export interface PaceOptions {
  /** A store or its URL; by default RATEWELL_STORE, or else memory. */
  store?: Store | string;
  limit: Limits;
  /** By default the URL's host. A function gets the request, without its body. */
  key?: Key | ((request: Request) => Key | Promise<Key>);
  /** A call that gets no turn in this time throws a DeniedError. By default 60,000. */
  waitMs?: number;
  /** How often a call that the vendor refuses is sent again. By default 2. */
  retries?: number;
  /** The longest that a vendor can pause all workers for. By default 60,000. */
  maxPauseMs?: number;
  /** What sends the calls. By default the global `fetch`. */
  fetch?: typeof fetch;
}

export function pacedFetch(options: PaceOptions): typeof fetch {
  const {
    store,
    limit,
    key,
    waitMs = 60_000,
    retries = 2,
    maxPauseMs = 60_000,
    fetch: send = globalThis.fetch,
  } = knownOptions(
    options,
    "store",
    "limit",
    "key",
    "waitMs",
    "retries",
    "maxPauseMs",
    "fetch",
  );
  const pacer = callNow(storeOf(store).handle, "pacer", {
    limits: listOf(limit).map(limitText),
    wait: micros("waitMs", waitMs),
    retries: count("retries", retries),
    max_pause: micros("maxPauseMs", maxPauseMs),
  }).handle!;

  let hasSlots = false;

  return async (input, init) => {
    const { request, signal, canResendBody } = describeCall(input, init);
    const chosen = typeof key === "function" ? await key(request) : key;
    const attempt = {
      key: keyField(chosen ?? new URL(request.url).host),
      method: request.method,
      has_idempotency_key: request.headers.has("idempotency-key"),
      can_resend_body: canResendBody,
    };
    // A body that has just been read frees its slot a moment later.
    if (hasSlots) await setImmediate();
    let turn = await call(pacer, "turn", attempt.key, signal);
    hasSlots ||= turn.handle !== null;
    if (!turn.decision!.allowed) throw new DeniedError(turn.decision!);
    try {
      for (let retriesSoFar = 0; ; retriesSoFar++) {
        const response = await send(input, init);
        const { value: triesAgain } = await call(pacer, "hear", {
          ...attempt,
          retries_so_far: retriesSoFar,
          status: response.status,
          headers: [...response.headers],
        });
        if (!triesAgain) return holding(response, turn);
        release(turn);
        turn = await call(pacer, "turn", attempt.key, signal);
        if (!turn.decision!.allowed) return response;
        response.body?.cancel().catch(() => {});
      }
    } catch (error) {
      release(turn);
      throw error;
    }
  };
}

/** What `fetch` would make of its arguments. It leaves the body untouched. */
function describeCall(
  input: string | URL | Request,
  init: RequestInit | undefined,
): {
  request: Request;
  signal: AbortSignal | undefined;
  canResendBody: boolean;
} {
  const given = typeof input === "object" && "url" in input ? input : undefined;
  const body = init?.body ?? given?.body;
  return {
    request: new Request(given?.url ?? input, {
      method: init?.method ?? given?.method,
      headers: init?.headers ?? given?.headers,
    }),
    signal: init?.signal ?? given?.signal,
    canResendBody: !(Symbol.asyncIterator in Object(body)),
  };
}

function release(turn: Returned): void {
  if (turn.handle !== null) callNow(turn.handle, "release");
}

/** Frees the slots when the body has been read, is cancelled or fails. */
function holding(response: Response, turn: Returned): Response {
  const { body, headers } = response;
  if (turn.handle === null || body === null) {
    release(turn);
    return response;
  }
  const isSmall =
    Number(headers.get("content-length") ?? NaN) <= SMALL_BODY_BYTES;
  const unread = setTimeout(
    () => body.locked || release(turn),
    isSmall ? UNREAD_MS.small : UNREAD_MS.other,
  ).unref();
  // Node's types do not know that this takes a web stream.
  finished(body as unknown as Readable, () => {
    clearTimeout(unread);
    release(turn);
  });
  return response;
}
