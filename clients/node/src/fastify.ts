// A hook for Fastify.

import type {
  FastifyReply,
  FastifyRequest,
  HookHandlerDoneFunction,
} from "fastify";
import type { Decision } from "./decision";
import { Gate, PROBLEM_JSON } from "./gate";
import type { MiddlewareOptions } from "./gate";
import { ensureSent, headOf, releaseAfterHandler } from "./http";

declare module "fastify" {
  interface FastifyRequest {
    /** Null if no limit applied. */
    ratewell?: Decision | null;
  }
}

export interface Options extends MiddlewareOptions<FastifyRequest> {
  /** Sends the reply in place of our 429. The rate-limit headers are set. */
  onDenial?: (
    request: FastifyRequest,
    reply: FastifyReply,
    decision: Decision,
  ) => unknown;
}

type Hook = (
  request: FastifyRequest,
  reply: FastifyReply,
  done: HookHandlerDoneFunction,
) => void;

/**
 * For `onRequest` or `preHandler`, of an application or a route. The decision
 * is in `request.ratewell`.
 */
export function rateLimit(options: Options): Hook {
  const gate = new Gate(options, "onDenial");

  async function isAdmitted(
    request: FastifyRequest,
    reply: FastifyReply,
  ): Promise<boolean> {
    // The socket's address is the first of Fastify's.
    const hops = (request.ips?.length ?? 1) - 1;
    const admission = await gate.admit(
      request,
      headOf(request.raw, request.url, request.ip, hops),
    );
    releaseAfterHandler(admission, request.raw, reply.raw);
    request.ratewell = admission.decision;
    for (const [name, value] of admission.headersOver((name) =>
      reply.getHeader(name),
    ))
      reply.header(name, value);
    if (admission.denial === null) return true;
    reply.code(429);
    if (options.onDenial) {
      ensureSent(await options.onDenial(request, reply, admission.denial));
    } else {
      reply.header("Content-Type", PROBLEM_JSON);
      reply.send(Buffer.from(admission.denialBody));
    }
    return false;
  }

  // After an async hook Fastify would run the handler, if a denial were still
  // on its way out.
  return (request, reply, done) => {
    if (request.raw === undefined)
      throw new TypeError(
        'this is a hook; use app.addHook("onRequest", rateLimit(options))',
      );
    isAdmitted(request, reply).then((admitted) => admitted && done(), done);
  };
}
