// The helpers that pages use to make elements. A string always becomes a text node.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * Makes an element. The props are its properties, such as className or onclick.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]> | string} [props] A string is the class.
 * @param {Child[]} children
 */
export function h(tag, props = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof props === "string" ? { className: props } : props);
  for (const child of children) if (child) element.append(child);
  return element;
}

const icons = {
  back: "M15 5l-7 7 7 7",
  next: "M9 5l7 7-7 7",
  down: "M12 5v14M6 13l6 6 6-6",
  send: "M12 19V5M6 11l6-6 6 6",
  stop: "M8 8h8v8H8zM10 10h4v4h-4zM12 12h.01",
  plus: "M12 5v14M5 12h14",
  more: "M4.5 12a.5.5 0 1 0 0-.01M11.5 12a.5.5 0 1 0 0-.01M18.5 12a.5.5 0 1 0 0-.01",
  completed: "M5 13l4 4 10-10",
  error: "M6 6l12 12M18 6L6 18",
  running: "M12 4a8 8 0 1 1-8 8",
  waiting: "M9 6v12M15 6v12",
};

/** @param {keyof typeof icons} name */
export function icon(name) {
  const namespace = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(namespace, "svg");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("class", `icon ${name}`);
  svg.ariaHidden = "true";
  svg.appendChild(document.createElementNS(namespace, "path")).setAttribute("d", icons[name]);
  return svg;
}

/**
 * @param {keyof typeof icons} name
 * @param {string} label
 * @param {() => void} onclick
 */
export function iconButton(name, label, onclick) {
  return h(
    "button",
    { type: "button", className: `round ${name}`, ariaLabel: label, title: label, onclick },
    icon(name),
  );
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * Runs an action with its controls disabled, and shows why it failed, if it does.
 * @param {{disabled: boolean}} controls
 * @param {HTMLElement} problem
 * @param {() => Promise<unknown>} action
 */
export async function attempt(controls, problem, action) {
  controls.disabled = true;
  problem.textContent = "";
  try {
    await action();
  } catch (error) {
    problem.textContent = messageOf(error);
  }
  controls.disabled = false;
}

/** Makes the element in which {@link attempt} shows a failure. */
export const problemLine = () => h("p", { className: "problem", role: "alert" });

/**
 * @typedef {object} Row
 * @property {string} key
 * @property {unknown[]} from The values that the row is drawn from. It is redrawn when they differ.
 *   These values must never be changed in place.
 * @property {() => HTMLElement} draw
 */

/**
 * Keeps an element's children in step with a list of rows. A row that is the same
 * is left alone, and so keeps its focus, its selection and what was typed in it.
 */
export class Rows {
  /** @type {Map<string, {from: unknown[], element: HTMLElement}>} */
  #drawn = new Map();

  /** @param {HTMLElement} element */
  constructor(element) {
    this.element = element;
  }

  /** @param {Row[]} rows */
  show(rows) {
    const before = this.#drawn;
    this.#drawn = new Map();
    for (const { key, from, draw } of rows) {
      const old = before.get(key);
      if (old && from.every((value, i) => same(value, old.from[i]))) {
        before.delete(key);
        this.#drawn.set(key, { from, element: old.element });
        continue;
      }
      const element = draw();
      if (old?.element.hasAttribute("open")) element.setAttribute("open", "");
      this.#drawn.set(key, { from, element });
    }
    for (const { element } of before.values()) element.remove();
    let next = this.element.firstElementChild;
    for (const { element } of this.#drawn.values()) {
      if (element === next) next = next.nextElementSibling;
      else this.element.insertBefore(element, next);
    }
  }
}

/** @type {(a: unknown, b: unknown) => boolean} */
const same = (a, b) => a === b || (typeof a === "object" && JSON.stringify(a) === JSON.stringify(b));
