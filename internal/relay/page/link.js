// The page's connection to the relay. It reconnects until it is closed. After a reconnect
// it subscribes again, and resends unanswered commands with their original mutation ids.

const pingInterval = 10_000;
/** How long a page that has just woken waits for a pong. Its socket is often dead. */
const wakeTimeout = 3000;
const minRedial = 500;
const maxRedial = 15_000;
const requestTimeout = 15_000;
/** This is longer than the relay's own timeout. A "stop" that was resent any later would surprise the user. */
const commandTimeout = 45_000;
const pendingRetry = 500;
const maxFrameBytes = 1 << 20;
const closeUnauthorized = 4401;
/** The relay's errors for a command that it is still working on. */
const stillPending = ["COMMAND_ALREADY_PENDING", "CATALOG_REQUEST_PENDING"];

/** Clearer messages for the errors that would mean little to a user. */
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
 * Calls a route, with POST if there is a body. The path is relative, so a relay can be served under a prefix.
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

// crypto.randomUUID is not available on a page served over plain HTTP.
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
  /** Aborted to abandon a dial, and to stop listening to its socket. */
  #attempt = new AbortController();
  #lifetime = new AbortController();
  #redialDelay = minRedial;
  /** The only timer. It waits for the next dial, the next ping or a pong. */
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
      if (document.hidden) return;
      if (this.up) this.#ping(wakeTimeout);
      else this.#dial();
    };
    addEventListener("online", wake, this.#lifetime);
    document.addEventListener("visibilitychange", wake, this.#lifetime);
    this.#dial();
  }

  close() {
    this.#lifetime.abort();
    this.#disconnect();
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
  #resend(id) {
    const command = this.#pending.get(id);
    if (command && this.up) this.#socket?.send(command.text);
  }

  /** @type {(ms: number, action: () => void) => void} */
  #setTimer(ms, action) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(action, ms);
  }

  #disconnect() {
    clearTimeout(this.#timer);
    this.#attempt.abort();
    this.#socket?.close();
    this.up = false;
  }

  async #dial() {
    this.#disconnect();
    this.#attempt = new AbortController();
    const { signal } = this.#attempt;
    const url = new URL("api/user/web", location.href);
    url.protocol = url.protocol.replace("http", "ws");
    try {
      const { ticket } = await this.call("user/web-ticket", {});
      url.search = `${new URLSearchParams({ connectionId: this.#id, ticket })}`;
    } catch (error) {
      if (!signal.aborted) this.#onLost(refused(error, "401"));
      return;
    }
    if (signal.aborted) return;
    const socket = new WebSocket(url);
    this.#socket = socket;
    this.#setTimer(requestTimeout, () => this.#onLost(false));
    socket.addEventListener("message", ({ data }) => this.#receive(JSON.parse(data)), { signal });
    socket.addEventListener("close", ({ code }) => this.#onLost(code === closeUnauthorized), { signal });
  }

  /** @param {boolean} revoked */
  #onLost(revoked) {
    this.#disconnect();
    if (revoked) return this.#listener.revoked();
    this.#setTimer(this.#redialDelay * (0.5 + Math.random() / 2), () => this.#dial());
    this.#redialDelay = Math.min(2 * this.#redialDelay, maxRedial);
    this.#listener.changed();
  }

  /** @param {number} timeout */
  #ping(timeout) {
    this.#send({ type: "ping", nonce: newID() });
    this.#setTimer(timeout, () => this.#onLost(false));
  }

  /** @param {Frame & {id: string, error?: any}} frame */
  #receive(frame) {
    this.#setTimer(pingInterval, () => this.#ping(pingInterval));
    // A socket opens even if the relay then refuses it, so the link is up only after the first frame.
    const first = !this.up;
    if (first) {
      this.up = true;
      this.#redialDelay = minRedial;
      if (this.#watched) this.#send({ type: "subscribe", sessionId: this.#watched });
      for (const id of this.#pending.keys()) this.#resend(id);
    }
    if (frame.type === "event" || frame.type === "system") {
      this.#listener.frame(frame);
    } else if (stillPending.includes(frame.error?.code)) {
      setTimeout(() => this.#resend(frame.id), pendingRetry);
    } else {
      this.#pending.get(frame.id)?.settle(frame);
    }
    if (first) this.#listener.changed();
  }
}
