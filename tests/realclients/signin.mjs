// Signs in to the console and out again in Chromium, on the host that signin_test.go has prepared.

import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const [executablePath, address, token, pictures] = process.argv.slice(2);

const browser = await chromium.launch({
  executablePath,
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
  // Chromium binds a socket there, whose path must be short.
  env: { ...process.env, TMPDIR: "/tmp" },
});
const context = await browser.newContext({ viewport: { width: 1280, height: 500 } });
context.setDefaultTimeout(120_000);
const page = await context.newPage();

/** @type {string[]} */
const faults = [];
page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
page.on("response", (response) => response.status() === 403 && faults.push(`refused ${response.url()}`));
page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));

/** @param {string} name */
const link = (name) => page.getByRole("link", { name, exact: true });
/** @param {string} name */
const look = (name) => pictures && page.screenshot({ path: `${pictures}/signin-${name}.png` });

/**
 * Checks what a user sees, and signs out.
 * @param {string} name
 * @param {"admin" | "member"} role
 */
async function useAndSignOut(name, role) {
  await page.getByTitle(`Signed in as ${name} (${role})`).waitFor();
  assert.equal(await page.evaluate(() => document.cookie), "");
  assert.equal(await link("Charts").count(), role === "admin" ? 1 : 0);
  await link("Sessions").click();
  await link("Bob's").waitFor();
  assert.equal(await link("The admin's").count(), role === "admin" ? 1 : 0);
  await link("Bob's").click();
  await page.getByRole("heading", { name: "Bob's" }).waitFor();
  await look(name);
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByRole("heading", { name: "Signed out" }).waitFor();
  await look("out");
  // With nobody to answer its prompt for a password, the browser gives up.
  const tab = await context.newPage();
  await assert.rejects(tab.goto(`${address}api/troupe/me`), /ERR_INVALID_AUTH_CREDENTIALS/);
  await tab.close();
}

async function pairingLink() {
  const answer = await fetch(`${address}api/pair`, { method: "POST", headers: { authorization: `Bearer ${token}` } });
  return `${address}auth/connect/${(await answer.json()).code}`;
}

try {
  await page.goto(address);
  await useAndSignOut("ada", "admin");

  await page.goto(await pairingLink());
  await useAndSignOut("bob", "member");

  await page.goto(`${address.replace("://", `://opencode:${token}@`)}?password`);
  await useAndSignOut("bob", "member");

  // A page whose token ends says so.
  await page.goto(await pairingLink());
  await page.getByTitle("Signed in as bob").waitFor();
  await page.evaluate(() => fetch("auth/logout", { method: "POST" }));
  await page.getByText("You are signed out.").waitFor();
  assert.deepEqual(faults, []);
} finally {
  await browser.close();
}
