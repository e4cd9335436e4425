// The card of a plugin that has failed.

/** @import { Row } from "./dom.js" */
import { h } from "./dom.js";
import { badge, folder } from "./format.js";

/**
 * @typedef {object} FailedPlugin
 * @property {string} plugin
 * @property {string} directory
 * @property {string} [node]
 * @property {string} error
 * @property {boolean} [guard]
 * @property {boolean} [restarting]
 */

/** @type {(failed: FailedPlugin) => Row} */
export function pluginRow({ plugin, directory, node, error, guard, restarting }) {
  const draw = () => {
    const place = node ? `${folder(directory)} on ${node}` : folder(directory);
    const header = h("header", {}, badge("failed"), h("span", {}, plugin), h("small", { title: directory }, place));
    const card = h(
      "div",
      "request",
      h("h2", {}, "A plugin has failed"),
      h("pre", {}, error),
      guard && h("p", {}, "The tool calls that it would check ask for approval until it works again."),
      h("p", "hint", restarting ? "Troupe keeps restarting it." : "It is loaded again when its files change."),
    );
    return h("article", "need", header, card);
  };
  return { key: JSON.stringify([node, directory, plugin]), from: [error, guard, restarting], draw };
}
