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
 * @typedef {object} Preview Everything that determines what a tool call will do.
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
 * @property {string[]} [formatters]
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
 * @typedef {object} SessionState
 * @property {Session} session
 * @property {Message[]} messages Oldest first.
 * @property {boolean} truncated Whether there are older ones.
 * @property {Permission[]} permissions Including those of descendants.
 * @property {Form[]} forms Including those of descendants.
 */

/** How many messages are kept. Older ones are dropped. */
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
  #nextNoteID = 0;

  /** @param {string} id */
  constructor(id) {
    /** @type {Session} */
    this.session = { id };
  }

  /**
   * Replaces the state. Older messages are kept if they lead up to the new ones without a gap.
   * @param {SessionState} state
   */
  load({ session, messages, truncated, permissions, forms }) {
    const overlap = truncated ? this.messages.findIndex((m) => m.id === messages[0]?.id) : -1;
    if (overlap < 0) this.truncated = truncated;
    this.messages = [...this.messages.slice(0, Math.max(overlap, 0)), ...messages];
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
   * Applies an event of the session or of a descendant. From a descendant, only approvals
   * and questions are applied. An unknown event is ignored.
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

  /** @param {Omit<Message, "id"> & {id?: string}} fields Without an id, one is made up: events give none for notes. */
  #add(fields) {
    const message = { id: `note ${this.#nextNoteID++}`, ...fields };
    this.messages.push(message);
    this.#trim();
    return message;
  }

  #trim() {
    const excess = this.messages.length - maxMessages;
    if (excess <= 0) return;
    this.messages.splice(0, excess);
    this.truncated = true;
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
        // If the message is not loaded, it is older than every loaded one, so all of them go.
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

/**
 * Replaces old with part, or appends part if old is undefined.
 * @type {(parts: Part[], old: Part | undefined, part: Part) => void}
 */
export function put(parts, old, part) {
  parts[old ? parts.indexOf(old) : parts.length] = part;
}
