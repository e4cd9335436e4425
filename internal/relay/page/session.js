// One session: its transcript, its composer and its menu.

/** @import { App } from "./app.js" */
/** @import { Frame } from "./link.js" */
import { Composer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { openCreate } from "./create.js";
import { h, iconButton } from "./dom.js";
import { applyLegacy } from "./legacy.js";
import { refused } from "./link.js";
import { titleOf } from "./roster.js";
import { field, openForm, openSheet } from "./sheet.js";
import { Transcript } from "./transcript.js";

const maxTitle = 200;
/** How long to wait for the session's history. Some hosts never send it. */
const historyTimeout = 4000;

export class SessionView {
  #app;
  #id;
  #conversation;
  #transcript;
  #composer;
  #title = h("h1");
  #subtitle = h("small");
  #loaded = false;
  #historyTimedOut = false;
  #timer = 0;
  /** What the app shows under the header while the relay is connected. */
  warning = "";

  /**
   * @param {App} app
   * @param {string} id
   * @param {string} notice
   */
  constructor(app, id, notice) {
    this.#app = app;
    this.#id = id;
    this.notice = notice;
    this.#conversation = new Conversation(id);
    this.#transcript = new Transcript(this.#conversation, {
      permit: (request, reply) => this.#command("permission_respond", { requestID: request.id, reply }),
      answer: (form, answers) => this.#command("question_reply", { requestID: form.id, answers }),
      dismiss: (form) => this.#command("question_reject", { requestID: form.id }),
    });
    this.#composer = new Composer(id, { send: (text) => this.#send(text), stop: () => this.#command("interrupt", {}) });
    this.header = h(
      "header",
      {},
      iconButton("back", "Back", () => app.home()),
      h("div", {}, this.#title, this.#subtitle),
      iconButton("more", "Menu", () => this.#openMenu()),
    );
    this.content = [this.#transcript.element, this.#composer.element];
  }

  enter() {
    this.#app.link.watch(this.#id);
    this.#timer = setTimeout(() => {
      this.#historyTimedOut = true;
      this.update();
    }, historyTimeout);
  }

  leave() {
    clearTimeout(this.#timer);
    this.#app.link.watch("");
  }

  /** @param {Frame} frame */
  receive({ sessionId, parentSessionId, event, data }) {
    if (sessionId !== this.#id && parentSessionId !== this.#id) return;
    if (event === "session.status") {
      // Kilo's host tells the relay only with its next heartbeat, up to 10 s later.
      this.#app.roster.amend(data.sessionID, { status: data.status.type });
    } else if (event !== "troupe.snapshot") {
      const wasLegacy = applyLegacy(this.#conversation, event, data);
      if (!wasLegacy) this.#conversation.apply(event, data);
    } else if (sessionId === this.#id) {
      this.#conversation.load(data);
      this.#loaded = true;
    }
    this.update();
  }

  update() {
    const { link, roster } = this.#app;
    const claim = roster.sessions.get(this.#id);
    // The relay drops a session when its host disconnects, so keep the title for that time.
    if (claim) this.#conversation.session.title = claim.title;
    const title = this.#loaded || claim ? titleOf(this.#conversation.session.title) : "";
    const { agent, model } = this.#conversation.lastRanWith();
    const project = claim && roster.hosts.get(claim.connectionId)?.projectName;
    document.title = title || "Troupe";
    this.#title.textContent = title;
    this.#subtitle.textContent = [project, agent, model?.id].filter(Boolean).join(" · ");
    this.warning = roster.known && !claim ? "This session’s host is offline, or the session has exited." : this.notice;

    const reachable = link.up && claim !== undefined;
    const working = reachable && claim.status !== "idle";
    this.#composer.update(reachable, working);
    this.#transcript.working = working;
    this.#transcript.placeholder = this.#placeholder(reachable);
    this.#transcript.update();
  }

  /** @param {boolean} reachable */
  #placeholder(reachable) {
    if (this.#loaded) return "Send a message to begin.";
    if (!reachable) return "";
    return this.#historyTimedOut ? "The host has sent no history. New messages appear here." : "Loading…";
  }

  /** @type {(command: string, data: object) => Promise<any>} */
  #command(command, data) {
    return this.#app.link.command(command, { sessionId: this.#id }, data);
  }

  /** @param {string} text */
  async #send(text) {
    this.#transcript.follow();
    const [, command, rest = ""] = /^\/(\S+)(?:\s+(.*))?$/s.exec(text) ?? [];
    try {
      if (command) return await this.#command("send_command", { protocolVersion: 1, command, arguments: rest });
    } catch (error) {
      // Text that starts with "/" may be a path and not a command. Send it as a message.
      if (!refused(error, "unknown slash command") && !refused(error, "CLI_UPGRADE_REQUIRED")) throw error;
    }
    return this.#command("send_message", { sessionID: this.#id, parts: [{ type: "text", text }] });
  }

  #openMenu() {
    const app = this.#app;
    const createSimilar = () =>
      openCreate(app.link, { sessionId: this.#id }, this.#conversation.lastRanWith(), (c) => app.open(c));
    openSheet(
      this.#title.textContent || "Session",
      h("button", { onclick: () => this.#openRename() }, "Rename"),
      h("button", { onclick: createSimilar }, "New session like this"),
      h("button", { className: "danger", onclick: () => this.#openExit() }, "Exit session"),
    );
  }

  #openRename() {
    const input = h("input", { type: "text", value: this.#title.textContent ?? "", maxLength: maxTitle });
    openForm("Rename", [field("Title", input)], h("button", "primary", "Save"), async () => {
      const title = input.value.trim();
      if (!title) throw new Error("Give it a title.");
      // A host registers a session only some time after it claims it.
      await this.#app.link.call("session", { sessionId: this.#id });
      await this.#app.link.call(`session/${encodeURIComponent(this.#id)}/rename-notify`, { title });
    });
    input.select();
  }

  #openExit() {
    const text = h("p", {}, "This stops its work and takes it off the relay. Its history stays on the host.");
    openForm("Exit this session?", [text], h("button", "danger", "Exit"), async () => {
      await this.#command("exit_cli", { protocolVersion: 1 });
      this.#app.home();
    });
  }
}
