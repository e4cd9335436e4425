// Hooks, and what their events need on the way in and out.

import { onRequest, onResponse } from "./http.mjs";
import { register } from "./registry.mjs";
import { resultFromHost, resultToHost } from "./tools.mjs";

/** @typedef {(event: any) => unknown} Hook */

/** @type {(content: any) => any[]} */
const parts = (content) => (typeof content === "string" ? [{ type: "text", text: content }] : content);

/**
 * A plugin expects a message for each tool result, and the host one for all of a step.
 * @param {{ role: string, content: any[] }} message
 */
const splitResults = (message) =>
  message.role === "tool" ? message.content.map((part) => ({ ...message, content: [part] })) : [message];

/** @param {{ role: string, content: unknown }[]} messages */
function joinResults(messages) {
  /** @type {{ role: string, content: any[] }[]} */
  const joined = [];
  for (const message of messages) {
    const last = joined.at(-1);
    if (message.role === "tool" && last?.role === "tool") last.content.push(...parts(message.content));
    else joined.push({ ...message, content: [...parts(message.content)] });
  }
  return joined;
}

const modelRequest = {
  /** @param {any} event */
  enter(event) {
    event.system ??= [];
    event.messages ??= [];
    event.options ??= {};
    event.tools ??= {};
    for (const message of event.messages) {
      message.content ??= [];
      for (const part of message.content) {
        if (part.type === "text" || part.type === "reasoning") part.text ??= "";
      }
    }
    event.messages = event.messages.flatMap(splitResults);
  },
  /** @param {any} event */
  leave: (event) => ({
    ...event,
    system: event.system.flatMap(parts),
    messages: joinResults(event.messages),
  }),
};

/** @type {Record<string, { enter?: (event: any) => void, leave?: (event: any) => object }>} */
const shapes = {
  "session.context": modelRequest,
  "session.compaction": modelRequest,
  "session.title": modelRequest,
  "session.model.request": {
    enter(event) {
      event.headers ??= {};
    },
  },
  "session.retry": {
    enter({ decision }) {
      if (decision.retry) decision.delay ??= 0;
    },
  },
  "shell.create.before": {
    leave: (event) => ({ ...event, timeout: Number.isFinite(event.timeout) ? Math.ceil(event.timeout) : 0 }),
  },
  "tool.execute.after": {
    enter(event) {
      if (event.result) event.result = resultFromHost(event.result);
      if (event.error) event.error._tag = "Tool.Error";
    },
    leave: ({ result, error, ...event }) => ({
      ...event,
      result: result && resultToHost(result),
      error: error && { message: error.message, metadata: error.metadata },
    }),
  },
};

/**
 * Runs a hook on an event that is plain JSON, and returns it if it has changed.
 * @param {string} name
 * @param {Hook} callback
 * @param {any} event
 */
async function onEvent(name, callback, event) {
  const { enter, leave } = shapes[name] ?? {};
  enter?.(event);
  const before = JSON.stringify(event);
  await callback(event);
  if (JSON.stringify(event) !== before) return leave ? leave(event) : event;
}

/**
 * Makes a domain's "hook" function.
 * @param {string} domain
 * @returns {(name: string, callback: Hook, options?: { providerID?: string }) => Promise<unknown>}
 */
export const hook = (domain) => (shortName, callback, options) => {
  const name = `${domain}.${shortName}`;
  /** @param {any} input */
  const run = (input) => {
    if (name === "session.http.request") return onRequest(callback, input);
    if (name === "session.http.response") return onResponse(callback, input);
    return onEvent(name, callback, input);
  };
  return register({ name, provider: options?.providerID }, { run });
};
