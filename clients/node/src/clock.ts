import { micros } from "./arguments";
import { addon } from "./native";
import type { Clock } from "./native";

/**
 * A clock for tests, which stands still until it is moved. A waiter moves it in
 * place of sleeping.
 */
export class ManualClock {
  /** @internal */
  readonly native: Clock = new addon.Clock();

  constructor(now: number | Date = 0) {
    this.set(now);
  }

  /** In Unix milliseconds. */
  get now(): number {
    return this.native.now() / 1000;
  }

  set(now: number | Date): void {
    this.native.set(micros("now", now instanceof Date ? now.getTime() : now));
  }

  advance(milliseconds: number): void {
    this.native.set(this.native.now() + micros("a step", milliseconds));
  }
}
