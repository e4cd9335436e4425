// A model's text, with its code, emphasis and headings styled. Links, images
// and HTML stay as they were written, so that no text can fetch or hide anything.

import { h } from "./dom.js";

/** @param {string} text */
export function prose(text) {
  const element = h("div", "prose");
  /** @type {string[]} */
  let lines = [];
  /** The backticks that opened the current code block, or "" outside one. */
  let fence = "";
  const flush = () => {
    const block = lines.join("\n");
    if (fence) element.append(h("pre", {}, block));
    else if (block) element.append(paragraph("", block));
    lines = [];
  };
  for (const line of text.split("\n")) {
    const [, ticks = "", rest] = /^\s*(`{3,})([^`]*)$/.exec(line) ?? [];
    const opens = fence === "" && ticks !== "";
    const closes = fence !== "" && ticks.startsWith(fence) && !rest?.trim();
    if (opens || closes) {
      flush();
      fence = opens ? ticks : "";
    } else if (!fence && /^(#{1,6} |\s*$)/.test(line)) {
      flush();
      if (line.trim()) element.append(paragraph("heading", line.replace(/^#+ /, "")));
    } else if (!fence && /^\s*([-*]|\d+\.) /.test(line)) {
      flush();
      element.append(paragraph("item", line.replace(/^(\s*)[-*] /, "$1• ")));
    } else {
      lines.push(line);
    }
  }
  flush();
  return element;
}

/** @type {(className: string, text: string) => HTMLElement} */
function paragraph(className, text) {
  const element = h("p", { className, dir: "auto" });
  text.split(/(`[^`\n]+`|\*\*[^*\s][^*\n]*\*\*)/).forEach((piece, i) => {
    if (i % 2 === 0) element.append(piece);
    else element.append(piece[0] === "`" ? h("code", {}, piece.slice(1, -1)) : h("strong", {}, piece.slice(2, -2)));
  });
  return element;
}

/**
 * Escapes the control and format characters that could make a command or a path look like another.
 * @param {string} text
 */
export const literal = (text) =>
  text.replace(/[^\P{Cc}\n\t]|\p{Cf}/gu, (c) => `\\u{${c.codePointAt(0)?.toString(16).toUpperCase()}}`);
