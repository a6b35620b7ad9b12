// Middleware for any server that takes a Request and gives a Response.

import type { Decision } from "./decision";
import { Gate } from "./gate";
import type { MiddlewareOptions } from "./gate";
import { denialOf, headOf, holdingSlots, withHeaders } from "./web";

export { pacedFetch } from "./paced-fetch";
export type { PaceOptions } from "./paced-fetch";

export interface Options extends MiddlewareOptions<Request> {
  /**
   * Gives the response in place of our 429. The rate-limit headers are added.
   */
  onDenial?: (
    request: Request,
    decision: Decision,
  ) => Response | Promise<Response>;
}

/**
 * A Request does not say who sent it, so pass the peer's address. Null counts
 * as loopback.
 */
export type Limiter = (
  request: Request,
  address: string | null,
  next: (decision: Decision | null) => Response | Promise<Response>,
) => Promise<Response>;

export function rateLimit(options: Options): Limiter {
  const gate = new Gate(options, "onDenial");
  return async (request, address, next) => {
    if (typeof next !== "function")
      throw new TypeError(
        "give the request, the peer's address and a function",
      );
    const admission = await gate.admit(request, headOf(request, address));
    if (admission.denial !== null) {
      return withHeaders(
        (await options.onDenial?.(request, admission.denial)) ??
          denialOf(admission),
        admission,
      );
    }
    try {
      return holdingSlots(
        withHeaders(await next(admission.decision), admission),
        request,
        admission,
      );
    } catch (error) {
      admission.release();
      throw error;
    }
  };
}
