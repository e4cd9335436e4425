// The hooks on a model's HTTP request and response. Bodies of responses stream both ways.

import { Buffer } from "node:buffer";
import { call } from "./wire.mjs";

/**
 * @typedef {Record<string, string[]>} WireHeaders
 * @typedef {{ url: string, method: string, headers: WireHeaders | null, body?: string }} WireRequest
 * @typedef {{ status: number, headers: WireHeaders | null, stream: number }} WireResponse
 */

/** @type {Map<number, ReadableStreamDefaultReader<Uint8Array>>} */
const bodies = new Map();
let lastBody = 0;

/** @param {WireHeaders | null} wire */
function headersFrom(wire) {
  const headers = new Headers();
  for (const [name, values] of Object.entries(wire ?? {})) {
    for (const value of values) headers.append(name, value);
  }
  return headers;
}

/** @param {Headers} headers */
const headersTo = (headers) => Object.fromEntries([...headers].map(([name, value]) => [name, [value]]));

/** @param {WireRequest} wire */
const requestFrom = ({ url, method, headers, body }) =>
  new Request(url, { method, headers: headersFrom(headers), body: body ? Buffer.from(body, "base64") : undefined });

/**
 * @param {(event: { request: Request }) => unknown} callback
 * @param {{ about: object, request: WireRequest }} input
 * @returns {Promise<WireRequest>}
 */
export async function onRequest(callback, input) {
  const original = requestFrom(input.request);
  const event = { ...input.about, request: original };
  await callback(event);
  const { request } = event;
  const body = request === original ? undefined : Buffer.from(await request.arrayBuffer()).toString("base64");
  return { url: request.url, method: request.method, headers: headersTo(request.headers), body };
}

/**
 * @param {(event: { request: Request, response: Response }) => unknown} callback
 * @param {{ about: object, request: WireRequest, response: WireResponse }} input
 * @returns {Promise<WireResponse>}
 */
export async function onResponse(callback, input) {
  const { status, headers, stream } = input.response;
  const source = new ReadableStream(
    {
      async pull(controller) {
        const chunk = await call("next", stream);
        if (chunk === undefined) controller.close();
        else controller.enqueue(new Uint8Array(Buffer.from(chunk, "base64")));
      },
    },
    { highWaterMark: 0 },
  );
  const bodiless = status === 204 || status === 205 || status === 304;
  const original = new Response(bodiless ? null : source, { status, headers: headersFrom(headers) });
  const event = { ...input.about, request: requestFrom(input.request), response: original };
  await callback(event);
  const { response } = event;
  const wire = { status: response.status, headers: headersTo(response.headers), stream: 0 };
  const keepsBody = response === original && (response.bodyUsed || response.body === source || bodiless);
  // With stream 0 the host reads the original body itself, from its start.
  if (keepsBody) return wire;
  lastBody += 1;
  bodies.set(lastBody, (response.body ?? new Blob([]).stream()).getReader());
  return { ...wire, stream: lastBody };
}

/**
 * @param {number} id
 * @param {AbortSignal} signal
 */
export async function nextChunk(id, signal) {
  signal.addEventListener("abort", () => closeBody(id));
  const chunk = (await bodies.get(id)?.read())?.value;
  return chunk === undefined ? undefined : Buffer.from(chunk).toString("base64");
}

/** @param {number} id */
export function closeBody(id) {
  const reader = bodies.get(id);
  bodies.delete(id);
  reader?.cancel().catch(() => {});
}
