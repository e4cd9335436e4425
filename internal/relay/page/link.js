// The page's connection to the relay. It redials until it is closed, subscribes
// again when it has, and repeats unanswered commands under their mutation ids.

const pingInterval = 10_000;
/** How long a page that has just woken waits for a pong. Its socket is often dead. */
const wakeTimeout = 3000;
const minRedial = 500;
const maxRedial = 15_000;
const requestTimeout = 15_000;
/** It is past the relay's own limit. Later than this, a repeated "stop" would surprise. */
const commandTimeout = 45_000;
const pendingRetry = 500;
const maxFrameBytes = 1 << 20;
const closeUnauthorized = 4401;

/** What a person is told for those errors that mean little to one. */
const explanations = new Map([
  ["Session owner not found", "The host is not connected."],
  ["CLI disconnected", "The host went offline before it answered. It may or may not have done this."],
  ["COMMAND_EXPIRED", "The host did not answer in time. It may or may not have done this."],
  ["failed to create session", "The host could not create the session. Its log says why."],
  ["401", "The relay does not accept this token."],
]);

export class Refusal extends Error {
  /**
   * @param {string} code A host's error, the relay's code or an HTTP status.
   * @param {string} [message]
   */
  constructor(code, message = code) {
    super(explanations.get(code) ?? message);
    this.code = code;
  }
}

/** @type {(error: unknown, code: string) => boolean} */
export const refused = (error, code) => error instanceof Refusal && error.code === code;

/**
 * Calls a route: with a body, by POST. Paths are relative, for a relay under a prefix.
 * @param {string} token
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<any>}
 */
export async function call(token, path, body) {
  const response = await fetch(`api/${path}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(requestTimeout),
  }).catch(() => {
    throw new Error("The relay cannot be reached.");
  });
  const reply = await response.json().catch(() => ({}));
  if (!response.ok) throw new Refusal(`${response.status}`, reply.error ?? `The relay answered ${response.status}.`);
  return reply;
}

// crypto.randomUUID is missing from a page that came by plain HTTP.
const newID = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/**
 * @typedef {{sessionId?: string, connectionId?: string}} Target
 * @typedef {{type: string, event: string, sessionId?: string, parentSessionId?: string, data: any}} Frame
 *
 * @typedef {object} Listener
 * @property {(frame: Frame) => void} frame An event or a system event came.
 * @property {() => void} changed The link went up or down.
 * @property {() => void} revoked The token is no longer good.
 */

export class Link {
  up = false;
  #token;
  #listener;
  #id = newID();
  /** @type {WebSocket | undefined} */
  #socket;
  /** Aborted to disown a dial and its socket. */
  #attempt = new AbortController();
  #life = new AbortController();
  #delay = minRedial;
  /** The one timer: for the next dial, the next ping, or a pong. */
  #timer = 0;
  #watched = "";
  /** @type {Map<string, {text: string, settle: (response: {result?: any, error?: any}) => void}>} */
  #pending = new Map();

  /**
   * @param {string} token
   * @param {Listener} listener
   */
  constructor(token, listener) {
    this.#token = token;
    this.#listener = listener;
    const wake = () => {
      if (!document.hidden) this.up ? this.#ping(wakeTimeout) : this.#dial();
    };
    addEventListener("online", wake, this.#life);
    document.addEventListener("visibilitychange", wake, this.#life);
    this.#dial();
  }

  close() {
    this.#life.abort();
    this.#hangUp();
  }

  /** @type {(path: string, body?: object) => Promise<any>} */
  call(path, body) {
    return call(this.#token, path, body);
  }

  /** @param {string} sessionId The one session whose events are wanted, or "" for none. */
  watch(sessionId) {
    if (this.#watched) this.#send({ type: "unsubscribe", sessionId: this.#watched });
    this.#watched = sessionId;
    if (sessionId) this.#send({ type: "subscribe", sessionId });
  }

  /**
   * Runs a command at most once, even if the link drops meanwhile.
   * @param {string} command
   * @param {Target} target
   * @param {object} data
   * @returns {Promise<any>}
   */
  async command(command, target, data = {}) {
    const id = newID();
    const text = JSON.stringify({ type: "command", id, mutationId: id, command, ...target, data });
    if (new Blob([text]).size > maxFrameBytes) throw new Error("That is more than the relay takes at once (1 MiB).");
    if (!this.up) throw new Error("The relay cannot be reached.");
    /** @type {{result?: any, error?: any}} */
    const { result, error } = await new Promise((settle) => {
      this.#pending.set(id, { text, settle });
      this.#socket?.send(text);
      setTimeout(settle, commandTimeout, { error: "COMMAND_EXPIRED" });
    });
    this.#pending.delete(id);
    if (error === undefined) return result;
    throw typeof error === "string" ? new Refusal(error) : new Refusal(error.code ?? "", error.message);
  }

  /** @param {object} frame */
  #send(frame) {
    if (this.up) this.#socket?.send(JSON.stringify(frame));
  }

  /** @param {string} id */
  #repeat(id) {
    const command = this.#pending.get(id);
    if (command && this.up) this.#socket?.send(command.text);
  }

  /** @type {(ms: number, action: () => void) => void} */
  #after(ms, action) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(action, ms);
  }

  #hangUp() {
    clearTimeout(this.#timer);
    this.#attempt.abort();
    this.#socket?.close();
    this.up = false;
  }

  async #dial() {
    this.#hangUp();
    this.#attempt = new AbortController();
    const { signal } = this.#attempt;
    const url = new URL("api/user/web", location.href);
    url.protocol = url.protocol.replace("http", "ws");
    try {
      const { ticket } = await this.call("user/web-ticket", {});
      url.search = `${new URLSearchParams({ connectionId: this.#id, ticket })}`;
    } catch (error) {
      if (!signal.aborted) this.#lost(refused(error, "401"));
      return;
    }
    if (signal.aborted) return;
    const socket = new WebSocket(url);
    this.#socket = socket;
    this.#after(requestTimeout, () => this.#lost(false));
    socket.addEventListener("message", ({ data }) => this.#receive(JSON.parse(data)), { signal });
    socket.addEventListener("close", ({ code }) => this.#lost(code === closeUnauthorized), { signal });
  }

  /** @param {boolean} revoked */
  #lost(revoked) {
    this.#hangUp();
    if (revoked) return this.#listener.revoked();
    this.#after(this.#delay * (0.5 + Math.random() / 2), () => this.#dial());
    this.#delay = Math.min(2 * this.#delay, maxRedial);
    this.#listener.changed();
  }

  /** @param {number} timeout */
  #ping(timeout) {
    this.#send({ type: "ping", nonce: newID() });
    this.#after(timeout, () => this.#lost(false));
  }

  /** @param {Frame & {id: string, error?: any}} frame */
  #receive(frame) {
    this.#after(pingInterval, () => this.#ping(pingInterval));
    // A socket that the relay refuses opens too, so only a frame shows that it is up.
    const first = !this.up;
    if (first) {
      this.up = true;
      this.#delay = minRedial;
      if (this.#watched) this.#send({ type: "subscribe", sessionId: this.#watched });
      for (const id of this.#pending.keys()) this.#repeat(id);
    }
    if (frame.type === "event" || frame.type === "system") this.#listener.frame(frame);
    else if (/^(COMMAND_ALREADY|CATALOG_REQUEST)_PENDING$/.test(frame.error?.code)) {
      setTimeout(() => this.#repeat(frame.id), pendingRetry);
    } else this.#pending.get(frame.id)?.settle(frame);
    if (first) this.#listener.changed();
  }
}
