// Dialogs that rise from the bottom, where they are easy to reach on a phone.

/** @import { Child } from "./dom.js" */
import { attempt, h, problemLine } from "./dom.js";

/** @type {(title: string, ...content: Child[]) => HTMLDialogElement} */
export function openSheet(title, ...content) {
  closeSheet();
  const sheet = h("dialog", { ariaLabel: title }, h("div", "stack", h("h2", {}, title), ...content));
  sheet.addEventListener("click", ({ target }) => {
    // The target is the dialog itself only for a click on its backdrop.
    if (target === sheet) sheet.close();
  });
  sheet.addEventListener("close", () => sheet.remove());
  document.body.append(sheet);
  sheet.showModal();
  return sheet;
}

export const closeSheet = () => document.querySelector("dialog")?.remove();

/**
 * Opens a form that closes once its action has worked.
 * @param {string} title
 * @param {Child[]} fields
 * @param {HTMLButtonElement} submit
 * @param {() => Promise<unknown>} action
 */
export function openForm(title, fields, submit, action) {
  const problem = problemLine();
  const cancel = h("button", { type: "button", onclick: () => sheet.close() }, "Cancel");
  const form = h("form", "stack", ...fields, problem, h("div", "actions", cancel, submit));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(submit, problem, () => action().then(() => sheet.close()));
  });
  const sheet = openSheet(title, form);
}

/** @type {(label: string, control: HTMLElement) => HTMLElement} */
export function field(label, control) {
  control.ariaLabel = label;
  return h("label", "field", h("span", {}, label), control);
}
