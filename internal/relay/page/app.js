// The page's entry point. It signs the user in, and picks the view from the URL's fragment.

/** @import { Created } from "./create.js" */
import { attempt, h, problemLine } from "./dom.js";
import { Home } from "./home.js";
import { call, Link } from "./link.js";
import { Roster } from "./roster.js";
import { SessionView } from "./session.js";
import { closeSheet, field } from "./sheet.js";

const tokenKey = `troupe token ${location.pathname}`;

export class App {
  #lifetime = new AbortController();
  #banner = h("p", { className: "banner", role: "status" });
  #home;
  /** @type {Home | SessionView | undefined} */
  #view;
  /** @type {Created | undefined} */
  #created;
  #hasDialed = false;

  /** @param {string} token */
  constructor(token) {
    this.link = new Link(token, {
      frame: (frame) => {
        if (frame.type === "system") this.roster.apply(frame.event, frame.data);
        else if (this.#view instanceof SessionView) this.#view.receive(frame);
      },
      changed: () => {
        this.#hasDialed = true;
        this.#update();
      },
      revoked: () => this.signOut("The relay no longer accepts that token."),
    });
    this.roster = new Roster(this.link, () => this.#update());
    this.#home = new Home(this);
    addEventListener("hashchange", () => this.#route(), this.#lifetime);
    this.#route();
  }

  home() {
    location.hash = "";
  }

  /** @param {Created} created */
  open(created) {
    this.#created = created;
    location.hash = encodeURIComponent(created.id);
  }

  /** @param {string} reason */
  signOut(reason) {
    this.#lifetime.abort();
    this.#view?.leave();
    this.#view = undefined;
    this.link.close();
    localStorage.removeItem(tokenKey);
    sessionStorage.clear();
    signIn(reason);
  }

  #route() {
    // Unlike decodeURIComponent, this does not throw on a malformed fragment.
    const id = new URLSearchParams(`id=${location.hash.slice(1)}`).get("id");
    const usedDefaults = this.#created?.id === id && this.#created.usedDefaults;
    const notice = usedDefaults ? "The host is too old for those choices, and used its defaults." : "";
    closeSheet();
    this.#view?.leave();
    this.#view = id ? new SessionView(this, id, notice) : this.#home;
    document.body.replaceChildren(this.#view.header, this.#banner, ...this.#view.content);
    this.#view.enter();
    this.#update();
  }

  #update() {
    this.#view?.update();
    const warning = this.#view instanceof SessionView ? this.#view.warning : "";
    const text = this.#hasDialed && !this.link.up ? "Reconnecting…" : warning;
    // A screen reader announces every write, so write only when the text changes.
    if (this.#banner.textContent !== text) this.#banner.textContent = text;
  }
}

/** @param {string} reason */
function signIn(reason) {
  const input = h("input", {
    type: "password",
    autocomplete: "current-password",
    placeholder: "trp_…",
    required: true,
  });
  const submit = h("button", "primary", "Sign in");
  const problem = problemLine();
  problem.textContent = reason;
  const form = h(
    "form",
    "sign-in stack",
    h("img", { src: "icon.svg", alt: "" }),
    h("h1", {}, "Troupe"),
    h("p", {}, "Start, steer and stop your sessions."),
    field("Token", input),
    problem,
    submit,
    h("p", "hint", "Get one with ", h("code", {}, "troupe relay issue"), "."),
  );
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(submit, problem, async () => {
      const token = input.value.trim();
      if (!/^[!-~]+$/.test(token)) throw new Error("That is not a token.");
      await call(token, "user");
      localStorage.setItem(tokenKey, token);
      new App(token);
    });
  });
  document.title = "Troupe";
  document.body.replaceChildren(form);
}

const token = localStorage.getItem(tokenKey);
if (token) new App(token);
else signIn("");
