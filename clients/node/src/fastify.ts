// A hook for Fastify.

import { subscribe } from "node:diagnostics_channel";
import type {
  FastifyReply,
  FastifyRequest,
  HookHandlerDoneFunction,
} from "fastify";
import type { Decision } from "./decision";
import { Gate, PROBLEM_JSON } from "./gate";
import type { Admission, MiddlewareOptions } from "./gate";
import {
  ensureSent,
  headOf,
  releaseAfterHandler,
  releaseAtClose,
} from "./http";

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

const holding = new WeakMap<FastifyReply, Admission[]>();
let isSubscribed = false;

/**
 * An async handler that returns nothing to a client that has gone never ends its
 * response. Fastify 5 tells of its return on a diagnostics channel.
 */
function releaseAtReturn(admission: Admission, reply: FastifyReply): void {
  holding.set(reply, [...(holding.get(reply) ?? []), admission]);
  if (isSubscribed) return;
  isSubscribed = true;
  subscribe("tracing:fastify.request.handler:asyncEnd", (message) => {
    const { reply } = message as { reply: FastifyReply };
    for (const admission of holding.get(reply) ?? [])
      releaseAtClose(admission, reply.request.raw, reply.raw);
  });
}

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
    if (admission.holdsSlots) releaseAtReturn(admission, reply);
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
