// What a session needs from a person, and the controls that give it.

/** @import { Form, Permission } from "./conversation.js" */
/** @import { Paused, Request, Status } from "./host.js" */
/** @import { Answers } from "./requests.js" */
import { attempt, h, problemLine } from "./dom.js";
import { get, send } from "./host.js";

/**
 * Names a session's need, or else its state.
 * @param {Status} status
 */
export function stateOf({ state, stuck, paused, requests }) {
  if (state === "cancelling") return stuck ? "stuck" : state;
  if (requests?.[0]) return requests[0].questions ? "question" : "approval";
  return paused ? "paused" : state;
}

/** @type {(r: Request) => Permission} */
export const permissionOf = ({ id, session, action, resources = [], save, preview, message, call }) => ({
  id,
  sessionID: session,
  action,
  resources,
  save,
  metadata: preview,
  source: { messageID: message, id: call },
});

/** @type {(r: Request) => Form} */
export const formOf = ({ id, session, questions = [] }) => ({
  id,
  sessionID: session,
  fields: questions.map(({ text, options = [], multiple }) => ({
    description: text,
    type: multiple ? "multiselect" : "string",
    options,
    custom: true,
  })),
});

/**
 * Returns the functions that send answers to the host. Each calls done when it has succeeded.
 * @type {(done: () => void) => Answers}
 */
export const answerSender = (done) => ({
  permit: ({ sessionID, id }, decision) =>
    send("POST", `api/session/${sessionID}/permission/${id}/reply`, { decision }).then(done),
  dismiss: ({ sessionID, id }) => send("DELETE", `api/session/${sessionID}/form/${id}`).then(done),
  answer({ sessionID, id, fields }, choices) {
    const given = choices.map((list, i) => [`q${i}`, fields[i]?.type === "multiselect" ? list : list[0]]);
    return send("POST", `api/session/${sessionID}/form/${id}/reply`, { answer: Object.fromEntries(given) }).then(done);
  },
});

/** @type {Record<string, {key: string, unit: string, scale: number}>} */
const limits = {
  cost: { key: "cost", unit: "dollars", scale: 1 },
  tokens: { key: "tokens", unit: "tokens", scale: 1 },
  steps: { key: "steps", unit: "steps", scale: 1 },
  time: { key: "timeMs", unit: "minutes", scale: 60_000 },
};

/** @typedef {(text: string, className: string, action: () => Promise<unknown>) => HTMLElement} Button */

/**
 * Returns the card for a hold, a stuck cancel or a pause, if the session has one.
 * @param {Status} status
 * @param {() => void} done
 */
export function recoveryCard(status, done) {
  const { id } = status.info;
  const controls = h("fieldset", "request");
  const problem = problemLine();
  /** @type {Button} */
  const button = (text, className, action) =>
    h("button", { className, onclick: () => attempt(controls, problem, () => action().then(done)) }, text);
  /** @type {(title: string, hint: string, ...actions: HTMLElement[]) => HTMLElement} */
  const card = (title, hint, ...actions) => {
    controls.ariaLabel = title;
    controls.append(h("h2", {}, title), h("p", {}, status.reason), h("p", "hint", hint), problem);
    controls.append(h("div", "actions", ...actions));
    return controls;
  };
  const resume = (release = false) => send("POST", `api/troupe/session/${id}/resume`, { release });
  const interrupt = (query = "") => send("POST", `api/session/${id}/interrupt${query}`);

  switch (stateOf(status)) {
    case "unknown":
      return card(
        "The outcome is unknown",
        "Check the workspace first. No call is run again, and the model is told of the doubt.",
        button("Resume", "primary", resume),
      );
    case "quarantined":
      return card(
        "In quarantine",
        "Check the workspace, and that none of its processes still runs.",
        button("Release", "primary", () => resume(true)),
      );
    case "stuck":
      return card(
        "The cancel is stuck",
        status.next,
        button("End its background work too", "danger", () => interrupt("?all=true")),
      );
    case "paused":
      if (status.paused?.unpriced) {
        return card("A model has no price", `${status.reason} ${status.next}`, button("Stop", "danger", interrupt));
      }
      if (!status.paused) return undefined;
      return card(
        status.paused.day ? "The day’s budget is spent" : "The budget is spent",
        "Every session that this limit has paused goes on when it is raised.",
        button("Stop", "danger", interrupt),
        ...raiseControls(status.paused, button),
      );
  }
}

/** @type {(paused: Paused, button: Button) => HTMLElement[]} */
function raiseControls({ limit, session, budget, spent }, button) {
  const { key, unit, scale } = limits[limit] ?? { key: limit, unit: limit, scale: 1 };
  const used = (spent[key] ?? 0) / scale;
  const suggested = Math.max((2 * (budget[key] ?? 0)) / scale, 1.5 * used);
  const value = String(key === "cost" ? Number(suggested.toPrecision(3)) : Math.ceil(suggested));
  const input = h("input", { type: "text", inputMode: "decimal", value, ariaLabel: `New limit in ${unit}` });
  const raise = async () => {
    const wanted = Number(input.value);
    if (!Number.isFinite(wanted) || wanted <= used) throw new Error("Give a number above what has been spent.");
    // A budget is replaced whole, and its other limits may have changed since the pause.
    const path = session ? `api/troupe/session/${session}/budget` : "api/troupe/budget";
    const { data } = await get(path);
    await send("PUT", path, { budget: { ...data.budget, [key]: key === "cost" ? wanted : Math.ceil(wanted * scale) } });
  };
  return [h("label", "limit", input, unit), button("Raise", "primary", raise)];
}
