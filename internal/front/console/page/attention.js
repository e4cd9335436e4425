// The first view: everything that needs a person. It keeps polling while another view is
// shown, because the other views use its count and its sessions' states.

/** @import { Part } from "./conversation.js" */
/** @import { Row } from "./dom.js" */
/** @import { Request, Status } from "./host.js" */
/** @import { FailedPlugin } from "./plugins.js" */
import { h, icon, Rows } from "./dom.js";
import { ago, badge, folder, sessionLink } from "./format.js";
import { get, poll } from "./host.js";
import { answerSender, formOf, permissionOf, recoveryCard, stateOf } from "./needs.js";
import { pluginRow } from "./plugins.js";
import { formCard, permissionCard } from "./requests.js";

/** Clicks are ignored for this many milliseconds after cards move, since they were aimed at another card. */
const clickGuardTime = 600;

export class Attention {
  /** @type {string[]} */
  #order = [];
  #rows = new Rows(h("div", "needs"));
  #more = h("p", "hint");
  #emptyState = h(
    "div",
    { className: "calm", hidden: true },
    icon("completed"),
    h("h2", {}, "Nothing needs you"),
    h("p", "hint", "Approvals, questions, holds, stuck cancels, spent budgets and failed plugins appear here."),
  );
  /** @type {Map<string, Part | undefined>} The calls that open requests are about. */
  #calls = new Map();
  #refresh;
  #answers = answerSender(() => this.#refresh());

  element = h("div", "page", h("h1", { tabIndex: -1 }, "Needs you"), this.#emptyState, this.#rows.element, this.#more);
  /** @type {Map<string, string>} The need of each session that is listed. */
  states = new Map();

  /**
   * @param {HTMLElement} problem
   * @param {(total: number) => void} counted
   */
  constructor(problem, counted) {
    this.#refresh = poll({ period: 2000, signal: new AbortController().signal, problem }, async () => {
      /** @type {{sessions: Status[], more: number, plugins?: FailedPlugin[]}} */
      const { sessions, more, plugins = [] } = (await get("api/troupe/attention")).data;
      await this.#findCalls(sessions.flatMap((s) => s.requests ?? []).filter((r) => !r.questions && !r.preview));
      this.states = new Map(sessions.map((s) => [s.info.id, stateOf(s)]));
      this.#arrange([...plugins.map(pluginRow), ...sessions.flatMap((s) => this.#rowsOf(s))]);
      for (const time of this.element.querySelectorAll("time")) time.textContent = ago(Date.parse(time.dateTime));
      const total = sessions.length + more + plugins.length;
      this.#emptyState.hidden = total > 0;
      this.#more.textContent = more > 0 ? `${more} more will appear as these are settled.` : "";
      counted(total);
    });
  }

  /**
   * Puts new cards last, so that none takes the place of one that is being read.
   * @param {Row[]} rows
   */
  #arrange(rows) {
    const before = this.#order;
    /** @param {Row} row */
    const place = (row) => (before.includes(row.key) ? before.indexOf(row.key) : before.length);
    this.#rows.show(rows.sort((a, b) => place(a) - place(b)));
    this.#order = rows.map((row) => row.key);
    const moved = before.some((key, i) => i < this.#order.length && key !== this.#order[i]);
    if (!moved) return;
    const { classList } = this.#rows.element;
    classList.add("settling");
    setTimeout(() => classList.remove("settling"), clickGuardTime);
  }

  /**
   * Loads the tool calls of approvals that have no preview. One stored in format 1 names only
   * a command's pieces or a file, so its card shows the call instead.
   * @param {Request[]} requests
   */
  async #findCalls(requests) {
    const calls = new Map();
    for (const { id, session, message, call } of requests) {
      /** @type {(reply: {data: {content?: Part[]}}) => Part | undefined} */
      const pick = ({ data }) => data.content?.find((part) => part.id === call);
      const path = `api/session/${session}/message/${message}`;
      calls.set(id, this.#calls.get(id) ?? (await get(path).then(pick, () => undefined)));
    }
    this.#calls = calls;
  }

  /** @type {(status: Status) => Row[]} */
  #rowsOf(status) {
    const { id, title, parent, directory, updated } = status.info;
    /** @type {(key: string, state: string, from: unknown, card: () => HTMLElement | undefined) => Row} */
    const row = (key, state, from, card) => ({
      key,
      from: [title, state, from],
      draw: () => {
        const when = h("time", { dateTime: new Date(updated).toISOString() });
        const where = h("small", { title: directory }, `${folder(directory)} · `, when);
        return h("article", "need", h("header", {}, badge(state), sessionLink(id, title), where), card());
      },
    });
    if (!status.requests) return [row(id, stateOf(status), status.reason, () => recoveryCard(status, this.#refresh))];
    return status.requests.map((r) => {
      if (r.questions) return row(r.id, "question", "", () => formCard(formOf(r), !!parent, this.#answers));
      const call = this.#calls.get(r.id);
      return row(r.id, "approval", call, () => permissionCard(permissionOf(r), call, !!parent, this.#answers));
    });
  }
}
