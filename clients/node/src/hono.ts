// Middleware for Hono.

import type { IncomingMessage, ServerResponse } from "node:http";
import type { Context, MiddlewareHandler } from "hono";
import type { Decision } from "./decision";
import { warn } from "./errors";
import { Gate } from "./gate";
import type { MiddlewareOptions } from "./gate";
import { peerOf, releaseAtClose } from "./http";
import { denialOf, headOf, holdingSlots, withHeaders } from "./web";

const NO_ADDRESS =
  "This server does not tell Hono who sent a request, so all visitors count as one client. " +
  "Give rateLimit the option `address`, such as (context) => getConnInfo(context).remote.address.";

export interface Options extends MiddlewareOptions<Context> {
  /**
   * The peer's address, on a server other than `@hono/node-server`. Without it
   * all clients there are one.
   */
  address?: (context: Context) => string | undefined;
  /**
   * Gives the response in place of our 429. The rate-limit headers are added.
   */
  onDenial?: (
    context: Context,
    decision: Decision,
  ) => Response | Promise<Response>;
}

/** The decision is in `context.get("ratewell")`. */
export function rateLimit(
  options: Options,
): MiddlewareHandler<{ Variables: { ratewell: Decision | null } }> {
  const gate = new Gate(options, "address", "onDenial");
  let mustWarn = typeof options.key !== "function" && !options.trustedProxies;
  return async (context, next) => {
    const request = context.req.raw;
    const { incoming, outgoing } = (context.env ?? {}) as {
      incoming?: IncomingMessage;
      outgoing?: ServerResponse;
    };
    const peer = options.address
      ? options.address(context)
      : incoming && peerOf(incoming);
    if (mustWarn && !incoming && !options.address) {
      mustWarn = false;
      warn(NO_ADDRESS);
    }
    const admission = await gate.admit(context, headOf(request, peer));
    context.set("ratewell", admission.decision);
    if (admission.denial !== null) {
      return withHeaders(
        (await options.onDenial?.(context, admission.denial)) ??
          denialOf(admission),
        admission,
      );
    }
    try {
      await next();
    } catch (error) {
      admission.release();
      throw error;
    }
    if (incoming) releaseAtClose(admission, incoming, outgoing);
    const response = withHeaders(context.res, admission);
    // Otherwise Hono would copy the old response's headers over ours.
    context.res = undefined;
    context.res = incoming
      ? response
      : holdingSlots(response, request, admission);
  };
}
