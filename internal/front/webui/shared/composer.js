// The message field, with its Send and Stop buttons. The draft survives a reload, and is
// cleared only once the host has accepted it.

import { attempt, h, iconButton, messageOf, problemLine } from "./dom.js";

export class Composer {
  #key;
  #actions;
  #reachable = false;
  #sending = false;
  #problem = problemLine();
  #text = h("textarea", { rows: 1, placeholder: "Message", ariaLabel: "Message", dir: "auto" });
  #send = iconButton("send", "Send", () => this.#submit());
  #stop = iconButton("stop", "Stop", () => attempt(this.#stop, this.#problem, this.#actions.stop));

  element = h("footer", {}, this.#problem, h("div", "composer", this.#text, this.#stop, this.#send));

  /**
   * @param {string} sessionId
   * @param {{send: (text: string) => Promise<unknown>, stop: () => Promise<unknown>}} actions
   */
  constructor(sessionId, actions) {
    this.#key = `draft ${sessionId}`;
    this.#actions = actions;
    this.#text.value = sessionStorage.getItem(this.#key) ?? "";
    this.#text.addEventListener("input", () => this.#edited());
    this.#text.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      // A phone has no Shift-Enter, so there Enter starts a new line.
      if (matchMedia("(pointer: coarse)").matches) return;
      event.preventDefault();
      this.#submit();
    });
    // The field keeps the focus, and so a phone keeps its keyboard up.
    this.#send.addEventListener("mousedown", (event) => event.preventDefault());
    requestAnimationFrame(() => this.#edited());
  }

  /** @type {(reachable: boolean, working: boolean) => void} */
  update(reachable, working) {
    this.#reachable = reachable;
    this.#stop.hidden = !working;
    this.#updateSendButton();
  }

  #updateSendButton() {
    this.#send.disabled = !this.#reachable || this.#sending || !this.#text.value.trim();
  }

  #edited() {
    const { value, style } = this.#text;
    if (value) sessionStorage.setItem(this.#key, value);
    else sessionStorage.removeItem(this.#key);
    style.height = "auto";
    style.height = `${this.#text.scrollHeight + 2}px`;
    this.#updateSendButton();
  }

  async #submit() {
    if (this.#send.disabled) return;
    const text = this.#text.value;
    this.#sending = true;
    this.#problem.textContent = "";
    this.#updateSendButton();
    try {
      await this.#actions.send(text.trim());
      // What was typed meanwhile stays.
      if (this.#text.value.startsWith(text)) this.#text.value = this.#text.value.slice(text.length);
    } catch (error) {
      this.#problem.textContent = messageOf(error);
    }
    this.#sending = false;
    this.#edited();
  }
}
