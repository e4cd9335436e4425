// Support for OpenCode 1's events. Kilo's host sends only these, and every host uses
// one of them to replay an open question.

/** @import { Conversation, Part } from "./conversation.js" */
import { put } from "./conversation.js";

/**
 * Applies an event to a conversation if it is an OpenCode 1 event, and reports whether it was.
 * @type {(conversation: Conversation, type: string, data: any) => boolean}
 */
export function applyLegacy(conversation, type, data) {
  if (type === "question.asked") {
    /** @param {any} q */
    const fieldOf = ({ question, options, multiple, custom = true }) => {
      return { description: question, type: multiple ? "multiselect" : "string", options, custom };
    };
    conversation.apply("form.created", { form: { ...data, fields: data.questions.map(fieldOf) } });
  } else if (type === "question.replied" || type === "question.rejected") {
    conversation.apply("form.replied", { id: data.requestID });
  } else if (type === "permission.asked" && data.patterns) {
    const source = data.tool && { messageID: data.tool.messageID, id: data.tool.callID };
    conversation.apply(type, { ...data, action: data.permission, resources: data.patterns, save: data.always, source });
  } else if (type.startsWith("message.")) {
    const { sessionID } = data.info ?? data.part ?? data;
    if (sessionID === conversation.session.id) applyToMessage(conversation, type, data);
  } else {
    return false;
  }
  return true;
}

/** @type {(conversation: Conversation, type: string, data: any) => void} */
function applyToMessage(conversation, type, { info, part, messageID, partID, delta }) {
  if (type === "message.updated") {
    const message = conversation.message(info.id, info.role);
    // Skip a summary: its agent is internal, and must not be offered for a new session.
    if (info.role !== "assistant" || info.summary) return;
    message.agent = info.agent;
    message.model = { providerID: info.providerID, id: info.modelID, variant: info.variant };
    if (info.error) message.error = { message: info.error.data?.message ?? info.error.name };
  } else if (type === "message.removed") {
    conversation.messages = conversation.messages.filter((m) => m.id !== messageID);
  } else if (type === "message.part.delta") {
    const parts = conversation.messages.findLast((m) => m.id === messageID)?.content ?? [];
    const old = parts.find((p) => p.id === partID);
    if (old) put(parts, old, { ...old, text: old.text + delta });
  } else if (type === "message.part.updated" && !part.synthetic) {
    const message = conversation.message(part.messageID, "assistant");
    const next = partOf(part);
    if (message.type === "user") {
      message.text = next?.text ?? message.text;
    } else if (next) {
      message.content ??= [];
      const old = message.content.find((p) => p.id === next.id);
      put(message.content, old, next);
    }
  }
}

/** @type {(part: any) => Part | undefined} */
function partOf({ type, id, text, callID, tool, state }) {
  if (type === "text" || type === "reasoning") return { type, id, text };
  if (type !== "tool") return undefined;
  const error = state.error === undefined ? undefined : { message: state.error };
  return { type, id: callID, name: tool, state: { ...state, content: [{ text: state.output }], error } };
}
