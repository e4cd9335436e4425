// The cards on which a person answers an approval or a question.

/** @import { Field, Form, Part, Permission } from "./conversation.js" */
import { attempt, h, problemLine } from "./dom.js";
import { detailsOf } from "./preview.js";
import { literal } from "./prose.js";

/**
 * How a page sends answers. If sending fails, the card shows the error. The card
 * stays until an event reports that it was answered.
 * @typedef {object} Answers
 * @property {(request: Permission, reply: "once" | "always" | "reject") => Promise<unknown>} permit
 * @property {(form: Form, choices: string[][]) => Promise<unknown>} answer
 * @property {(form: Form) => Promise<unknown>} dismiss
 */

/** @type {(title: string, fromSubagent: boolean) => HTMLElement} */
const heading = (title, fromSubagent) => h("h2", {}, title, fromSubagent && h("small", {}, "Asked by a subagent"));

/** @param {string} label */
function card(label) {
  const controls = h("fieldset", { className: "request", ariaLabel: label });
  const problem = problemLine();
  /** @type {(text: string, className: string, action: () => Promise<unknown>) => HTMLElement} */
  const button = (text, className, action) =>
    h("button", { type: "button", className, onclick: () => attempt(controls, problem, action) }, text);
  return { controls, problem, button };
}

/** @type {(request: Permission, call: Part | undefined, fromSubagent: boolean, answers: Answers) => HTMLElement} */
export function permissionCard(request, call, fromSubagent, answers) {
  const { controls, problem, button } = card("Permission request");
  const always = request.save?.map(literal).join(", ");
  controls.append(
    heading(`Allow ${request.action}?`, fromSubagent),
    ...detailsOf(request, call),
    always
      ? h(
          "p",
          "hint",
          "“Always” allows ",
          always === "*" ? `every ${request.action}` : h("code", {}, always),
          " in this project.",
        )
      : "",
    problem,
    h(
      "div",
      "actions",
      button("Reject", "danger", () => answers.permit(request, "reject")),
      always && button("Always", "", () => answers.permit(request, "always")),
      !request.metadata?.tooLarge && button("Allow", "primary", () => answers.permit(request, "once")),
    ),
  );
  return controls;
}

/** @type {(form: Form, fromSubagent: boolean, answers: Answers) => HTMLElement} */
export function formCard(form, fromSubagent, answers) {
  const { controls, problem, button } = card("Question");
  const questions = form.fields.map((field, i) => question(field, `${form.id} ${i}`));
  const submit = async () => {
    const choices = questions.map((q) => q.choices());
    if (choices.every((list) => list.length === 0)) throw new Error("Choose an answer first.");
    await answers.answer(form, choices);
  };
  controls.append(
    heading(questions.length > 1 ? "Questions" : "Question", fromSubagent),
    ...questions.map((q) => q.element),
    problem,
    h(
      "div",
      "actions",
      button("Dismiss", "danger", () => answers.dismiss(form)),
      button("Answer", "primary", submit),
    ),
  );
  return controls;
}

/** @type {(field: Field, name: string) => {element: HTMLElement, choices: () => string[]}} */
function question(field, name) {
  const single = field.type !== "multiselect";
  const customInput = h("input", {
    type: "text",
    placeholder: "Something else",
    ariaLabel: "Another answer",
    hidden: !field.custom,
  });
  const boxes = field.options.map((option) =>
    h("input", { type: single ? "radio" : "checkbox", name, value: option.label }),
  );
  if (single) {
    customInput.addEventListener("input", () => {
      for (const box of boxes) box.checked = false;
    });
    for (const box of boxes)
      box.addEventListener("change", () => customInput.setRangeText("", 0, customInput.value.length));
  }
  const options = field.options.map(({ label, description }, i) =>
    h("label", "option", boxes[i], h("span", {}, label, description && h("small", {}, description))),
  );
  return {
    element: h("fieldset", "question", h("legend", {}, field.description ?? field.title), ...options, customInput),
    choices: () =>
      [...boxes.filter((box) => box.checked).map((box) => box.value), customInput.value.trim()].filter(Boolean),
  };
}
