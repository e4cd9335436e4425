// What a plugin has registered, under the keys by which the host calls it.

import { call } from "./wire.mjs";

/**
 * @typedef {(input: any, signal: AbortSignal) => unknown} Callback
 * @typedef {{ key: number, named: Map<string, Callback> }} Entry A registration, with its commands, tools or methods.
 * @typedef {{ dispose: () => Promise<void> }} Registration
 */

/** @type {Map<number, Entry & { run?: (input: any, entry: Entry) => unknown }>} */
const entries = new Map();
/** @type {Set<Promise<unknown>>} */
const unsettled = new Set();
let lastKey = 0;

/**
 * Makes the setup wait for a call, which the plugin itself may not await.
 * @template T
 * @param {Promise<T>} promise
 */
export function track(promise) {
  /** @type {Promise<unknown>} */
  const done = promise.catch(() => {}).then(() => unsettled.delete(done));
  unsettled.add(done);
  return promise;
}

export async function settle() {
  while (unsettled.size > 0) await Promise.all(unsettled);
}

/**
 * @param {object} what its name and provider, or its RPC
 * @param {{ run?: (input: any, entry: Entry) => unknown, named?: Map<string, Callback> }} callbacks
 * @returns {Promise<Registration>}
 */
export async function register(what, { run, named = new Map() }) {
  const key = ++lastKey;
  entries.set(key, { key, run, named });
  try {
    await track(call("register", { key, ...what }));
  } catch (error) {
    entries.delete(key);
    throw error;
  }
  return {
    async dispose() {
      await track(call("dispose", key));
      entries.delete(key);
    },
  };
}

/**
 * Answers the host's call of a registration, or of one of its named parts. A hook that
 * has just been disposed of returns nothing, which changes nothing.
 * @param {{ key: number, name: string, input: unknown }} params
 * @param {AbortSignal} signal
 */
export function invoke({ key, name, input }, signal) {
  const entry = entries.get(key);
  if (!name) return entry?.run?.(input, entry);
  const callback = entry?.named.get(name);
  if (!callback) throw new Error(`the plugin no longer offers ${name}`);
  return callback(input, signal);
}

/**
 * Has the host warn that the plugin uses what Troupe lacks.
 * @param {string} name
 * @returns {Promise<void>}
 */
export const lacks = (name) => track(call("lacks", name));
