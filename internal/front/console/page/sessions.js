// The list of sessions. It holds one page, however many the host has.

/** @import { Row } from "./dom.js" */
import { h, problemLine, Rows } from "./dom.js";
import { ago, badge, count, dollars, folder, sessionLink } from "./format.js";
import { get, poll } from "./host.js";

const pageSize = 50;
const searchDelay = 200;

/** The search outlives the view, so it is still there when the user comes back. */
let lastSearch = "";

export class Sessions {
  #needs;
  #closed;
  #query = new AbortController();
  #searchTimer = 0;
  /** @type {string[]} The cursors that have led to this page. */
  #cursors = [];
  #next = "";
  #rows = new Rows(h("tbody"));
  #problem = problemLine();
  #note = h("p", { className: "hint", role: "status" });
  #search = h("input", { type: "search", placeholder: "Search titles, or paste an id", ariaLabel: "Search" });
  #newer = h("button", { onclick: () => this.#loadPage(this.#cursors.slice(0, -1)) }, "Newer");
  #older = h("button", { onclick: () => this.#loadPage([...this.#cursors, this.#next]) }, "Older");

  element = h(
    "div",
    "page",
    h("div", "heading", h("h1", { tabIndex: -1 }, "Sessions"), this.#search),
    this.#problem,
    h(
      "table",
      "list sessions",
      h(
        "thead",
        {},
        h("tr", {}, ...["Session", "State", "Folder", "Tokens", "Cost", "Updated"].map((t) => h("th", {}, t))),
      ),
      this.#rows.element,
    ),
    h("div", "pager", this.#note, this.#newer, this.#older),
  );

  /**
   * @param {() => Map<string, string>} needs
   * @param {AbortSignal} closed
   */
  constructor(needs, closed) {
    this.#needs = needs;
    this.#closed = closed;
    this.#search.value = lastSearch;
    this.#search.addEventListener("input", () => {
      lastSearch = this.#search.value.trim();
      this.#query.abort(); // This also stops the search on the host.
      this.#note.textContent = "Searching…";
      clearTimeout(this.#searchTimer);
      this.#searchTimer = setTimeout(() => this.#loadPage([]), searchDelay);
    });
    this.#loadPage([]);
  }

  /** @param {string[]} cursors */
  #loadPage(cursors) {
    this.#cursors = cursors;
    this.#query.abort();
    this.#query = new AbortController();
    this.#newer.disabled = cursors.length === 0;
    this.#older.disabled = true;
    this.#note.textContent = lastSearch ? "Searching…" : "Loading…";
    const signal = AbortSignal.any([this.#closed, this.#query.signal]);
    poll({ period: 2000, signal, problem: this.#problem }, async () => this.#show(await this.#read(signal)));
  }

  /** @param {AbortSignal} signal */
  async #read(signal) {
    if (/^ses_\w+$/.test(lastSearch)) return { data: [(await get(`api/session/${lastSearch}`, signal)).data] };
    const cursor = this.#cursors.at(-1);
    const query = new URLSearchParams(cursor ? { cursor } : { search: lastSearch });
    return get(`api/session?limit=${pageSize}&${query}`, signal);
  }

  /** @param {{data: any[], cursor?: {next?: string}}} page */
  #show({ data, cursor }) {
    // A row that moves or is drawn anew would lose the keyboard's place.
    const focused = this.#rows.element.querySelector("a:focus")?.getAttribute("href");
    this.#rows.show(data.map((s) => this.#rowOf(s)));
    for (const link of this.#rows.element.querySelectorAll("a")) {
      if (link.getAttribute("href") === focused) link.focus({ preventScroll: true });
    }
    this.#next = cursor?.next ?? "";
    this.#older.disabled = data.length < pageSize;
    const first = this.#cursors.length * pageSize;
    const note = data.length > 0 ? `${first + 1}–${first + data.length}, by last update` : this.#emptyNote();
    if (this.#note.textContent !== note) this.#note.textContent = note;
  }

  #emptyNote() {
    if (this.#cursors.length > 0) return "There are no more.";
    return lastSearch ? "No title holds that." : "There are no sessions yet.";
  }

  /** @type {(session: any) => Row} */
  #rowOf({ id, title, parentID, location, tokens, cost, time, outcome }) {
    const state = this.#needs().get(id) ?? (time.busy > (time.idle ?? 0) ? "running" : (outcome ?? "new"));
    const used = tokens.input + tokens.output + tokens.reasoning + tokens.cache.read + tokens.cache.write;
    const cells = [folder(location.directory), count(used), dollars(cost), ago(time.updated)];
    const draw = () =>
      h(
        "tr",
        {},
        h("td", {}, sessionLink(id, title), parentID && h("small", {}, " subagent")),
        h("td", {}, badge(state)),
        ...cells.map((text) => h("td", {}, text)),
      );
    return { key: id, from: [title, state, cells], draw };
  }
}
