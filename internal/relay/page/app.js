// The page's start: signing in, and the choice of view by the address's fragment.

/** @import { Created } from "./create.js" */
import { attempt, h, problemLine } from "./dom.js";
import { Home } from "./home.js";
import { call, Link } from "./link.js";
import { Roster } from "./roster.js";
import { SessionView } from "./session.js";
import { closeSheet, field } from "./sheet.js";

const tokenKey = `troupe token ${location.pathname}`;

export class App {
  #life = new AbortController();
  #banner = h("p", { className: "banner", role: "status" });
  #home;
  /** @type {Home | SessionView | undefined} */
  #view;
  /** @type {Created | undefined} */
  #created;
  #dialled = false;

  /** @param {string} token */
  constructor(token) {
    this.link = new Link(token, {
      frame: (frame) => {
        if (frame.type === "system") this.roster.apply(frame.event, frame.data);
        else if (this.#view instanceof SessionView) this.#view.receive(frame);
      },
      changed: () => {
        this.#dialled = true;
        this.#update();
      },
      revoked: () => this.signOut("The relay no longer accepts that token."),
    });
    this.roster = new Roster(this.link, () => this.#update());
    this.#home = new Home(this);
    addEventListener("hashchange", () => this.#route(), this.#life);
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
    this.#life.abort();
    this.#view?.leave();
    this.#view = undefined;
    this.link.close();
    localStorage.removeItem(tokenKey);
    sessionStorage.clear();
    signIn(reason);
  }

  #route() {
    // Unlike decodeURIComponent, this takes any fragment.
    const id = new URLSearchParams(`id=${location.hash.slice(1)}`).get("id");
    const bare = this.#created?.id === id && this.#created.bare;
    closeSheet();
    this.#view?.leave();
    this.#view = id
      ? new SessionView(this, id, bare ? "The host is too old for those choices, and used its defaults." : "")
      : this.#home;
    document.body.replaceChildren(this.#view.header, this.#banner, ...this.#view.content);
    this.#view.enter();
    this.#update();
  }

  #update() {
    this.#view?.update();
    const warning = this.#view instanceof SessionView ? this.#view.warning : "";
    const text = this.#dialled && !this.link.up ? "Reconnecting…" : warning;
    if (this.#banner.textContent !== text) this.#banner.textContent = text; // A screen reader says each write.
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
