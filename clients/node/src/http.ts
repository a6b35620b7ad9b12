// Node's own requests and responses, which are under Express, Fastify and
// Hono's Node server.

import type { IncomingMessage, ServerResponse } from "node:http";
import type { Server } from "node:net";
import type { Admission, Head } from "./gate";
import { closeStores } from "./native";

const watchedServers = new WeakSet<Server>();

/** Some programs then end by a signal, so that no exit hook runs. */
function closeStoresAfter(server: Server | undefined): void {
  if (!server || watchedServers.has(server)) return;
  watchedServers.add(server);
  server.prependListener("close", closeStores);
}

/**
 * A client that has hung up may have no address any more, and must not pass for
 * a Unix socket.
 */
export function peerOf({ socket }: IncomingMessage): string | null {
  return (
    socket.remoteAddress ??
    (socket.destroyed || socket.localAddress ? "0.0.0.0" : null)
  );
}

/** `ip` is the framework's, which follows its setting for proxies. */
export function headOf(
  request: IncomingMessage,
  target: string | undefined,
  ip: string | undefined,
): Head {
  const headers = Object.entries(request.headers).flatMap(
    ([name, values = []]) =>
      [values].flat().map((value): [string, string] => [name, String(value)]),
  );
  return {
    method: request.method ?? "GET",
    target: target ?? "/",
    headers,
    peer: ip || peerOf(request),
  };
}

/**
 * A Response that `onDenial` gave back would never be sent, and the client
 * would wait for ever.
 */
export function ensureSent(result: unknown): void {
  if (result instanceof Response)
    throw new TypeError(
      "here onDenial must send the response, and not return a Response",
    );
}

/** That is when the last byte has been sent, or the client has gone. */
export function releaseAtClose(
  admission: Admission,
  response: ServerResponse,
): void {
  closeStoresAfter((response.socket as { server?: Server } | null)?.server);
  if (!admission.holdsSlots) return;
  if (response.destroyed || response.socket?.destroyed) admission.release();
  else response.once("close", () => admission.release());
}
