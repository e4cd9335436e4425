// A session's state, folded from the messages and events of the host's /api.

/**
 * @typedef {{id: string, providerID: string, variant?: string}} Model
 * @typedef {{type?: string, message: string}} Failure
 * @typedef {{id: string, title?: string, agent?: string, model?: Model}} Session
 *
 * @typedef {object} ToolState
 * @property {string} status
 * @property {any} [input]
 * @property {{text?: string, uri?: string}[]} [content]
 * @property {Failure} [error]
 * @property {any} [metadata]
 *
 * @typedef {{type: string, text?: string, id?: string, name?: string, state?: ToolState}} Part
 *
 * @typedef {object} Message
 * @property {string} id
 * @property {string} type
 * @property {string} [text]
 * @property {string} [description]
 * @property {{name?: string}[]} [files]
 * @property {string} [agent]
 * @property {Model} [model]
 * @property {Part[]} [content]
 * @property {{attempt: number, error?: Failure}} [retry]
 * @property {string} [status]
 * @property {string} [summary]
 * @property {{directory: string}} [location]
 * @property {string} [outcome]
 * @property {Failure} [error]
 *
 * @typedef {object} Preview All that decides the effect of a call.
 * @property {string} [tool]
 * @property {string} [directory]
 * @property {string} [command]
 * @property {boolean} [background]
 * @property {string} [shell]
 * @property {string[]} [variables]
 * @property {string} [path]
 * @property {{patch: string, status: string}[]} [files]
 * @property {boolean} [replaces]
 * @property {boolean} [oldOmitted]
 * @property {string} [arguments]
 * @property {string} [unguarded]
 * @property {boolean} [tooLarge]
 *
 * @typedef {object} Permission
 * @property {string} id
 * @property {string} sessionID
 * @property {string} action
 * @property {string[]} resources
 * @property {string[]} [save]
 * @property {Preview} [metadata]
 * @property {{messageID: string, id: string}} [source]
 *
 * @typedef {{label: string, description?: string}} Option
 * @typedef {{title?: string, description?: string, type: string, options: Option[], custom: boolean}} Field
 * @typedef {{id: string, sessionID: string, fields: Field[]}} Form
 *
 * @typedef {object} Snapshot
 * @property {Session} session
 * @property {Message[]} messages Oldest first.
 * @property {boolean} truncated Whether there are older ones.
 * @property {Permission[]} permissions Those of descendants too.
 * @property {Form[]} forms Likewise.
 */

/** How many messages are kept. Older ones are let go. */
export const maxMessages = 2000;

/** Parts are replaced and never changed, so that a view can tell what is new. */
export class Conversation {
  /** @type {Message[]} */
  messages = [];
  truncated = false;
  /** @type {Map<string, Message>} Inputs that are admitted and not yet delivered. */
  queued = new Map();
  /** @type {Map<string, Permission>} */
  permissions = new Map();
  /** @type {Map<string, Form>} */
  forms = new Map();
  #notes = 0;

  /** @param {string} id */
  constructor(id) {
    /** @type {Session} */
    this.session = { id };
  }

  /**
   * Takes the session as it stands. Older messages that join on to it are kept.
   * @param {Snapshot} snapshot
   */
  load({ session, messages, truncated, permissions, forms }) {
    const seam = truncated ? this.messages.findIndex((m) => m.id === messages[0]?.id) : -1;
    if (seam < 0) this.truncated = truncated;
    this.messages = [...this.messages.slice(0, Math.max(seam, 0)), ...messages];
    this.session = session;
    this.queued.clear();
    this.permissions = new Map(permissions.map((p) => [p.id, p]));
    this.forms = new Map(forms.map((f) => [f.id, f]));
    this.#trim();
  }

  /** Returns the agent and model of the last step, or else the session's own. */
  lastRanWith() {
    const { agent, model } = this.messages.findLast((m) => m.type === "assistant" && m.agent) ?? this.session;
    return { agent, model };
  }

  /**
   * Folds in an event of the session or of a descendant. Of a descendant's, only
   * requests count. An event that it does not know changes nothing.
   * @param {string} type
   * @param {any} data
   */
  apply(type, data) {
    if (type === "permission.asked") this.permissions.set(data.id, data);
    else if (type === "permission.replied") this.permissions.delete(data.requestID);
    else if (type === "form.created") this.forms.set(data.form.id, data.form);
    else if (type === "form.replied" || type === "form.cancelled") this.forms.delete(data.id);
    else if (data.sessionID !== this.session.id) return;
    else if (data.assistantMessageID) applyToStep(this.message(data.assistantMessageID, "assistant"), type, data);
    else if (type.startsWith("session.inbox.")) this.#applyToInbox(type, data);
    else if (type.startsWith("session.compaction.")) this.#applyToCompaction(type, data);
    else this.#applyToSession(type, data);
  }

  /**
   * Returns a message, which is added if it is new.
   * @param {string} id
   * @param {string} type
   */
  message(id, type) {
    return this.messages.findLast((m) => m.id === id) ?? this.#add({ id, type });
  }

  /** @param {Omit<Message, "id"> & {id?: string}} fields An event does not name the note that it adds. */
  #add(fields) {
    const message = { id: `note ${this.#notes++}`, ...fields };
    this.messages.push(message);
    this.#trim();
    return message;
  }

  #trim() {
    if (this.messages.splice(0, this.messages.length - maxMessages).length > 0) this.truncated = true;
  }

  /** @type {(type: string, data: any) => void} */
  #applyToInbox(type, { inboxID: id, item }) {
    const input = this.queued.get(id);
    if (type === "session.inbox.enqueued" && (item.type === "user" || item.type === "synthetic")) {
      this.queued.set(id, { ...item.payload, id, type: item.type });
    } else if (type === "session.inbox.delivered" || type === "session.inbox.cancelled") {
      this.queued.delete(id);
      if (input && type === "session.inbox.delivered") this.#add(input);
    }
  }

  /** @type {(type: string, data: any) => void} */
  #applyToCompaction(type, { text, error }) {
    const running =
      this.messages.findLast((m) => m.type === "compaction" && m.status === "running") ??
      this.#add({ type: "compaction", status: "running" });
    if (type === "session.compaction.ended") Object.assign(running, { status: "completed", summary: text });
    if (type === "session.compaction.failed") Object.assign(running, { status: "failed", error });
  }

  /** @type {(type: string, data: any) => void} */
  #applyToSession(type, data) {
    switch (type) {
      case "session.renamed":
        this.session.title = data.title;
        break;
      case "session.agent.selected":
        this.session.agent = data.agent;
        this.#add({ type: "agent-switched", agent: data.agent });
        break;
      case "session.model.selected":
        this.session.model = data.model;
        this.#add({ type: "model-switched", model: data.model });
        break;
      case "session.moved":
        this.#add({ type: "location-switched", location: data.location });
        break;
      case "session.execution.succeeded":
      case "session.execution.interrupted":
      case "session.execution.failed":
        this.#add({ type: "idle", outcome: type.slice("session.execution.".length), error: data.error });
        break;
      case "session.revert.committed": {
        // A message that is not here is older than all that are.
        const first = this.messages.findIndex((m) => m.id === data.to);
        this.messages.length = Math.max(first, 0);
      }
    }
  }
}

/** @type {(step: Message, type: string, data: any) => void} */
function applyToStep(step, type, data) {
  step.content ??= [];
  const [, kind = "", phase] = type.split(".");
  if (type === "session.step.started") {
    // Each attempt starts over.
    Object.assign(step, { agent: data.agent, model: data.model, content: [], retry: undefined });
  } else if (type === "session.step.ended" || type === "session.step.failed") {
    Object.assign(step, { error: data.error, retry: undefined });
  } else if (type === "session.retry.scheduled") {
    step.retry = { attempt: data.attempt, error: data.error };
  } else if (kind === "text" || kind === "reasoning") {
    // An ordinal counts the parts of one kind.
    const part = step.content.filter((p) => p.type === kind)[data.ordinal];
    const text = phase === "ended" ? data.text : (part?.text ?? "") + (data.delta ?? "");
    put(step.content, part, { type: kind, text });
  } else if (kind === "tool") {
    const part = step.content.find((p) => p.id === data.id);
    const state = { status: "running", ...part?.state };
    if (phase === "called") state.input = data.input;
    if (phase === "progress") state.metadata = data.metadata;
    if (phase === "success" || phase === "failed") {
      const { content, error, metadata } = data;
      Object.assign(state, { status: error ? "error" : "completed", content, error, metadata });
    }
    put(step.content, part, { type: kind, id: data.id, name: part?.name ?? data.name, state });
  }
}

/** @type {(parts: Part[], old: Part | undefined, part: Part) => void} */
export function put(parts, old, part) {
  parts[old ? parts.indexOf(old) : parts.length] = part;
}
