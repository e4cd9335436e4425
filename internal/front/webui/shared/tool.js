// How a tool call looks: one line, which expands to show its input and its output.

/** @import { Part, ToolState } from "./conversation.js" */
import { h, icon } from "./dom.js";
import { literal } from "./prose.js";

/** The arguments that say best what a call is about, the best first. */
const subjects = ["command", "pattern", "path", "filePath", "url", "description", "id"];

/** Beyond this many lines, a patch is shown without colours. */
const maxColouredLines = 2000;

/** @type {(part: Part, waiting: boolean) => HTMLElement} */
export function toolCall({ name, state = { status: "running" } }, waiting) {
  const status = statusOf(state, waiting);
  const subject = [...subjects.map((key) => state.input?.[key]), state.input?.questions?.[0]?.question].find(
    (value) => typeof value === "string",
  );
  const output = state.content?.map((block) => block.text ?? fileLabel(block.uri)).join("\n");
  return h(
    "details",
    `fold tool ${status}`,
    h(
      "summary",
      {},
      h("span", { role: "img", ariaLabel: status }, icon(status)),
      h("b", {}, name ?? "tool"),
      h("code", {}, literal(subject ?? "")),
    ),
    changeOf(state) ?? inputOf(state),
    output?.trim() && h("pre", {}, output.trimEnd()),
    state.error && h("pre", "problem", state.error.message),
  );
}

/**
 * Names a result's file. Of a data URI it gives the type, since the rest is megabytes of base64.
 * @param {string} [uri]
 */
function fileLabel(uri = "") {
  const type = /^data:([^;,]*)/.exec(uri)?.[1];
  return type === undefined ? uri : `Attached: ${type || "a file"}`;
}

/** @type {(state: ToolState, waiting: boolean) => "error" | "completed" | "waiting" | "running"} */
function statusOf(state, waiting) {
  if (state.status === "error" || state.metadata?.exit > 0) return "error";
  if (state.status === "completed") return "completed";
  return waiting ? "waiting" : "running";
}

/** @param {ToolState} state */
function inputOf({ input }) {
  const text = typeof input?.command === "string" ? `$ ${input.command}` : JSON.stringify(input, null, 2);
  return text && h("pre", {}, literal(text));
}

/**
 * Shows what a call changed in a file, or else what it asks to change.
 * @param {ToolState} state
 */
export function changeOf({ input, metadata }) {
  const patch = metadata?.files?.[0]?.patch;
  if (typeof patch === "string" && patch.includes("@@")) return patchView(patch);
  /** @type {(sign: string, text: unknown) => string[]} */
  const signed = (sign, text) => (typeof text === "string" ? text.split("\n").map((line) => sign + line) : []);
  return signedLines([...signed("-", input?.oldString), ...signed("+", input?.newString ?? input?.content)]);
}

/**
 * Shows the hunks of a unified diff.
 * @param {string} patch
 */
export function patchView(patch) {
  const lines = patch.replace(/\n$/, "").split("\n");
  const first = lines.findIndex((line) => line.startsWith("@@"));
  return first < 0 ? undefined : signedLines(lines.slice(first));
}

/** @param {string[]} lines */
function signedLines(lines) {
  if (lines.length === 0) return undefined;
  if (lines.length > maxColouredLines) return h("pre", "patch", literal(lines.join("\n")));
  const classes = /** @type {Record<string, string>} */ ({ "+": "added", "-": "removed" });
  return h("pre", "patch", ...lines.map((line) => h("span", classes[line.charAt(0)] ?? "", literal(line))));
}
