// Load, latency, spend and nodes. The host keeps no history of them, so the page
// collects its own from the time it is opened.

/** @import { Point } from "./chart.js" */
import { chart } from "./chart.js";
import { h, problemLine } from "./dom.js";
import { badge, count, dollars, seconds } from "./format.js";
import { get, poll, request } from "./host.js";
import { Reading } from "./metrics.js";

const period = 2000;
const maxPoints = 900;
/** Rates and quantiles are taken over this many readings. */
const windowReadings = 10;

/**
 * @typedef {{address: string, state: string, voter: boolean, sessions: number}} Member
 * @typedef {{self: string, quorum: boolean, nodes: Member[]}} Cluster
 *
 * @typedef {object} Spec
 * @property {string} title
 * @property {string[]} lines
 * @property {(n: number) => string} format
 * @property {(now: Reading, before: Reading, cluster: Cluster) => number[]} values
 */

/** @type {(title: string, name: string) => Spec} */
const latency = (title, name) => ({
  title,
  lines: ["median", "95th percentile"],
  format: seconds,
  values: (now, before) => [0.5, 0.95].map((q) => now.quantile(before, name, q)),
});

/** @type {Spec[]} */
const specs = [
  {
    title: "Sessions",
    lines: ["running", "waiting"],
    format: count,
    values: (now) => ["running", "waiting"].map((state) => now.sum("sessions_active", `state="${state}"`)),
  },
  {
    title: "Turns a minute",
    lines: ["succeeded", "failed"],
    format: count,
    values: (now, before) => ["succeeded", "failed"].map((o) => now.perMinute(before, "turns_total", `outcome="${o}"`)),
  },
  {
    title: "Nodes",
    lines: ["up", "other"],
    format: count,
    values(_now, _before, { nodes }) {
      const up = nodes.filter((node) => node.state === "up").length;
      return nodes.length === 0 ? [1, 0] : [up, nodes.length - up];
    },
  },
  latency("Prompt to disk", "admission_seconds"),
  latency("Model’s first text", "model_first_token_seconds"),
  latency("Whole turn", "turn_seconds"),
  {
    title: "Spend since the host started",
    lines: ["in all"],
    format: dollars,
    values: (now) => [now.sum("cost_dollars_total")],
  },
  {
    title: "Spend a minute",
    lines: ["all models"],
    format: dollars,
    values: (now, before) => [now.perMinute(before, "cost_dollars_total")],
  },
  {
    title: "Tokens a minute",
    lines: ["of all kinds", "output"],
    format: count,
    values: (now, before) => ["", 'kind="output"'].map((kind) => now.perMinute(before, "tokens_total", kind)),
  },
];

export class Charts {
  /** @type {Reading[]} */
  #readings = [];
  #charts = specs.map((spec) => ({ spec, points: /** @type {Point[]} */ ([]) }));
  #grid = h("div", "charts");
  #scope = h("p", "hint");
  #nodes = h("div");
  #problem = problemLine();

  element = h(
    "div",
    "page",
    h("div", "heading", h("h1", { tabIndex: -1 }, "Charts"), this.#scope),
    this.#problem,
    this.#nodes,
    this.#grid,
  );

  constructor() {
    poll({ period, signal: new AbortController().signal, problem: this.#problem }, () => this.#read());
  }

  async #read() {
    /** @type {Cluster} */
    const cluster = (await get("api/troupe/cluster")).data;
    const now = new Reading(await (await request("metrics")).text());
    this.#readings = [...this.#readings.slice(-windowReadings), now];
    for (const { spec, points } of this.#charts) {
      points.push({ time: now.time, values: spec.values(now, this.#readings[0] ?? now, cluster) });
      if (points.length > maxPoints) points.shift();
    }
    this.#grid.replaceChildren(...this.#charts.map(({ spec, points }) => chart(spec, points)));
    this.#scope.textContent = `${cluster.self ? `The node ${cluster.self}` : "This host"}, since the page was opened`;
    this.#nodes.replaceChildren(...(cluster.nodes.length > 0 ? nodesOf(cluster) : []));
  }
}

/** @param {Cluster} cluster */
function nodesOf({ nodes, quorum }) {
  const maxSessions = Math.max(1, ...nodes.map((node) => node.sessions));
  /** @type {(node: Member) => HTMLElement} */
  const row = ({ address, state, voter, sessions }) => {
    const load = h("meter", { max: maxSessions, value: sessions, ariaLabel: "Share of the load" });
    const cells = [address, badge(state), voter ? "voter" : "worker", String(sessions), load];
    return h("tr", {}, ...cells.map((cell) => h("td", {}, cell)));
  };
  const head = h("tr", {}, ...["Node", "State", "Role", "Sessions at work", "Load"].map((t) => h("th", {}, t)));
  return [
    h("p", "problem", !quorum && "This node has no quorum, so what it says of the others may be out of date."),
    h("table", "list", h("thead", {}, head), h("tbody", {}, ...nodes.map(row))),
  ];
}
