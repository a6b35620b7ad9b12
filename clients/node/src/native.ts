// The addon, and this thread's calls. Times are microseconds.

import { loadBinary } from "./binary";

export type Reason = "limit" | "concurrent" | "lockout" | "store" | "blocked";

/** A decision in the form of the server's HTTP API. */
export interface Answer {
  name?: string;
  allowed: boolean;
  reason?: Reason;
  limit: number;
  used: number;
  remaining: number;
  retry_after_ms: number | null;
  reset_after_ms: number;
  at: number;
  degraded: boolean;
  overage?: number;
  credits?: number;
  history?: Record<
    "from" | "to" | "used" | "overage" | "credits_used",
    number
  >[];
  results?: Answer[];
}

export interface Verdict {
  answer: Answer;
  headers: [string, string][];
}

/** A store, rules, a gate, a pacer or a reservation. */
export type Handle = { readonly kind: "handle" };
export type NativeStore = { readonly kind: "store" };

export interface Clock {
  now(): number;
  set(now: number): void;
}

/** How a call stands. The last is added to any of the others. */
export const PENDING = 0;
export const NUMBERS = 1;
export const RETURNED = 2;
export const HAS_WARNINGS = 4;

/** Starts a check of one limit on one store. */
export type Checker = (id: number, key: string, cost: number) => number;

interface Calls {
  open(options: string, clock?: Clock): NativeStore;
  checker(store: NativeStore, limit: string): Checker;
  call(id: number, handle: Handle, action: string, json: string): number;
  cancel(id: number): void;
  /** Notes which calls have been woken, for the finisher. */
  takeWoken(): void;
  /**
   * Its function polls those calls until one ends or throws, and `lastEnded()`
   * then says which. It gives PENDING when none is left.
   */
  finisher(): () => number;
  takeReturned(): string;
  takeHandle(): Handle | null;
}

interface Addon {
  VERSION: string;
  Clock: new () => Clock;
  Calls: new (numbers: Float64Array, onWake: () => void) => Calls;
  readLimit(text: string): [text: string, shown: string];
  complete(limit: string, numbers: number[]): string;
  takeWarnings(): string[];
  /** The URL in RATEWELL_STORE, or else "memory" with a warning. */
  defaultStore(): string;
  closeStores(): void;
}

export const addon = loadBinary<Addon>();

/**
 * Closes every store of the process, and blocks until that is done. The process
 * may have no next tick, so warnings are emitted at once.
 */
export function closeStores(): void {
  addon.closeStores();
  for (const message of addon.takeWarnings())
    process.emit(
      "warning",
      Object.assign(new Error(message), { name: "RatewellWarning" }),
    );
}

process.once("exit", closeStores);

const REASONS = ["limit", "concurrent", "lockout", "store", "blocked"] as const;
const numbers = new Float64Array(11);

export function startCalls(onWake: () => void): Calls {
  return new addon.Calls(numbers, onWake);
}

export function lastEnded(): number {
  return numbers[10];
}

/** A copy of those of the last call that gave NUMBERS. */
export function readNumbers(): number[] {
  return [
    numbers[0],
    numbers[1],
    numbers[2],
    numbers[3],
    numbers[4],
    numbers[5],
    numbers[6],
    numbers[7],
    numbers[8],
    numbers[9],
  ];
}

/** The order of the numbers is that of `Decision::to_numbers` in Rust. */
export function answerOf(numbers: number[]): Answer {
  return {
    allowed: numbers[0] < 0,
    reason: numbers[0] < 0 ? undefined : REASONS[numbers[0]],
    degraded: numbers[1] === 1,
    limit: numbers[2],
    used: numbers[3],
    remaining: numbers[4],
    retry_after_ms: numbers[5] < 0 ? null : Math.ceil(numbers[5] / 1000),
    reset_after_ms: Math.ceil(numbers[6] / 1000),
    at: numbers[7],
    overage: numbers[9] < 0 ? undefined : numbers[8],
    credits: numbers[9] < 0 ? undefined : numbers[9],
  };
}
