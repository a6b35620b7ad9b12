// Seeing a native call to its end.

import { setInterval } from "node:timers";
import { Decision } from "./decision";
import { attempt, fromAddon, warn } from "./errors";
import {
  addon,
  HAS_WARNINGS,
  lastEnded,
  PENDING,
  readNumbers,
  startCalls,
} from "./native";
import type { Checker, Clock, Handle, NativeStore, Verdict } from "./native";

export interface Returned {
  decision: Decision | null;
  value: unknown;
  /** What the action made. */
  handle: Handle | null;
}

interface Sleeper {
  resolve(): void;
  reject(error: unknown): void;
}

const calls = startCalls(wake);
const finishNext = calls.finisher();
const sleepers = new Map<number, Sleeper>();
/**
 * Keeps the process alive while there are sleepers, which the addon does not.
 */
const anchor = setInterval(() => {}, 2 ** 30).unref();
let lastId = 0;

function nextId(): number {
  lastId = (lastId + 1) & 0x3fffffff;
  return lastId;
}

function isPending(status: number): boolean {
  if (status & HAS_WARNINGS) addon.takeWarnings().forEach(warn);
  return (status & ~HAS_WARNINGS) === PENDING;
}

function sleep(id: number, sleeper: Sleeper): void {
  if (sleepers.size === 0) anchor.ref();
  sleepers.set(id, sleeper);
}

function forget(id: number): void {
  sleepers.delete(id);
  if (sleepers.size === 0) anchor.unref();
}

function wake(): void {
  calls.takeWoken();
  for (;;) {
    try {
      if (isPending(finishNext())) return;
      sleepers.get(lastEnded())?.resolve();
    } catch (error) {
      sleepers.get(lastEnded())?.reject(fromAddon(error));
    }
    forget(lastEnded());
  }
}

function takeReturned(): Returned {
  const { verdict, value }: { verdict: Verdict | null; value: unknown } =
    JSON.parse(calls.takeReturned());
  return {
    decision: verdict && new Decision(verdict),
    value,
    handle: calls.takeHandle(),
  };
}

export function open(options: object, clock?: Clock): [PlainChecks, Handle] {
  const store = attempt(() => calls.open(JSON.stringify(options), clock));
  return [new PlainChecks(store), calls.takeHandle()!];
}

/** A program may make up its limits as it goes. */
const MOST_CHECKERS = 1000;

/** A store's commonest call, with no JSON. */
export class PlainChecks {
  readonly #store: NativeStore;
  readonly #checkers = new Map<string, Checker>();

  constructor(store: NativeStore) {
    this.#store = store;
  }

  check(limit: string, key: string, cost: number): Promise<Decision> {
    const id = nextId();
    try {
      const start = this.#checkers.get(limit) ?? this.#newChecker(limit);
      if (!isPending(start(id, key, cost)))
        return Promise.resolve(new Decision(limit, readNumbers()));
    } catch (error) {
      return Promise.reject(fromAddon(error));
    }
    return decisionOf(id, limit);
  }

  #newChecker(limit: string): Checker {
    const checker = calls.checker(this.#store, limit);
    if (this.#checkers.size === MOST_CHECKERS) this.#checkers.clear();
    this.#checkers.set(limit, checker);
    return checker;
  }
}

function decisionOf(id: number, limit: string): Promise<Decision> {
  return new Promise((resolve, reject) => {
    sleep(id, {
      resolve: () => resolve(new Decision(limit, readNumbers())),
      reject,
    });
  });
}

/** For the actions that need no answer from Redis. */
export function callNow(
  handle: Handle,
  action: string,
  argument: unknown = null,
): Returned {
  isPending(
    attempt(() =>
      calls.call(nextId(), handle, action, JSON.stringify(argument)),
    ),
  );
  return takeReturned();
}

export async function call(
  handle: Handle,
  action: string,
  argument: unknown,
  signal?: AbortSignal,
): Promise<Returned> {
  signal?.throwIfAborted();
  const id = nextId();
  if (
    !isPending(
      attempt(() => calls.call(id, handle, action, JSON.stringify(argument))),
    )
  )
    return takeReturned();

  function abort(): void {
    calls.cancel(id);
    sleepers.get(id)?.reject(signal?.reason);
    forget(id);
  }
  signal?.addEventListener("abort", abort);
  try {
    return await new Promise((resolve, reject) =>
      sleep(id, { resolve: () => resolve(takeReturned()), reject }),
    );
  } finally {
    signal?.removeEventListener("abort", abort);
  }
}
