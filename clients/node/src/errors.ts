// The two errors of our own. Bad input is a TypeError or a RangeError.

import type { Decision } from "./decision";

/** Redis gave no answer, and no failure policy answered in its place. */
export class UnavailableError extends Error {
  override name = "UnavailableError";
}

/** A reservation was denied, or a paced call got no turn. */
export class DeniedError extends Error {
  override name = "DeniedError";

  constructor(readonly decision: Decision) {
    const wait =
      decision.retryAfterMs === null
        ? "and no wait would help"
        : `for ${decision.retryAfterMs} ms`;
    super(`denied (${decision.reason}) ${wait}`);
  }
}

/** @internal */
export function warn(message: string): void {
  process.emitWarning(message, "RatewellWarning");
}

const CLASSES: Record<string, new (message: string) => Error> = {
  RATEWELL_WRONG_TYPE: TypeError,
  RATEWELL_INVALID: RangeError,
  RATEWELL_UNAVAILABLE: UnavailableError,
};

/** @internal */
export function fromAddon(error: unknown): unknown {
  const { code = "", message } = error as Error & { code?: string };
  return code in CLASSES ? new CLASSES[code](message) : error;
}

/** @internal */
export function attempt<T>(useAddon: () => T): T {
  try {
    return useAddon();
  } catch (error) {
    throw fromAddon(error);
  }
}
