// A line chart. Its legend gives the latest figures as text.

import { h } from "./dom.js";
import { clock } from "./format.js";

/** @typedef {{time: number, values: number[]}} Point A value that is not known is NaN. */

/** A chart is never narrower than this many milliseconds. */
const minSpan = 60_000;

/** @type {(tag: string, attributes: Record<string, string>, ...children: Element[]) => Element} */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/**
 * Returns a round number at or above n.
 * @param {number} n
 */
function roundUp(n) {
  const power = 10 ** Math.floor(Math.log10(n || 1));
  return power * ([1, 2, 4, 6, 8].find((m) => power * m >= n) ?? 10);
}

/**
 * @param {{title: string, lines: string[], format: (n: number) => string}} spec
 * @param {Point[]} points Oldest first.
 */
export function chart({ title, lines, format }, points) {
  const end = points.at(-1)?.time ?? Date.now();
  const span = Math.max(end - (points[0]?.time ?? end), minSpan);
  const top = roundUp(Math.max(0, ...points.flatMap((p) => p.values.filter(Number.isFinite))));
  const paths = lines.map((_, line) => {
    let d = "";
    let previousKnown = false;
    for (const { time, values } of points) {
      const value = values[line] ?? Number.NaN;
      const at = `${(100 - (100 * (end - time)) / span).toFixed(2)} ${(100 - (100 * value) / top).toFixed(2)}`;
      // A lone point shows as a dot.
      if (Number.isFinite(value)) d += previousKnown ? `L${at}` : `M${at}h0`;
      previousKnown = Number.isFinite(value);
    }
    return svg("path", { d, class: `line${line}` });
  });
  const legend = lines.map((name, line) => {
    const latest = points.at(-1)?.values[line] ?? Number.NaN;
    return h("span", `line${line}`, h("b", {}, Number.isFinite(latest) ? format(latest) : "–"), h("small", {}, name));
  });
  return h(
    "figure",
    { className: "chart", ariaLabel: title },
    h("h2", {}, title),
    h("figcaption", {}, ...legend),
    h("div", "y", ...[top, top / 2, 0].map((n) => h("small", {}, format(n)))),
    svg(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
      svg("path", { d: "M0 0H100M0 50H100M0 100H100", class: "grid" }),
      ...paths.reverse(),
    ),
    h("div", "x", h("small", {}, clock(end - span)), h("small", {}, clock(end))),
  );
}
