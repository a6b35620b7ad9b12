// Node's own requests and responses, which are under Express, Fastify and
// Hono's Node server.

import type { IncomingMessage, ServerResponse } from "node:http";
import type { Server } from "node:net";
import { clearTimeout, setTimeout } from "node:timers";
import type { Admission, Head } from "./gate";
import { closeStores } from "./native";

/**
 * Express never says that a handler has returned, and Fastify says so only of an
 * async one. So a handler whose client has gone counts as working until it ends
 * its response, or has written nothing for this long.
 */
const SILENCE_MS = { beforeAnswering: 60_000, whileStreaming: 1_000 };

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

/**
 * `client` is the framework's, and `hops` is how many entries of X-Forwarded-For
 * it followed to find that.
 */
export function headOf(
  request: IncomingMessage,
  target: string | undefined,
  client: string | undefined,
  hops: number,
): Head {
  const headers = Object.entries(request.headers).flatMap(
    ([name, values = []]) =>
      [values].flat().map((value): [string, string] => [name, String(value)]),
  );
  return {
    method: request.method ?? "GET",
    target: target ?? "/",
    headers,
    // With no hops, another middleware may still have set the client.
    peer: hops > 0 ? peerOf(request) : client || peerOf(request),
    followed: hops > 0 && client ? { client, hops } : undefined,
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

/**
 * For a handler that has returned. The slots are freed when the last byte has
 * been sent, or the connection has closed.
 */
export function releaseAtClose(
  admission: Admission,
  request: IncomingMessage,
  response: ServerResponse | undefined,
): void {
  atClose(request, response, admission, () => admission.release());
}

/**
 * For a handler that is about to start. If its client hangs up, the slots are
 * held for as long as it works on.
 */
export function releaseAfterHandler(
  admission: Admission,
  request: IncomingMessage,
  response: ServerResponse,
): void {
  let isPiped = false;
  if (admission.holdsSlots) response.once("pipe", () => (isPiped = true));
  atClose(request, response, admission, () => {
    // A stream is unpiped at the close, and never ends the response.
    if (response.writableEnded || isPiped || isUpgrade(request))
      admission.release();
    else releaseWhenSilent(admission, response);
  });
}

/** The header alone proves nothing, since any client can send it. */
function isUpgrade(request: IncomingMessage): boolean {
  const { upgrade } = request as { upgrade?: boolean };
  return upgrade ?? request.headers.upgrade !== undefined;
}

function atClose(
  request: IncomingMessage,
  response: ServerResponse | undefined,
  admission: Admission,
  then: () => void,
): void {
  const { socket } = request;
  closeStoresAfter((socket as { server?: Server } | undefined)?.server);
  if (!admission.holdsSlots) return;
  // A WebSocket's response is a dummy, if there is one at all.
  const closing = response && !isUpgrade(request) ? response : socket;
  if (closing.destroyed || socket.destroyed) then();
  else closing.once("close", then);
}

function releaseWhenSilent(
  admission: Admission,
  response: ServerResponse,
): void {
  let timer: NodeJS.Timeout | undefined;
  function release(): void {
    clearTimeout(timer);
    admission.release();
  }
  function releaseIn(milliseconds: number): void {
    clearTimeout(timer);
    timer = setTimeout(release, milliseconds).unref();
  }
  releaseIn(
    response.headersSent
      ? SILENCE_MS.whileStreaming
      : SILENCE_MS.beforeAnswering,
  );
  // A closed response has no events for these calls.
  watch(response, "write", () => releaseIn(SILENCE_MS.whileStreaming));
  watch(response, "end", release);
  watch(response, "destroy", release);
  response.once("pipe", release);
}

function watch(
  response: ServerResponse,
  name: "write" | "end" | "destroy",
  onCall: () => void,
): void {
  const method = response[name];
  response[name] = (...given: unknown[]) => {
    onCall();
    return Reflect.apply(method, response, given);
  };
}
