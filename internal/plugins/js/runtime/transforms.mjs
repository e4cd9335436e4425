// The transforms of commands and agents.

import { commandRun } from "./api.mjs";
import { lacks } from "./registry.mjs";

/**
 * @typedef {(input: unknown, options: { signal: AbortSignal }) => Promise<void>} Execute
 * @typedef {{ name: string, description?: string, execute: Execute }} Command
 * @typedef {{ id: string, request?: Record<string, object>, [field: string]: unknown }} Agent
 */

/**
 * Runs a transform, and returns the commands that it has added.
 * @param {(editor: object) => void} callback
 * @param {null} _
 * @param {import("./registry.mjs").Entry} entry
 */
export function editCommands(callback, _, entry) {
  /** @type {Command[]} */
  const added = [];
  callback({
    /** @param {Command} command */
    add(command) {
      if (!command.name || typeof command.execute !== "function") {
        throw new TypeError("a command needs a name and an execute function");
      }
      added.push(command);
    },
  });
  entry.named = new Map(added.map((command) => [command.name, runnerOf(command)]));
  return Object.fromEntries(added.map(({ name, description }) => [name, { description }]));
}

/**
 * @param {Command} command
 * @returns {import("./registry.mjs").Callback}
 */
function runnerOf(command) {
  return async ({ run, ...input }, signal) => {
    await commandRun.run({ run, signal }, () => command.execute(input, { signal }));
  };
}

/**
 * @param {string} id
 * @param {{ permissions?: object[] | null }} [fields]
 * @returns {Agent}
 */
const agentOf = (id, fields) => ({
  id,
  name: id,
  request: { settings: {}, headers: {}, body: {} },
  mode: "primary",
  hidden: false,
  ...fields,
  permissions: fields?.permissions ?? [],
});

/**
 * Runs a transform, and returns all agents as it leaves them.
 * @param {(editor: object) => void} callback
 * @param {{ default: string, agents: Record<string, object> }} given
 */
export function editAgents(callback, given) {
  const agents = new Map(Object.entries(given.agents).map(([id, fields]) => [id, agentOf(id, fields)]));
  let chosen = given.default;
  callback({
    list: () => [...agents.values()],
    /** @param {string} id */
    get: (id) => agents.get(id),
    /** @param {string | undefined} id */
    default(id) {
      chosen = id ?? given.default;
    },
    /** @type {(id: string, update: (agent: Agent) => void) => void} */
    update(id, update) {
      const agent = agents.get(id) ?? agentOf(id);
      agents.set(id, agent);
      update(agent);
    },
    /** @param {string} id */
    remove: (id) => void agents.delete(id),
  });
  const overrides = [...agents.values()].flatMap((agent) => Object.values(agent.request ?? {}));
  if (overrides.some((fields) => Object.keys(fields ?? {}).length > 0)) void lacks("an agent's request");
  return { default: chosen, agents: Object.fromEntries(agents) };
}
