// RPCs that a plugin offers, and those that it calls.

import { request } from "./api.mjs";
import { subscribe } from "./events.mjs";
import { register, track } from "./registry.mjs";
import { decode, encode, isJSONSchema } from "./schema.mjs";
import { call, Declared } from "./wire.mjs";

/**
 * @typedef {{ input: unknown, output: unknown, errors?: Record<string, unknown> }} Method
 * @typedef {{ id: string, methods: Record<string, Method>, events?: Record<string, { schema: unknown }> }} Definition
 * @typedef {(input: unknown, context: object) => Promise<unknown>} Handler
 * @typedef {{ signal?: AbortSignal }} CallOptions
 */

/** @type {(type: string) => (error: Error) => never} */
const failAs = (type) => (error) => {
  throw new Declared(type, error.message);
};

/**
 * @param {Method} method
 * @param {Handler} handler
 * @returns {import("./registry.mjs").Callback}
 */
const runner = (method, handler) => async (input, signal) => {
  const decoded = await decode(method.input, input).catch(failAs("rpc.invalid_input"));
  /** @type {(type: string, message: string, data?: unknown) => Declared} */
  const error = (type, message, data) => new Declared(type, message, data);
  let result;
  try {
    result = await handler(decoded, { signal, error });
  } catch (thrown) {
    if (!(thrown instanceof Declared)) throw thrown;
    result = thrown;
  }
  if (!(result instanceof Declared)) return encode(method.output, result).catch(failAs("rpc.invalid_output"));
  const { errors = {} } = method;
  if (!Object.hasOwn(errors, result.type)) throw new Error(`the method does not declare the error ${result.type}`);
  throw error(result.type, result.message, await encode(errors[result.type], result.data));
};

/**
 * @param {Definition} definition
 * @param {Record<string, Handler>} handlers
 */
async function offer({ id, methods, events = {} }, handlers) {
  /** @param {unknown} schema */
  const enforced = (schema) => (isJSONSchema(schema) ? schema : undefined);
  const all = Object.entries(methods);
  for (const [name, { errors = {} }] of all) {
    if (typeof handlers[name] !== "function") throw new TypeError(`the method ${name} of ${id} has no handler`);
    if (Object.keys(errors).some((type) => type.startsWith("rpc."))) {
      throw new TypeError(`the method ${name} of ${id} declares an error in "rpc.", which is the host's`);
    }
  }
  const schemas = all.map(([name, { input, output }]) => [name, { input: enforced(input), output: enforced(output) }]);
  const named = new Map(all.map(([name, method]) => [name, runner(method, handlers[name].bind(handlers))]));
  const registration = await register({ rpc: { id, methods: Object.fromEntries(schemas) } }, { named });
  /** @type {(event: string, data: unknown) => Promise<void>} */
  const emit = async (event, data) => {
    if (!Object.hasOwn(events, event)) throw new TypeError(`${id} declares no event ${event}`);
    await track(call("emit", { rpc: id, event, data: await encode(events[event].schema, data) }));
  };
  return { ...registration, events: { emit } };
}

/** @param {Definition} definition */
function client({ id, methods }) {
  /** @type {(name: string) => (input: unknown, options?: CallOptions) => Promise<unknown>} */
  const method = (name) => async (input, options) => {
    const path = `/api/rpc/${encodeURIComponent(id)}/${encodeURIComponent(name)}`;
    const { ok, json } = await request("POST", path, { input }, options?.signal);
    if (ok) return json?.output;
    const { _tag, ...failure } = json;
    throw failure;
  };
  /** @type {(name: string, options?: CallOptions) => AsyncIterable<unknown>} */
  const events = (name, options) => subscribe({ types: [`rpc.${id}.${name}`], signal: options?.signal });
  /** @type {(name: string, handler: (event: unknown) => unknown, options?: CallOptions) => () => void} */
  const on = (name, handler, options) => {
    const controller = new AbortController();
    const signal = AbortSignal.any(options?.signal ? [controller.signal, options.signal] : [controller.signal]);
    const listen = async () => {
      for await (const event of events(name, { signal })) await handler(event);
    };
    listen().catch(console.error);
    return () => controller.abort();
  };
  const calls = Object.keys(methods).map((name) => [name, method(name)]);
  return { ...Object.fromEntries(calls), events: { subscribe: events, on } };
}

export const rpc = Object.assign(client, { register: offer });
