// The context's calls that are routes of the host's API.

import { AsyncLocalStorage } from "node:async_hooks";
import { call } from "./wire.mjs";

/**
 * The run of a command that the present code belongs to, if any.
 * @type {AsyncLocalStorage<{ run: number, signal: AbortSignal }>}
 */
export const commandRun = new AsyncLocalStorage();

/**
 * Sends a request, and returns the answer's status and JSON.
 * @param {string} method
 * @param {string} path
 * @param {unknown} body
 * @param {AbortSignal} [signal]
 * @returns {Promise<{ ok: boolean, json: any }>}
 */
export async function request(method, path, body, signal) {
  const command = commandRun.getStore();
  if (command?.signal.aborted) throw new Error("the command was interrupted");
  const { status, text } = await call("api", { method, path, body, run: command?.run }, signal);
  return { ok: status < 300, json: text ? JSON.parse(text) : undefined };
}

/** @param {Record<string, unknown>} fields */
function queryOf(fields) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(fields)) {
    if (Array.isArray(value)) {
      for (const item of value) query.append(name, item);
    } else if (value && typeof value === "object") {
      for (const [key, item] of Object.entries(value)) {
        if (item !== undefined) query.append(`${name}[${key}]`, item);
      }
    } else if (value !== undefined) {
      query.append(name, String(value));
    }
  }
  return query.toString() ? `?${query}` : "";
}

/**
 * Makes a call of a route. Its input fills the path, and the rest is the query or the body.
 * @param {string} method
 * @param {string} template
 */
export function route(method, template, { query = method === "GET" || method === "DELETE" } = {}) {
  /** @type {(input?: Record<string, unknown>, options?: { signal?: AbortSignal }) => Promise<any>} */
  return async (input, options) => {
    const rest = { ...input };
    const path = template.replace(/\{(\w+)\}/g, (_, name) => {
      const value = rest[name];
      if (typeof value !== "string" || !value) throw new TypeError(`${name} must be a string that is not empty`);
      delete rest[name];
      return encodeURIComponent(value);
    });
    const { ok, json } = await (query
      ? request(method, path + queryOf(rest), undefined, options?.signal)
      : request(method, path, rest, options?.signal));
    if (!ok) {
      // Plugins know this error by another tag than clients do.
      const _tag = json?._tag === "SessionNotFoundError" ? "Session.NotFoundError" : json?._tag;
      throw Object.assign(new Error(`${method} ${path} failed`), json, { _tag });
    }
    const hasOnlyData = json && Object.keys(json).join() === "data";
    return hasOnlyData ? json.data : json;
  };
}
