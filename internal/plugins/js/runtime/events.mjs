// Subscriptions to the host's events.

import { track } from "./registry.mjs";
import { call } from "./wire.mjs";

/** @type {Set<() => void>} */
const open = new Set();

/** Ends each of a plugin's loops over events, before its clean-up. */
export function endSubscriptions() {
  for (const end of open) end();
}

/**
 * @param {{ types?: readonly string[], signal?: AbortSignal }} [options]
 * @returns {AsyncIterable<any>}
 */
export const subscribe = ({ types, signal } = {}) => ({
  [Symbol.asyncIterator]() {
    const stream = track(call("subscribe", types));
    const finished = /** @type {const} */ ({ done: true, value: undefined });
    const end = () => {
      if (!open.has(end)) return;
      open.delete(end);
      signal?.removeEventListener("abort", end);
      stream.then((id) => call("close", id)).catch(() => {});
    };
    open.add(end);
    signal?.addEventListener("abort", end);
    if (signal?.aborted) end();
    return {
      async next() {
        try {
          if (!open.has(end)) return finished;
          const value = await call("next", await stream);
          if (value && open.has(end)) return { done: false, value };
        } catch (error) {
          if (open.has(end)) throw error;
        }
        return finished;
      },
      async return() {
        end();
        return finished;
      },
    };
  },
});
