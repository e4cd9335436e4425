// Requests to the host. The browser adds its cookie, or the password that it has asked for.

import { messageOf } from "./dom.js";

/**
 * @typedef {Record<string, number>} Spend
 * @typedef {{limit: string, unpriced?: object, session?: string, day?: string, budget: Spend, spent: Spend}} Paused
 * @typedef {{header: string, text: string, options?: {label: string}[], multiple?: boolean}} Question
 *
 * @typedef {object} Request
 * @property {string} id
 * @property {string} session
 * @property {string} message
 * @property {string} call
 * @property {string} action
 * @property {string[]} [resources]
 * @property {string[]} [save]
 * @property {import("./conversation.js").Preview} [preview]
 * @property {Question[]} [questions]
 *
 * @typedef {object} Info
 * @property {string} id
 * @property {string} [title]
 * @property {string} [parent]
 * @property {string} directory
 * @property {Spend} [usage]
 * @property {number} updated
 *
 * @typedef {object} Status
 * @property {Info} info
 * @property {string} state
 * @property {string} reason
 * @property {string} next
 * @property {number} seq
 * @property {string} [node]
 * @property {boolean} [stuck]
 * @property {Paused} [paused]
 * @property {Request[]} [requests]
 *
 * @typedef {{seq: number, time: number, type: string, data: any}} Entry An event of the journal.
 */

/** After a poll, wait this many times as long as it took, so that slow polls cannot overload the host. */
const backoffFactor = 5;
const maxBackoff = 30_000;

/**
 * Resolves a path against the page's URL, without any password in that URL: fetch would refuse it.
 * @param {string} path
 */
export const addressOf = (path) => new URL(path, location.origin + location.pathname);

/** Once the host has refused the credentials, each further request would count as a wrong guess. */
let signedOut = false;
const signedOutMessage = "You are signed out. Reload the page to sign in.";

/** @type {(path: string, init?: RequestInit) => Promise<Response>} */
export async function request(path, init) {
  if (signedOut && path.startsWith("api/")) throw new Error(signedOutMessage);
  // With this header, a refusal does not make the browser ask for a password.
  const headers = { "X-Requested-With": "fetch", ...init?.headers };
  const response = await fetch(addressOf(path), { cache: "no-store", ...init, headers }).catch((error) => {
    throw init?.signal?.aborted ? error : new Error("The host does not answer.");
  });
  if (response.ok) return response;
  if (response.status === 401) {
    signedOut = true;
    throw new Error(signedOutMessage);
  }
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.message ?? `The host answered ${response.status}.`);
}

/** @type {(path: string, signal?: AbortSignal) => Promise<any>} */
export const get = async (path, signal) => (await request(path, { signal })).json();

/** @type {(method: string, path: string, body?: object) => Promise<Response>} */
export const send = (method, path, body) =>
  request(path, { method, body: JSON.stringify(body), headers: { "Content-Type": "application/json" } });

/**
 * Runs work at once and then again and again, never twice at a time, until signal
 * aborts. It returns a function that asks for a run soon.
 * @param {object} how
 * @param {number} how.period In milliseconds.
 * @param {AbortSignal} how.signal
 * @param {HTMLElement} how.problem Shows why the latest run failed.
 * @param {() => Promise<unknown>} work
 */
export function poll({ period, signal, problem }, work) {
  let asked = false;
  let wake = () => {};
  const soon = () => {
    asked = true;
    wake();
  };
  const run = async () => {
    while (!signal.aborted) {
      asked = false;
      const began = performance.now();
      const failure = await work().then(() => "", messageOf);
      if (signal.aborted) return;
      if (problem.textContent !== failure) problem.textContent = failure;
      if (asked) continue;
      const backoff = Math.min(backoffFactor * (performance.now() - began), maxBackoff);
      await new Promise((resolve) => {
        wake = () => resolve(undefined);
        setTimeout(wake, Math.max(period, backoff));
      });
    }
  };
  queueMicrotask(run);
  return soon;
}
