// The view of one session. The host's messages are the source of truth, so they are read
// again after each journaled event. In between, deltas extend the text that is streaming.

/** @import { Entry, Status } from "./host.js" */
import { Composer } from "./composer.js";
import { Conversation, put } from "./conversation.js";
import { h, messageOf, problemLine, Rows } from "./dom.js";
import { badge, count, dollars, sessionLink } from "./format.js";
import { addressOf, get, poll, send } from "./host.js";
import { answerSender, formOf, permissionOf, recoveryCard, stateOf } from "./needs.js";
import { literal } from "./prose.js";
import { Timeline } from "./timeline.js";
import { changeOf } from "./tool.js";
import { Transcript } from "./transcript.js";

/** How many messages are read at first, and how many to catch up. */
const firstPage = 200;
const laterPage = 10;
/** Deltas beyond this many are dropped. The next read of the messages has their text. */
const maxHeldDeltas = 10_000;

/** @typedef {{message: string, kind: string, ordinal?: number, offset?: number, text: string}} Delta */

export class Session {
  #id;
  #closed;
  #conversation;
  #transcript;
  #composer;
  #timeline;
  #refresh;
  /** @type {EventSource | undefined} */
  #events;
  /** @type {Delta[] | undefined} The deltas that arrive while messages are being read. */
  #heldDeltas;
  #stale = true;
  #seq = -1;
  #changesSeq = -1;
  /** A prompt that is sent again after a lost answer keeps its id, and so runs once. */
  #unsent = { id: "", text: "" };
  #title = h("h1", { tabIndex: -1, dir: "auto" });
  #state = new Rows(h("span", { role: "status" }));
  #summary = new Rows(h("section", "summary"));
  #changes = h("section", { className: "changes", hidden: true });

  /**
   * @param {string} id
   * @param {AbortSignal} closed
   */
  constructor(id, closed) {
    this.#id = id;
    this.#closed = closed;
    this.#title.textContent = id;
    const problem = problemLine();
    this.#refresh = poll({ period: 2000, signal: closed, problem }, () => this.#read());
    this.#conversation = new Conversation(id);
    this.#transcript = new Transcript(this.#conversation, answerSender(this.#refresh));
    this.#transcript.placeholder = "Send a message to begin.";
    this.#timeline = new Timeline(id);
    this.#composer = new Composer(id, {
      send: (text) => this.#prompt(text),
      stop: () => send("POST", `api/session/${id}/interrupt`),
    });
    const heading = h("div", "heading", this.#title, this.#state.element);
    this.element = h(
      "div",
      "session",
      h("div", "talk", heading, problem, this.#transcript.element, this.#composer.element),
      h("aside", { ariaLabel: "Details" }, this.#summary.element, this.#changes, this.#timeline.element),
    );
    closed.addEventListener("abort", () => this.#events?.close());
    document.addEventListener("visibilitychange", this.#refresh, { signal: closed });
  }

  /** @param {string} text */
  async #prompt(text) {
    if (text !== this.#unsent.text) {
      this.#unsent = { id: `msg_${crypto.getRandomValues(new BigUint64Array(2)).join("")}`, text };
    }
    await send("POST", `api/session/${this.#id}/prompt`, this.#unsent);
    this.#unsent = { id: "", text: "" };
    this.#transcript.follow();
    this.#refresh();
  }

  /** A browser has few connections to one host, so a hidden tab closes its event stream. */
  #listen() {
    if (document.hidden || this.#closed.aborted) return this.#events?.close();
    if (this.#events && this.#events.readyState !== EventSource.CLOSED) return;
    this.#events = new EventSource(addressOf(`api/troupe/session/${this.#id}/event`));
    this.#events.onopen = () => this.#reread();
    this.#events.onmessage = (message) => {
      /** @type {Entry} */
      const { type, data } = JSON.parse(message.data);
      if (type === "tool.output") return; // The page shows a command's output with its result.
      if (type === "step.started" && this.#heldDeltas) this.#heldDeltas = []; // Each attempt starts over.
      if (type !== "part.delta") this.#refresh();
      else if (!this.#heldDeltas) this.#applyDelta(data);
      else if (this.#heldDeltas.length < maxHeldDeltas) this.#heldDeltas.push(data);
    };
  }

  #reread() {
    this.#stale = true;
    this.#refresh();
  }

  /** @param {Delta} delta */
  #applyDelta({ message, kind, ordinal = 0, offset = 0, text }) {
    if (kind !== "text" && kind !== "reasoning") return;
    const parts = this.#conversation.messages.findLast((m) => m.id === message)?.content;
    const part = parts?.filter((p) => p.type === kind)[ordinal];
    const encoder = new TextEncoder();
    // The offset is in bytes. This is how many bytes of the delta the part already has.
    const known = encoder.encode(part?.text).length - offset;
    if (!parts || !part || known < 0) return this.#reread();
    const rest = new TextDecoder("utf-8", { ignoreBOM: true }).decode(encoder.encode(text).subarray(known));
    put(parts, part, { type: kind, text: (part.text ?? "") + rest });
    this.#transcript.update();
  }

  async #read() {
    /** @type {Status} */
    const status = (await get(`api/troupe/session/${this.#id}`, this.#closed)).data;
    this.#listen();
    if (this.#stale || status.seq !== this.#seq) await this.#readMessages(status.seq);
    this.#show(status);
    await this.#timeline.catchUp(status.seq, this.#closed);
    if (status.state !== "running" && this.#changesSeq !== status.seq) await this.#readChanges(status.seq);
  }

  /** @param {number} seq */
  async #readMessages(seq) {
    const conversation = this.#conversation;
    /** @type {(path: string) => Promise<any[]>} */
    const list = async (path) => (await get(`api/session/${this.#id}/${path}`, this.#closed)).data;
    this.#stale = false;
    this.#seq = -1;
    this.#heldDeltas = [];
    try {
      const inbox = await list("inbox");
      let limit = conversation.messages.length > 0 ? laterPage : firstPage;
      let messages = await list(`message?limit=${limit}`);
      if (messages.length === laterPage && !conversation.messages.some((m) => m.id === messages.at(-1).id)) {
        limit = firstPage;
        messages = await list(`message?limit=${limit}`);
      }
      const { session, permissions, forms } = conversation;
      const open = { permissions: [...permissions.values()], forms: [...forms.values()] };
      conversation.load({ session, messages: messages.reverse(), truncated: messages.length === limit, ...open });
      for (const { id, type, payload } of inbox) {
        if (!messages.some((m) => m.id === id)) conversation.queued.set(id, { ...payload, id, type });
      }
      this.#seq = seq;
      for (const delta of this.#heldDeltas) this.#applyDelta(delta);
    } finally {
      this.#heldDeltas = undefined;
    }
  }

  /** @param {Status} status */
  #show(status) {
    const { info, state, requests = [] } = status;
    const conversation = this.#conversation;
    conversation.permissions = new Map(requests.filter((r) => !r.questions).map((r) => [r.id, permissionOf(r)]));
    conversation.forms = new Map(requests.filter((r) => r.questions).map((r) => [r.id, formOf(r)]));
    this.#transcript.working = state === "running";
    this.#transcript.update();
    this.#composer.update(state !== "quarantined", state === "running" || state === "waiting");
    if (info.title && info.title !== this.#title.textContent) this.#title.textContent = info.title;

    const need = stateOf(status);
    const { cost = 0, ...tokens } = info.usage ?? {};
    const { agent, model } = conversation.lastRanWith();
    const facts = Object.entries({
      Cost: dollars(cost),
      Tokens: count(Object.values(tokens).reduce((a, b) => a + b, 0)),
      Model: model && `${model.providerID}/${model.id}`,
      Agent: agent,
      Node: status.node,
      Folder: info.directory,
      Id: info.id,
      Parent: info.parent,
    }).filter(([, value]) => value);
    /** @type {(fact: [string, string | undefined]) => HTMLElement[]} */
    const pair = ([name, value = ""]) => [
      h("dt", {}, name),
      h("dd", {}, name === "Parent" ? sessionLink(value) : value),
    ];
    const explain = () => recoveryCard(status, this.#refresh) ?? h("p", "hint", status.reason);
    this.#state.show([{ key: need, from: [], draw: () => badge(need) }]);
    this.#summary.show([
      { key: "reason", from: [need, status.reason], draw: explain },
      { key: "facts", from: [facts], draw: () => h("dl", {}, ...facts.flatMap(pair)) },
    ]);
  }

  /** @param {number} seq */
  async #readChanges(seq) {
    this.#changesSeq = seq;
    /** @type {(diff: {file: string, additions: number, deletions: number, patch: string}) => HTMLElement} */
    const fileOf = ({ file, additions, deletions, patch }) =>
      h(
        "details",
        "fold tool",
        h("summary", {}, h("code", {}, literal(file)), h("span", {}, `+${additions} −${deletions}`)),
        changeOf({ status: "completed", metadata: { files: [{ patch }] } }) ?? h("pre", {}, "No text to show."),
      );
    const files = await get(`api/session/${this.#id}/diff`, this.#closed).then(
      ({ data }) => data.map(fileOf),
      (error) => [h("p", "hint", messageOf(error))],
    );
    this.#changes.hidden = files.length === 0;
    this.#changes.replaceChildren(h("h2", {}, "Changed in the last turn"), ...files);
  }
}
