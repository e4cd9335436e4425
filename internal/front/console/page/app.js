// The frame around the views: the top bar, routing and keyboard shortcuts.

import { account } from "./account.js";
import { Attention } from "./attention.js";
import { Charts } from "./charts.js";
import { h, problemLine } from "./dom.js";
import { Session } from "./session.js";
import { Sessions } from "./sessions.js";

const problem = problemLine();
const total = h("span", { className: "count", hidden: true });
const tabs = [h("a", { href: "#/" }, "Needs you", total), h("a", { href: "#/sessions" }, "Sessions")];
const nav = h("nav", {}, ...tabs);
const main = h("main");
const attention = new Attention(problem, (n) => {
  total.textContent = String(n);
  total.hidden = n === 0;
  document.title = n > 0 ? `(${n}) Troupe` : "Troupe";
});
/** @type {Charts | undefined} Only an admin may read what they show. */
let charts;
let view = new AbortController();

/** @type {(signal: AbortSignal) => [tab: number, element: HTMLElement]} */
function open(signal) {
  const [, name, id = ""] = location.hash.split("/");
  // An id goes into the paths of requests, so a link must not smuggle another path in.
  if (name === "session" && /^ses[\w-]*$/.test(id)) return [1, new Session(id, signal).element];
  if (name === "sessions") return [1, new Sessions(() => attention.states, signal).element];
  return name === "charts" && charts ? [2, charts.element] : [0, attention.element];
}

function route() {
  view.abort();
  view = new AbortController();
  const [current, element] = open(view.signal);
  for (const [i, tab] of tabs.entries()) tab.ariaCurrent = i === current ? "page" : null;
  main.replaceChildren(element);
  element.querySelector("h1")?.focus();
}

/** @param {number} tab */
function showTab(tab) {
  if (!tabs[tab]) return;
  history.pushState(null, "", tabs[tab]?.href);
  route();
}

/**
 * Moves the focus among the view's sessions.
 * @param {number} by
 */
function moveFocus(by) {
  const links = [...main.querySelectorAll("a")].filter((link) => link.closest("article, tr"));
  const at = links.findIndex((link) => link.closest("article, tr")?.contains(document.activeElement));
  links[Math.max(at + by, 0)]?.focus();
}

/** @type {Record<string, () => void>} */
const keys = {
  1: () => showTab(0),
  2: () => showTab(1),
  3: () => showTab(2),
  j: () => moveFocus(1),
  k: () => moveFocus(-1),
  i: () => main.querySelector("textarea")?.focus(),
  "/"() {
    if (location.hash !== "#/sessions") showTab(1);
    main.querySelector("input")?.select();
  },
};

/** @type {Record<string, () => void>} */
const keysWhileTyping = {
  Escape: () => main.querySelector("h1")?.focus(),
};

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const typing = document.activeElement?.matches("textarea, [type=text], [type=search]");
  const action = (typing ? keysWhileTyping : keys)[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});
addEventListener("hashchange", route);

/** @param {import("./account.js").Me} me */
function fitTo(me) {
  if (me.role !== "admin") return;
  charts = new Charts();
  tabs.push(h("a", { href: "#/charts" }, "Charts"));
  nav.replaceChildren(...tabs);
  if (location.hash === "#/charts") route();
}

const hints = Object.entries({ "1 2 3": "views", "/": "search", "j k": "move" });
document.body.append(
  h(
    "header",
    "bar",
    h("b", {}, h("img", { src: "console/icon.svg", alt: "" }), "Troupe"),
    nav,
    problem,
    h("small", "keys", ...hints.flatMap(([key, does]) => [h("kbd", {}, key), does])),
    account(problem, fitTo),
  ),
  main,
);
route();
