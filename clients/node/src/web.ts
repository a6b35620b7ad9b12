// The web's standard Request and Response.

import { PROBLEM_JSON } from "./gate";
import type { Admission, Head } from "./gate";

export function headOf(request: Request, peer: Head["peer"]): Head {
  const { host, pathname, search } = new URL(request.url);
  const headers = [...request.headers];
  if (!request.headers.has("host")) headers.push(["host", host]);
  return { method: request.method, target: pathname + search, headers, peer };
}

export function denialOf(admission: Admission): Response {
  return new Response(admission.denialBody, {
    status: 429,
    headers: { "Content-Type": PROBLEM_JSON },
  });
}

/** A copy, since the headers of a fetched response cannot be changed. */
export function withHeaders(
  response: Response,
  admission: Admission,
): Response {
  const headers = admission.headersOver((name) => response.headers.get(name));
  if (headers.length === 0 || response.status < 200) return response;
  const copy = new Response(response.body, response);
  for (const [name, value] of headers) copy.headers.set(name, value);
  return copy;
}

/**
 * Frees the slots when the body has been read, is cancelled or fails, or when
 * the request is aborted.
 */
export function holdingSlots(
  response: Response,
  request: Request,
  admission: Admission,
): Response {
  if (!admission.holdsSlots) return response;
  const release = (): void => admission.release();
  if (
    response.body === null ||
    request.method === "HEAD" ||
    request.signal.aborted
  ) {
    release();
    return response;
  }
  request.signal.addEventListener("abort", release);
  const { readable, writable } = new TransformStream({ flush: release });
  response.body.pipeTo(writable).catch(release);
  return new Response(readable, response);
}
