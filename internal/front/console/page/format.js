// Formatting of numbers, times and states.

import { h } from "./dom.js";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} n */
export const count = (n) => compact.format(n);

/** @param {number} n */
export const dollars = (n) => `$${n.toFixed(n > 0 && n < 0.1 ? 4 : 2)}`;

/** @param {number} s */
export function seconds(s) {
  if (s < 1) return `${count(s * 1000)} ms`;
  return s < 120 ? `${count(s)} s` : `${count(s / 60)} min`;
}

/** @param {number} time */
export const clock = (time) => new Date(time).toLocaleTimeString([], { hour12: false });

/** @param {number} time */
export function ago(time) {
  const minutes = Math.floor((Date.now() - time) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)} h ago` : new Date(time).toLocaleDateString();
}

/** @param {string} directory */
export const folder = (directory) => directory.slice(directory.lastIndexOf("/") + 1) || directory;

/** @type {Record<string, string>} */
const tones = {
  running: "accent",
  succeeded: "good",
  up: "good",
  approval: "warn",
  question: "warn",
  paused: "warn",
  waiting: "warn",
  cancelling: "warn",
  silent: "warn",
  skewed: "warn",
  unknown: "bad",
  quarantined: "bad",
  stuck: "bad",
  failed: "bad",
  down: "bad",
};

/** @param {string} state */
export const badge = (state) => h("span", `badge ${tones[state] ?? ""}`, state);

/** @type {(id: string, title?: string) => HTMLAnchorElement} */
export const sessionLink = (id, title) =>
  h("a", { href: `#/session/${encodeURIComponent(id)}`, dir: "auto" }, title || id);
