// What a plugin gets from "@opencode/plugin" when that package is not installed.

/** @type {<T>(value: T) => T} */
export const define = (value) => value;

export const Plugin = { define };

export const Rpc = { define };

class ToolError extends Error {
  _tag = "Tool.Error";

  /** @param {{ message: string, error?: unknown, metadata?: Record<string, unknown> }} fields */
  constructor({ message, ...rest }) {
    super(message);
    Object.assign(this, rest);
  }
}

export { ToolError as Error };

/** Identifiers are strings that only the type checker tells apart. */
const identifier = { make: define };

export const CallID = identifier;

/**
 * The schemas themselves need the real package, and say so when they are used.
 * @param {string} name
 * @param {object} [members]
 */
const schemas = (name, members = {}) =>
  new Proxy(members, {
    get(_, key) {
      if (typeof key === "symbol" || key in members) return Reflect.get(members, key);
      if (key.endsWith("ID") || key === "Name") return identifier;
      throw new Error(`${name}.${key} needs the package @opencode/plugin: install it beside the plugin`);
    },
  });

/** @param {string} text such as "provider/model#variant" */
function parse(text) {
  const [, providerID, id, variant] = /^([^/#]+)\/([^#]+)(?:#([^#]+))?$/.exec(text) ?? [];
  if (!id) throw new Error(`${JSON.stringify(text)} is not of the form provider/model`);
  return variant ? { providerID, id, variant } : { providerID, id };
}

export const Agent = schemas("Agent");
export const Artifact = schemas("Artifact");
export const Command = schemas("Command");
export const Connection = schemas("Connection");
export const Credential = schemas("Credential");
export const Integration = schemas("Integration");
export const Location = schemas("Location");
export const Mcp = schemas("Mcp");
export const Model = schemas("Model", { Ref: { make: define, parse } });
export const PersistentPty = schemas("PersistentPty");
export const Provider = schemas("Provider");
export const Reference = schemas("Reference");
export const Skill = schemas("Skill");
export const Vcs = schemas("Vcs");
export const WebSearch = schemas("WebSearch");
export const Worktree = schemas("Worktree");
