import { keyText } from "./arguments";
import { callNow } from "./calls";
import type { Handle } from "./native";
import { Operations } from "./operations";

/** A key of several parts is a list, and `global` takes an empty one. */
export type RuleKey =
  string | number | bigint | readonly (string | number | bigint)[];

export interface RuleOptions {
  /** By default the rule's own. */
  cost?: number;
  plan?: string;
  timezone?: string;
  anchor?: string | Date;
}

/**
 * A rules file on a store, made by `store.rules()`. Its operations take a
 * rule's name in the place of a limit.
 */
export class Rules extends Operations<string, RuleKey, RuleOptions> {
  /** @internal */
  readonly handle: Handle;
  /** @internal */
  protected readonly optionNames = ["plan", "timezone", "anchor"];

  /** @internal */
  constructor(handle: Handle) {
    super();
    this.handle = handle;
  }

  /**
   * Reads the file now. A change is also noticed by itself, within a second.
   */
  reload(): void {
    callNow(this.handle, "reload");
  }

  /** What is doubtful in the file. */
  warnings(): string[] {
    return callNow(this.handle, "warnings").value as string[];
  }

  /** @internal */
  protected identify(rule: string, key: RuleKey): object {
    return {
      rule: rule ?? null,
      key: (Array.isArray(key) ? key : [key]).map(keyText),
    };
  }
}
