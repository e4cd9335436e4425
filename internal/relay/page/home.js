// The list of hosts and their sessions.

/** @import { Row } from "./dom.js" */
/** @import { Claim, Host } from "./roster.js" */
/** @import { App } from "./app.js" */
import { openCreate } from "./create.js";
import { h, icon, iconButton, Rows } from "./dom.js";
import { titleOf } from "./roster.js";
import { openSheet } from "./sheet.js";

/** The label of each status other than idle, the most urgent first. */
const statuses = new Map([
  ["permission", "Needs approval"],
  ["question", "Has a question"],
  ["retry", "Retrying"],
  ["busy", "Working"],
]);
const urgency = [...statuses.keys()].reverse();

/** With more sessions than this, there is a field to search them. */
const fewSessions = 8;

export class Home {
  #app;
  #rows = new Rows(h("div", "list"));
  #search = h("input", {
    type: "search",
    placeholder: "Search",
    ariaLabel: "Search sessions",
    oninput: () => this.update(),
  });
  #scroller = h("main", "scroller", h("div", "column", this.#search, this.#rows.element));
  #scrollTop = 0;

  /** @param {App} app */
  constructor(app) {
    this.#app = app;
    const signOut = () => h("button", { className: "danger", onclick: () => app.signOut("") }, "Sign out");
    this.header = h(
      "header",
      "home",
      h("img", { src: "icon.svg", alt: "" }),
      h("h1", {}, "Troupe"),
      iconButton("more", "Menu", () => openSheet(location.host, signOut())),
    );
    this.content = [this.#scroller];
  }

  enter() {
    this.update();
    this.#scroller.scrollTop = this.#scrollTop;
  }

  leave() {
    this.#scrollTop = this.#scroller.scrollTop;
  }

  update() {
    document.title = "Troupe";
    this.#search.hidden = this.#app.roster.sessions.size <= fewSessions && !this.#search.value;
    this.#rows.show([...this.#list()]);
  }

  /** @returns {Generator<Row>} */
  *#list() {
    const { known, hosts, sessions } = this.#app.roster;
    if (known && hosts.size === 0) yield { key: "none", from: [], draw: noHosts };
    const query = this.#search.value.trim().toLowerCase();
    for (const [id, host] of hosts) {
      yield { key: `host ${id}`, from: [host], draw: () => this.#host(host) };
      const claims = [...sessions.values()]
        .filter((claim) => claim.connectionId === id && titleOf(claim.title).toLowerCase().includes(query))
        .sort((a, b) => urgency.indexOf(b.status) - urgency.indexOf(a.status));
      for (const claim of claims) yield { key: `session ${claim.id}`, from: [claim], draw: () => sessionLink(claim) };
      if (claims.length === 0) {
        const text = query ? "No session matches." : "No sessions yet.";
        yield { key: `empty ${id}`, from: [text], draw: () => h("p", "vacant", text) };
      }
    }
  }

  /** @param {Host} host */
  #host({ connectionId, name, projectName }) {
    const onclick = () => openCreate(this.#app.link, { connectionId }, {}, (created) => this.#app.open(created));
    return h(
      "div",
      "host",
      h("h2", {}, h("span", {}, projectName || "Host"), h("small", {}, name)),
      h("button", { className: "primary", ariaLabel: "New session", onclick }, icon("plus"), "New"),
    );
  }
}

/** @param {Claim} claim */
function sessionLink({ id, title, status, gitBranch }) {
  const label = statuses.get(status);
  return h(
    "a",
    { className: "session", href: `#${encodeURIComponent(id)}` },
    h(
      "div",
      {},
      h("b", {}, titleOf(title)),
      h(
        "small",
        {},
        h("span", `status ${label ? status : ""}`, label ?? "Idle"),
        gitBranch && h("span", {}, gitBranch),
      ),
    ),
    icon("next"),
  );
}

function noHosts() {
  const address = new URL(".", location.href).href.replace(/\/$/, "");
  return h(
    "div",
    "welcome stack",
    h("h2", {}, "No host is connected"),
    h("p", {}, "Run this in your project, on the machine that has the code. It shows up here at once."),
    h("pre", {}, `TROUPE_RELAY_TOKEN=… troupe serve \\\n  --relay ${address}`),
  );
}
