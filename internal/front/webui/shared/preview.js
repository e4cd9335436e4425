// What a person must see of a call before they allow it.

/** @import { Part, Permission, Preview } from "./conversation.js" */
import { h } from "./dom.js";
import { literal } from "./prose.js";
import { changeOf, patchView } from "./tool.js";

/** @type {(text: string | undefined) => HTMLElement | undefined} */
const block = (text) => (text ? h("pre", {}, literal(text)) : undefined);

/** @type {(request: Permission, call: Part | undefined) => HTMLElement[]} */
export function detailsOf(request, call) {
  const preview = request.metadata;
  if (preview?.tooLarge) {
    return [h("p", {}, "This call is too large to show here. Review it with troupe session show, or in the console.")];
  }
  const details = preview?.tool ? fromPreview(request, preview) : fromCall(request, call);
  return details.filter((element) => element !== undefined);
}

/** @type {(request: Permission, preview: Preview) => (HTMLElement | undefined)[]} */
function fromPreview({ action, resources }, preview) {
  // A shell command's resources are only its pieces, so show the whole command instead.
  const showsCommand = action === "shell" && preview.command;
  return [
    showsCommand ? undefined : block(resources.join("\n")),
    block(preview.command),
    block(preview.arguments && `${preview.tool} ${preview.arguments}`),
    ...(preview.files ?? []).map((file) => patchView(file.patch)),
    ...notesOf(preview).map((note) => h("p", "effect", literal(note))),
  ];
}

/**
 * The same sentences as those of Preview.Notes in Go.
 * @param {Preview} p
 */
function notesOf(p) {
  const notes = [];
  if (p.directory && !p.path) notes.push(`Runs in ${p.directory}`);
  if (p.background) notes.push("Goes on in the background.");
  if (p.shell) notes.push(`A plugin has chosen the shell ${p.shell}`);
  if (p.variables) notes.push(`A plugin has changed the variables ${p.variables.join(", ")}`);
  if (p.replaces) notes.push(`Replaces all of ${p.path}`);
  else if (p.files) notes.push(`${p.files[0]?.status === "added" ? "Creates" : "Changes"} ${p.path}`);
  else if (p.path) notes.push(`Uses ${p.path} with the tool ${p.tool}`);
  if (p.oldOmitted) notes.push("Its present content is not shown, and will be lost.");
  if (p.formatters) notes.push(`The file is then formatted by ${p.formatters.join(" or ")}`);
  if (p.unguarded) notes.push(p.unguarded);
  return notes;
}

/**
 * A host that is not Troupe sends no preview, so this shows what is known of the call.
 * @type {(request: Permission, call: Part | undefined) => (HTMLElement | undefined)[]}
 */
function fromCall({ action, resources }, call) {
  const { command, workdir } = call?.state?.input ?? {};
  return [
    block(action === "shell" && typeof command === "string" ? command : resources.join("\n")),
    call?.state && changeOf(call.state),
    typeof workdir === "string" ? h("p", "effect", literal(`Runs in ${workdir}`)) : undefined,
  ];
}
