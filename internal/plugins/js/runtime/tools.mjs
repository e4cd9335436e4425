// The tool transform, and calls of a plugin's tools.

import { lacks } from "./registry.mjs";
import { decode, encode, isJSONSchema, toJSONSchema } from "./schema.mjs";
import { call } from "./wire.mjs";

/**
 * @typedef {{ output?: unknown, content?: string | any[], metadata?: object }} Result
 * @typedef {(input: unknown, context: any) => Promise<Result>} Execute
 * @typedef {{ namespace?: string, permission?: string, codemode?: boolean }} Options
 * @typedef {{
 *   name: string, description: string, input: unknown, output?: unknown,
 *   freeform?: unknown, options?: Options, execute: Execute
 * }} Tool
 * @typedef {{ description: string, input?: unknown, output?: unknown, permission?: string }} WireTool
 */

/** Where a call's context keeps the number under which the host takes its progress. */
const reporter = Symbol("reporter");

/** @param {Result | undefined} result */
export function resultToHost({ output, content, metadata } = {}) {
  const parts = typeof content === "string" ? [{ type: "text", text: content }] : content;
  /** @param {any} part */
  const convert = (part) => {
    if (part.type !== "file") return part;
    const data = /^data:[^,]*;base64,(.*)$/s.exec(part.uri)?.[1];
    if (data === undefined) return { type: "text", text: `[${part.mime}: ${part.uri}]` };
    return { type: "media", mediaType: part.mime, filename: part.name, data };
  };
  return { output, content: parts?.map(convert), metadata };
}

/** @param {{ content?: any[] }} result */
export function resultFromHost(result) {
  /** @param {any} part */
  const convert = ({ type, text = "", mediaType, filename, data }) =>
    type === "media"
      ? { type: "file", mime: mediaType, name: filename, uri: `data:${mediaType};base64,${data}` }
      : { type, text };
  return { ...result, content: (result.content ?? []).map(convert) };
}

/**
 * @param {Tool} tool
 * @returns {import("./registry.mjs").Callback}
 */
const runner =
  (tool) =>
  async ({ input, reporter: number, ...about }, signal) => {
    const decoded = await decode(tool.input, input).catch((error) => {
      throw new Error(`Invalid arguments for tool "${tool.name}": ${error.message}`);
    });
    /** @param {object} metadata */
    const progress = (metadata) => call("progress", { reporter: number, metadata });
    const result = await tool.execute(decoded, { ...about, signal, progress, [reporter]: number });
    return resultToHost({
      ...result,
      output: tool.output ? await encode(tool.output, result?.output) : result?.output,
    });
  };

/**
 * Describes a tool that the transform begins with.
 * @param {number} key
 * @param {string} name
 * @param {WireTool} wire
 * @returns {Tool}
 */
const earlierTool = (key, name, { permission, description, input = {}, output }) => ({
  name,
  description,
  input,
  output,
  options: permission ? { codemode: false, permission } : { codemode: false },
  async execute(input, { sessionID, agent, messageID, id, signal, [reporter]: number }) {
    const about = { sessionID, agent, messageID, id, input, reporter: number };
    return resultFromHost(await call("tool", { key, name, call: about }, signal));
  },
});

/** @param {Tool} tool */
function idOf({ name, options }) {
  if (typeof name !== "string" || !name) throw new TypeError("a tool needs a name");
  return (options?.namespace ? `${options.namespace}_${name}` : name).replace(/[^\w-]/g, "_");
}

/**
 * Runs a transform, and returns the tools that it has touched: null for one that it has removed.
 * @param {(editor: object) => void} callback
 * @param {Record<string, WireTool>} given
 * @param {import("./registry.mjs").Entry} entry
 */
export function editTools(callback, given, entry) {
  const tools = new Map(Object.entries(given).map(([id, wire]) => [id, earlierTool(entry.key, id, wire)]));
  const earlier = new Map([...tools].map(([id, tool]) => [id, tool.execute]));
  /** @type {Set<string>} */
  const touched = new Set();
  /** @param {string} id */
  const get = (id) => (tools.has(id) ? { ...tools.get(id), id } : undefined);
  callback({
    get,
    list: () => [...tools.keys()].map(get),
    // A namespace's description serves only OpenCode's Code Mode.
    namespace() {},
    /** @param {Tool} tool */
    add(tool) {
      if (typeof tool.execute !== "function") throw new TypeError(`the tool ${tool.name} needs an execute function`);
      tools.set(idOf(tool), { ...tool, execute: tool.execute.bind(tool) });
      touched.add(idOf(tool));
    },
    /** @type {(id: string, update: (tool: Tool) => void) => void} */
    update(id, update) {
      const tool = tools.get(id);
      if (!tool) return;
      update(tool);
      touched.add(id);
    },
    /** @param {string} id */
    remove(id) {
      if (!tools.has(id)) return;
      tools.delete(id);
      touched.add(id);
    },
  });
  /** @type {typeof entry.named} */
  const named = new Map();
  const changes = [...touched].map((id) => {
    const tool = tools.get(id);
    if (!tool) return [id, null];
    if (tool.freeform) void lacks("a tool's freeform");
    const own = tool.execute !== earlier.get(id);
    if (own) named.set(id, runner(tool));
    const { description, input, output, options } = tool;
    const enforced = isJSONSchema(output) ? output : undefined;
    return [id, { own, description, input: toJSONSchema(input), output: enforced, permission: options?.permission }];
  });
  entry.named = named;
  return Object.fromEntries(changes);
}
