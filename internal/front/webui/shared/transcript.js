// The transcript view: a conversation's messages, its open approvals and questions, and its queue.
//
//   const conversation = new Conversation(sessionID);
//   const transcript = new Transcript(conversation, answers);
//   parent.append(transcript.element); // a flex column, with base.css and transcript.css
//   conversation.load(state); // or conversation.apply(event.type, event.data)
//   transcript.update();

/** @import { Conversation, Message, Part } from "./conversation.js" */
/** @import { Row } from "./dom.js" */
/** @import { Answers } from "./requests.js" */
import { h, icon, Rows } from "./dom.js";
import { prose } from "./prose.js";
import { formCard, permissionCard } from "./requests.js";
import { toolCall } from "./tool.js";

/** A reader within this many pixels of the end is following it. */
const followDistance = 24;

/** A transcript stays scrolled to the end until the reader scrolls away, and then keeps their place. */
export class Transcript {
  #conversation;
  #answers;
  #rows = new Rows(h("div", "rows"));
  #scroller = h("div", { className: "scroller", role: "log", ariaLabel: "Transcript" }, this.#rows.element);
  #toEndLabel = h("span");
  #toEnd = h(
    "button",
    { className: "to-end", hidden: true, onclick: () => this.follow() },
    icon("down"),
    this.#toEndLabel,
  );
  #following = true;
  #lastScrollTop = 0;
  #redrawScheduled = false;

  element = h("div", "transcript", this.#scroller, this.#toEnd);
  /** What is shown while there are no messages. */
  placeholder = "";
  /** Whether the session is at work. */
  working = false;

  /**
   * @param {Conversation} conversation
   * @param {Answers} answers
   */
  constructor(conversation, answers) {
    this.#conversation = conversation;
    this.#answers = answers;
    this.#scroller.addEventListener("scroll", () => this.#onScroll());
    // A reader who opens a call wants to see its start.
    this.#scroller.addEventListener("click", ({ target }) => {
      if (!(target instanceof Element && target.closest("summary"))) return;
      this.#following = false;
      requestAnimationFrame(() => this.#onScroll());
    });
    // Stay at the end when the height changes, as it does when a phone's keyboard opens.
    new ResizeObserver(() => this.#scrollToEndIfFollowing()).observe(this.#scroller);
  }

  /** Schedules a redraw for the next frame. Several calls before then cause one redraw. */
  update() {
    if (this.#redrawScheduled) return;
    this.#redrawScheduled = true;
    requestAnimationFrame(() => {
      this.#redrawScheduled = false;
      this.#onScroll();
      const { permissions, forms } = this.#conversation;
      const asking = permissions.size + forms.size > 0;
      this.#rows.show([...this.#historyRows(), ...this.#pendingRows(asking)]);
      this.#toEndLabel.textContent = asking ? "Needs your answer" : "Latest";
      this.#toEnd.classList.toggle("primary", asking);
      this.#scrollToEndIfFollowing();
    });
  }

  /** Goes to the end, and stays there. */
  follow() {
    this.#following = true;
    this.#scrollToEndIfFollowing();
  }

  #onScroll() {
    const { scrollTop, scrollHeight, clientHeight } = this.#scroller;
    if (scrollHeight - scrollTop - clientHeight <= followDistance) this.#following = true;
    else if (scrollTop < this.#lastScrollTop) this.#following = false;
    this.#lastScrollTop = scrollTop;
    this.#toEnd.hidden = this.#following;
  }

  #scrollToEndIfFollowing() {
    if (this.#following) this.#scroller.scrollTop = this.#scroller.scrollHeight;
    this.#lastScrollTop = this.#scroller.scrollTop;
    this.#toEnd.hidden = this.#following;
  }

  /** @returns {Generator<Row>} */
  *#historyRows() {
    const { messages, truncated, permissions, queued } = this.#conversation;
    if (truncated) yield note("truncated", "Earlier messages are on the host.");
    else if (messages.length + queued.size === 0) yield note("empty", this.placeholder, "empty");
    const waiting = new Set([...permissions.values()].map((p) => p.source?.id));
    let lastFailure = "";
    for (const message of messages) {
      for (const [i, part] of (message.content ?? []).entries()) {
        const waits = part.name === "question" || waiting.has(part.id);
        if (part.type === "tool" || part.text?.trim()) {
          yield { key: `${message.id} ${i}`, from: [part, waits], draw: () => partOf(part, waits) };
        }
      }
      const row = rowOf(message, lastFailure);
      if (row) yield row;
      lastFailure = message.error?.message ?? "";
    }
  }

  /**
   * @param {boolean} asking
   * @returns {Generator<Row>}
   */
  *#pendingRows(asking) {
    const { session, messages, permissions, forms, queued } = this.#conversation;
    for (const request of permissions.values()) {
      const step = messages.findLast((m) => m.id === request.source?.messageID);
      const call = step?.content?.find((part) => part.id === request.source?.id);
      const draw = () => permissionCard(request, call, request.sessionID !== session.id, this.#answers);
      yield { key: request.id, from: [call?.state?.input], draw };
    }
    for (const form of forms.values()) {
      yield { key: form.id, from: [], draw: () => formCard(form, form.sessionID !== session.id, this.#answers) };
    }
    if (this.working && !asking) {
      yield { key: "working", from: [], draw: () => h("p", "working", icon("running"), "Working") };
    }
    for (const input of queued.values()) {
      if (input.type === "user") yield { key: `queued ${input.id}`, from: [], draw: () => promptOf(input, true) };
    }
  }
}

/** @type {(part: Part, waiting: boolean) => HTMLElement} */
function partOf(part, waiting) {
  if (part.type === "tool") return toolCall(part, waiting);
  return part.type === "reasoning" ? fold("Thinking", part.text) : prose(part.text ?? "");
}

/** @type {(message: Message, queued: boolean) => HTMLElement} */
function promptOf({ text, files = [] }, queued) {
  return h(
    "div",
    queued ? "prompt queued" : "prompt",
    h("p", { dir: "auto" }, text),
    ...files.map((file) => h("small", {}, `Attached: ${file.name ?? "a file"}`)),
    queued && h("small", {}, "Queued"),
  );
}

/** @type {(title: string, text?: string) => HTMLElement} */
function fold(title, text = "") {
  const start = text.trimStart().slice(0, 200).split("\n")[0];
  return h(
    "details",
    "fold aside",
    h("summary", {}, icon("next"), h("b", {}, title), h("span", {}, start)),
    prose(text),
  );
}

/** @type {(key: string, text: string, className?: string) => Row} */
const note = (key, text, className = "note") => ({ key, from: [text], draw: () => h("p", className, text) });

/**
 * Returns what a message shows besides its parts.
 * @param {Message} m
 * @param {string} lastFailure The previous message's failure. A failed turn repeats it, and it is shown only once.
 * @returns {Row | false | undefined}
 */
function rowOf(m, lastFailure) {
  const failure = m.error && m.error.type !== "aborted" ? m.error.message : "";
  /** @type {(title: string, text?: string) => Row} */
  const folded = (title, text) => ({ key: m.id, from: [title, text], draw: () => fold(title, text) });
  switch (m.type) {
    case "user":
      return m.text !== undefined && { key: m.id, from: [m.text], draw: () => promptOf(m, false) };
    case "assistant":
      if (m.retry) return note(m.id, `Trying again. ${m.retry.error?.message ?? ""}`);
      return failure !== "" && note(m.id, failure, "failure");
    case "synthetic":
    case "system":
      return folded(m.description ?? "Note to the model", m.text);
    case "compaction":
      if (m.status === "completed") return folded("Context summarised", m.summary);
      return note(m.id, m.status === "running" ? "Summarising the context" : `No summary was made. ${failure}`);
    case "agent-switched":
      return note(m.id, `Agent: ${m.agent}`);
    case "model-switched":
      return note(m.id, `Model: ${m.model?.id}`);
    case "location-switched":
      return note(m.id, `Moved to ${m.location?.directory}`);
    case "idle":
      if (m.outcome === "interrupted") return note(m.id, "Stopped");
      return m.outcome === "failed" && !lastFailure && note(m.id, failure || "The turn failed.", "failure");
  }
}
