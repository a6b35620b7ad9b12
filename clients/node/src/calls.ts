// Seeing a native call to its end.

import { setInterval } from "node:timers";
import { Decision } from "./decision";
import { attempt, fromAddon, warn } from "./errors";
import {
  addon,
  HAS_WARNINGS,
  PENDING,
  readNumbers,
  startCalls,
} from "./native";
import type { Clock, Handle, NativeStore, Verdict } from "./native";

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
  for (const id of calls.takeWoken()) {
    const sleeper = sleepers.get(id);
    try {
      if (sleeper === undefined || isPending(calls.poll(id))) continue;
      sleeper.resolve();
    } catch (error) {
      sleeper?.reject(fromAddon(error));
    }
    forget(id);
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

export function open(options: object, clock?: Clock): [NativeStore, Handle] {
  const store = attempt(() => calls.open(JSON.stringify(options), clock));
  return [store, calls.takeHandle()!];
}

/** The commonest call, with no JSON. */
export function check(
  store: NativeStore,
  limit: string,
  key: string,
  cost: number,
): Promise<Decision> {
  const id = nextId();
  try {
    if (!isPending(calls.check(id, store, limit, key, cost))) {
      return Promise.resolve(new Decision(limit, readNumbers()));
    }
  } catch (error) {
    return Promise.reject(fromAddon(error));
  }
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
