// Calls to and from the host: lines of JSON, in on descriptor 8 and out on 9.

import { Buffer } from "node:buffer";
import { writeSync } from "node:fs";
import { Socket } from "node:net";

/**
 * @typedef {{ message: string, type?: string, data?: unknown, metadata?: unknown, place?: string }} Thrown
 * @typedef {{ id: number, method?: string, params?: any, cancel?: boolean, result?: any, error?: Thrown }} Message
 * @typedef {(params: any, signal: AbortSignal) => unknown} Handler
 */

/** @type {Map<number, (answer: Message) => void>} */
const waiting = new Map();
/** @type {Map<number, AbortController>} */
const serving = new Map();
let lastID = 0;

/** A failure that an RPC's caller is meant to see. */
export class Declared extends Error {
  /**
   * @param {string} type
   * @param {string} message
   * @param {unknown} [data]
   */
  constructor(type, message, data) {
    super(message);
    this.type = type;
    this.data = data;
  }
}

/** @param {Message} message */
function send(message) {
  const line = Buffer.from(`${JSON.stringify(message)}\n`);
  let sent = 0;
  while (sent < line.length) sent += writeSync(9, line, sent);
}

/**
 * Calls the host.
 * @param {string} method
 * @param {unknown} params
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export function call(method, params, signal) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const id = ++lastID;
    send({ id, method, params: params ?? null });
    const abort = () => {
      send({ id, cancel: true });
      reject(signal?.reason);
    };
    signal?.addEventListener("abort", abort, { once: true });
    waiting.set(id, ({ result, error }) => {
      signal?.removeEventListener("abort", abort);
      if (error) reject(new Error(error.message));
      else resolve(result);
    });
  });
}

/**
 * @param {any} error
 * @returns {Thrown}
 */
function describe(error) {
  const message = typeof error?.message === "string" && error.message ? error.message : String(error);
  // The first stack frame that is in the plugin's own files, not in the runtime's folder.
  const frame = /^\s+at (?:.*\()?(?:file:\/\/)?(\/(?!.*troupe-plugin-).*:\d+):\d+\)?$/m.exec(String(error?.stack));
  if (error instanceof Declared) return { message, type: error.type, data: error.data };
  return { message, metadata: error?._tag === "Tool.Error" ? error.metadata : undefined, place: frame?.[1] };
}

/**
 * @param {Message} request
 * @param {Handler} handler
 */
async function answer({ id, params }, handler) {
  const controller = new AbortController();
  serving.set(id, controller);
  try {
    send({ id, result: await handler(params, controller.signal) });
  } catch (error) {
    try {
      send({ id, error: describe(error) });
    } catch {
      send({ id, error: { message: "the plugin threw a value that has no JSON form" } });
    }
  } finally {
    serving.delete(id);
  }
}

/**
 * Answers the host's calls until it hangs up.
 * @param {Record<string, Handler>} handlers
 */
export async function serve(handlers) {
  const bun = Reflect.get(globalThis, "Bun");
  const input = bun ? bun.file(8).stream() : new Socket({ fd: 8, readable: true, writable: false });
  const decoder = new TextDecoder();
  let rest = "";
  for await (const chunk of input) {
    const lines = decoder.decode(chunk, { stream: true }).split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    for (const line of lines) {
      /** @type {Message} */
      const message = JSON.parse(line);
      if (message.method) void answer(message, handlers[message.method]);
      else if (message.cancel) serving.get(message.id)?.abort();
      else {
        waiting.get(message.id)?.(message);
        waiting.delete(message.id);
      }
    }
  }
}
