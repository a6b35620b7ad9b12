// Middleware for Express, Connect and `node:http`.

import type { IncomingMessage, ServerResponse } from "node:http";
import type { Decision } from "./decision";
import { Gate, PROBLEM_JSON } from "./gate";
import type { MiddlewareOptions } from "./gate";
import { ensureSent, headOf, releaseAfterHandler } from "./http";

type ExpressRequest = IncomingMessage & {
  originalUrl?: string;
  ip?: string;
  ips?: string[];
  ratewell?: Decision | null;
};

declare global {
  // eslint-disable-next-line @typescript-eslint/no-namespace -- This is how Express's types are extended.
  namespace Express {
    interface Request {
      /** Null if no limit applied. */
      ratewell?: Decision | null;
    }
  }
}

export interface Options<Request, Response> extends MiddlewareOptions<Request> {
  /** Sends the response in place of our 429. The rate-limit headers are set. */
  onDenial?: (
    request: Request,
    response: Response,
    decision: Decision,
  ) => unknown;
}

/** The decision is in `request.ratewell`. */
export function rateLimit<
  Request extends ExpressRequest,
  Response extends ServerResponse,
>(
  options: Options<Request, Response>,
): (
  request: Request,
  response: Response,
  next: (error?: unknown) => void,
) => void {
  const gate = new Gate(options, "onDenial");

  async function isAdmitted(
    request: Request,
    response: Response,
  ): Promise<boolean> {
    const admission = await gate.admit(
      request,
      headOf(
        request,
        request.originalUrl ?? request.url,
        request.ip,
        request.ips?.length ?? 0,
      ),
    );
    releaseAfterHandler(admission, request, response);
    request.ratewell = admission.decision;
    for (const [name, value] of admission.headersOver((name) =>
      response.getHeader(name),
    )) {
      response.setHeader(name, value);
    }
    if (admission.denial === null) return true;
    response.statusCode = 429;
    if (options.onDenial)
      ensureSent(await options.onDenial(request, response, admission.denial));
    else
      response
        .setHeader("Content-Type", PROBLEM_JSON)
        .end(admission.denialBody);
    return false;
  }

  return (request, response, next) => {
    isAdmitted(request, response).then((admitted) => admitted && next(), next);
  };
}
