// A session's journal, newest first, with what went wrong standing out.

/** @import { Entry } from "./host.js" */
import { h, Rows } from "./dom.js";
import { clock, seconds } from "./format.js";
import { request } from "./host.js";

/** Only this many of the latest events are read and kept. */
const maxEntries = 2000;

/** @typedef {[title: string, detail?: string, tone?: string]} Line */

/** @type {(failure: {message: string} | undefined) => string} */
const failureText = (failure) => failure?.message ?? "";

/** @type {Record<string, (data: any) => Line | false | undefined>} Other events are shown only on request. */
const lines = {
  created: () => ["Created"],
  "inbox.admitted": (d) => [d.kind ? `Input: ${d.kind}` : "Prompt", d.input.text?.slice(0, 120)],
  "execution.started": (d) => ["Turn started", d.node && `on ${d.node}`, "accent"],
  "execution.ended": (d) => [`Turn ${d.outcome}`, "", { succeeded: "good", failed: "bad" }[String(d.outcome)]],
  "tool.called": (d) => [`Called ${d.call.tool}`],
  "tool.settled": (d) => d.result.failure && ["Call failed", failureText(d.result.failure).slice(0, 200), "warn"],
  "retry.scheduled": (d) => [`Attempt ${d.attempt} planned`, failureText(d.failure), "warn"],
  "model.fallback": (d) => ["Fell back", `to ${d.to.provider}/${d.to.id}`, "warn"],
  "request.asked": (d) => [d.questions ? "Asked a question" : `Asked to allow ${d.action}`, "", "warn"],
  "request.answered": (d) => ["Answered", d.answer.decision],
  "delegation.started": (d) => ["Subagent started", d.title],
  "compaction.ended": (d) => [d.failure ? "No summary was made" : "Context summarised", failureText(d.failure)],
  "revert.committed": () => ["Messages undone"],
  "budget.paused": (d) => ["Paused by a budget", d.unpriced ? "a model has no price" : d.limit, "warn"],
  "budget.unpaused": () => ["The budget has room again"],
  "seat.queued": (d) => ["Queued", `the limit on running sessions is ${d.limit}`],
  "seat.taken": () => ["Its turn has come"],
  cancelling: () => ["Cancel requested", "", "warn"],
  cancelled: ({ receipt: r }) => [
    "Cancelled",
    `Stopped in ${seconds((r.joined - r.requested) / 1000)}. Processes ended: ${r.processes ?? 0}.`,
    "warn",
  ],
  suspended: () => ["The host shut down", "", "warn"],
  recovered: (d) => [d.crash ? "Recovered from a crash" : "Taken up again", d.node && `on ${d.node}`, d.crash && "bad"],
  held: (d) => [`Held: ${d.state}`, d.reason, "bad"],
  resumed: (d) => [d.unasked ? "Resumed by policy" : "Resumed", "", "accent"],
};

/** @typedef {{seq: number, time: number, type: string, line?: Line, owner?: Line}} TimelineEntry */

export class Timeline {
  #id;
  /** @type {TimelineEntry[]} An event's data may be large, so only its lines are kept. */
  #entries = [];
  #node = "";
  #rows = new Rows(h("ol", { className: "timeline", ariaLabel: "Timeline" }));
  #showAll = h("input", { type: "checkbox", onchange: () => this.#draw() });
  #truncatedHint = h("p", { className: "hint", hidden: true }, "Earlier events are in troupe session log.");

  element = h(
    "section",
    {},
    h("div", "heading", h("h2", {}, "Journal"), h("label", "hint", this.#showAll, " Every event")),
    this.#rows.element,
    this.#truncatedHint,
  );

  /** @param {string} id */
  constructor(id) {
    this.#id = id;
  }

  /**
   * @param {number} seq The session's latest event.
   * @param {AbortSignal} signal
   */
  async catchUp(seq, signal) {
    const after = Math.max(this.#entries.at(-1)?.seq ?? -1, seq - maxEntries);
    if (after >= seq) return;
    const log = await request(`api/troupe/session/${this.#id}/log${after < 0 ? "" : `?after=${after}`}`, { signal });
    for (const line of (await log.text()).split("\n")) {
      if (line.startsWith("data: ")) this.#add(JSON.parse(line.slice("data: ".length)));
    }
    this.#entries = this.#entries.slice(-maxEntries);
    this.#truncatedHint.hidden = this.#entries[0]?.seq === 0;
    this.#draw();
  }

  /** @param {Entry} entry */
  #add({ seq, time, type, data }) {
    if (type === "log.synced") return;
    const node = data?.node ?? this.#node;
    /** @type {Line | undefined} */
    const owner = this.#node && node !== this.#node ? ["New owner", `${this.#node} → ${node}`, "accent"] : undefined;
    this.#node = node;
    this.#entries.push({ seq, time, type, owner, line: lines[type]?.(data) || undefined });
  }

  #draw() {
    const rows = this.#entries.flatMap(({ seq, time, type, line, owner }) =>
      [owner, line ?? (this.#showAll.checked ? [type] : undefined)].flatMap((shown, i) => {
        if (!shown) return [];
        const [title, detail, tone] = shown;
        const when = () => h("time", { title: `Event ${seq}, ${new Date(time).toISOString()}` }, clock(time));
        const draw = () => h("li", tone || "", h("b", {}, title), when(), detail && h("small", {}, detail));
        return [{ key: `${seq} ${i}`, from: [], draw }];
      }),
    );
    this.#rows.show(rows.reverse());
  }
}
