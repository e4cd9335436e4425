// Who is signed in, and signing out.

import { h, messageOf } from "./dom.js";
import { addressOf, get, poll, send } from "./host.js";

/** @typedef {{name: string, role: string}} Me */

const signedOutPath = "auth/signed-out";

/**
 * Has the browser forget a password that was typed in, by giving it another to remember.
 * Only XMLHttpRequest can do that.
 */
function forgetPassword() {
  const request = new XMLHttpRequest();
  request.open("GET", addressOf(`${signedOutPath}?forget=true`), true, "signed-out", "");
  request.send();
  return new Promise((resolve) => request.addEventListener("loadend", resolve));
}

async function signOut() {
  const { data } = await (await send("POST", "auth/logout")).json();
  if (data.basic) await forgetPassword();
  location.assign(addressOf(signedOutPath));
}

/**
 * Returns the user's name with a button to sign out.
 * @param {HTMLElement} problem
 * @param {(me: Me) => void} known Is called once, when the host has said who is signed in.
 */
export function account(problem, known) {
  const name = h("span");
  const onclick = () =>
    signOut().catch((error) => {
      problem.textContent = messageOf(error);
    });
  const answered = new AbortController();
  poll({ period: 2000, signal: answered.signal, problem }, async () => {
    /** @type {Me} */
    const me = (await get("api/troupe/me")).data;
    answered.abort();
    name.textContent = me.name;
    name.title = `Signed in as ${me.name} (${me.role})`;
    known(me);
  });
  return h("div", "account", name, h("button", { onclick }, "Sign out"));
}
