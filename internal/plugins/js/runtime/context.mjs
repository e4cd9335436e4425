// The context that a plugin's setup gets.

import { route } from "./api.mjs";
import { subscribe } from "./events.mjs";
import { hook } from "./hooks.mjs";
import { lacks, register, track } from "./registry.mjs";
import { rpc } from "./rpc.mjs";
import { editTools } from "./tools.mjs";
import { editAgents, editCommands } from "./transforms.mjs";
import { call } from "./wire.mjs";

/** The parts of OpenCode's context that Troupe lacks. */
const unsupported = `
  credential.activate generate.text permission.assert session.generate tool.list
  experimental.terminal.read experimental.artifact.transform experimental.artifact.reload
  experimental.generate.text experimental.generate.image experimental.generate.decisions
  integration.get integration.transform integration.reload integration.connect.key integration.connect.external
  integration.oauth.connect integration.oauth.status integration.oauth.complete integration.oauth.cancel
  integration.command.connect integration.command.status integration.command.cancel
  integration.connection.active integration.connection.resolve integration.connection.status
  mcp.transform mcp.reload model.transform model.reload provider.transform provider.reload
  reference.transform reference.reload skill.transform skill.reload vcs.transform vcs.reload
  websearch.providers websearch.query websearch.transform websearch.reload
  worktree.list worktree.create worktree.remove worktree.refresh worktree.transform worktree.reload`;

/**
 * Makes the stub for an unsupported part. A transform or a reload does nothing, so the rest
 * of the plugin still works. Any other call fails, since there is no result to give.
 * @param {string} name
 */
const stubFor = (name) => async () => {
  await lacks(name);
  if (name.endsWith(".transform")) return { dispose: async () => {} };
  if (!name.endsWith(".reload")) throw new Error(`Troupe lacks ${name}`);
};

const MAX_SCAN = 1000;
const DEFAULT_SCAN = 100;

const storage = {
  /** @param {string} key */
  get: (key) => call("storage.get", { key }),
  /** @type {(key: string, value: unknown) => Promise<void>} */
  set: (key, value) => track(call("storage.set", { key, value })),
  /** @param {string} key */
  remove: (key) => track(call("storage.remove", { key })),
  /** @param {{ prefix: string, after?: string, limit?: number }} options */
  async scan({ prefix, after, limit = DEFAULT_SCAN }) {
    const size = Math.min(Math.max(Math.floor(limit) || 1, 1), MAX_SCAN);
    const found = (await call("storage.scan", { prefix, after, limit: size + 1 })) ?? [];
    const entries = found.slice(0, size);
    return found.length > size ? { entries, next: entries.at(-1).key } : { entries };
  },
};

/**
 * @param {string} domain
 * @param {(callback: (editor: any) => void, input: any, entry: import("./registry.mjs").Entry) => unknown} edit
 */
const transforms = (domain, edit) => ({
  /** @param {(editor: any) => void} callback */
  transform: (callback) =>
    register({ name: `${domain}.transform` }, { run: (input, entry) => edit(callback, input, entry) }),
  reload: () => call("reload", null),
});

/** @param {string} directory */
function sessions(directory) {
  const one = "/api/session/{sessionID}";
  const experimental = "/api/experimental/session/{sessionID}";
  const create = route("POST", "/api/session");
  return {
    hook: hook("session"),
    list: route("GET", "/api/session"),
    /** @param {{ parentID?: string, location?: object }} [input] */
    create: (input = {}) => create(input.parentID ? input : { ...input, location: input.location ?? { directory } }),
    get: route("GET", one),
    update: route("PATCH", one),
    remove: route("DELETE", one),
    context: route("GET", `${one}/context`),
    switchAgent: route("POST", `${one}/agent`),
    switchModel: route("POST", `${one}/model`),
    prompt: route("POST", `${one}/prompt`),
    synthetic: route("POST", `${one}/synthetic`),
    command: route("POST", `${one}/command`),
    compact: route("POST", `${one}/compact`),
    interrupt: route("POST", `${one}/interrupt`, { query: true }),
    move: route("POST", `${one}/move`),
    wait: route("POST", `${experimental}/wait`),
    instructions: {
      entry: {
        list: route("GET", `${experimental}/instructions/entries`),
        put: route("PUT", `${experimental}/instructions/entries/{key}`),
        remove: route("DELETE", `${experimental}/instructions/entries/{key}`),
      },
    },
  };
}

/** @param {{ app: object, location: { directory: string }, options: object }} given */
export function makeContext(given) {
  /** @param {string} path */
  const get = (path) => route("GET", `/api/${path}`);
  const permissions = "session/{sessionID}/permission";
  /** @type {Record<string, any>} */
  const context = {
    ...given,
    agent: { ...transforms("agent", editAgents), list: get("agent"), get: get("agent/{agentID}") },
    aisdk: { hook: hook("aisdk") },
    command: { ...transforms("command", editCommands), list: get("command") },
    event: { subscribe },
    integration: { list: get("integration") },
    mcp: { list: get("mcp") },
    model: { list: get("model"), default: get("model/default") },
    permission: {
      hook: hook("permission"),
      list: get(permissions),
      get: get(`${permissions}/{requestID}`),
      reply: route("POST", `/api/${permissions}/{requestID}/reply`),
    },
    plugin: { list: get("plugin") },
    provider: { list: get("provider"), get: get("provider/{providerID}") },
    reference: { list: get("reference") },
    rpc,
    session: sessions(given.location.directory),
    shell: { hook: hook("shell") },
    skill: { list: get("skill") },
    storage,
    tool: { ...transforms("tool", editTools), hook: hook("tool") },
    vcs: {
      get: get("vcs"),
      base: get("vcs/base"),
      status: get("vcs/status"),
      diff: get("vcs/diff"),
      branch: { list: get("vcs/branch") },
    },
  };
  for (const name of unsupported.trim().split(/\s+/)) {
    const path = name.split(".");
    let parent = context;
    for (const key of path.slice(0, -1)) {
      parent[key] ??= {};
      parent = parent[key];
    }
    parent[path[path.length - 1]] = stubFor(name);
  }
  return context;
}
