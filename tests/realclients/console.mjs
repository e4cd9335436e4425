// Uses the console in Chromium, on the host that console_test.go has prepared.

import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const [executablePath, address, password, hostile, pictures] = process.argv.slice(2);

const browser = await chromium.launch({
  executablePath,
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
  // Chromium binds a socket there, whose path must be short.
  env: { ...process.env, TMPDIR: "/tmp" },
});
const desk = await browser.newContext({
  viewport: { width: 1280, height: 800 },
  httpCredentials: { username: "opencode", password },
  reducedMotion: "reduce",
});
desk.setDefaultTimeout(120_000);
const page = await desk.newPage();

/** @type {string[]} */
const faults = [];
page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
page.on("request", (request) => request.url().startsWith(address) || faults.push(`fetched ${request.url()}`));
page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));

/** @param {string | RegExp} text */
const sees = (text) => page.getByText(text).first().waitFor();
/** @param {string} title */
const need = (title) => page.locator("article", { hasText: title });
/** @type {(title: string, name: string) => Promise<void>} */
const act = (title, name) => need(title).getByRole("button", { name, exact: true }).click();
/** @param {number} n */
const rows = (n) => page.waitForFunction((n) => document.querySelectorAll("tbody tr").length === n, n);
/** @param {string} text */
const marks = (text) => page.getByLabel("Timeline").getByText(text).first().waitFor();
const log = page.getByRole("log");

/** @param {string} name */
async function look(name) {
  for (const colorScheme of pictures ? /** @type {const} */ (["dark", "light"]) : []) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: `${pictures}/console-${name}-${colorScheme}.png` });
  }
}

/**
 * Finds a session and opens it, with the keyboard alone.
 * @param {string} title
 */
async function open(title) {
  await page.keyboard.press("Escape");
  await page.keyboard.press("/");
  await page.keyboard.insertText(title);
  await page.waitForFunction((t) => document.querySelector("tbody a")?.textContent?.includes(t), title);
  await rows(1);
  for (const key of ["Escape", "j", "Enter"]) await page.keyboard.press(key);
  await page.getByRole("heading", { name: title }).waitFor();
}

async function settleEveryNeed() {
  await page.goto(address);
  await need("Tag the release").getByText("git tag v2.4.0 && git push").waitFor();
  await need("Fix the failing test").locator(".added", { hasText: "$1 + $2" }).waitFor();
  const states = await page.locator("article .badge").allTextContents();
  assert.deepEqual(states.sort(), ["approval", "approval", "paused", "quarantined", "question", "unknown"]);
  await look("needs");

  await act("Tag the release", "Reject");
  await page.getByLabel("Minor").check();
  await act("Write the changelog", "Answer");
  await act("Deploy to staging", "Resume");
  await act("Migrate the orders table", "Release");
  await page.waitForFunction(() => document.title === "(2) Troupe");
  await act("Fix the failing test", "Allow");
  await need("Fix the failing test").waitFor({ state: "hidden" });
  await page.getByLabel("New limit in steps").fill("1");
  await act("Review the billing module", "Raise");
  await sees("above what has been spent");
  await open("Fix the failing test");
  await sees("so no other behaviour changes");
  await page.locator(".changes summary", { hasText: "add.sh" }).click();
  await page.locator(".changes .added", { hasText: "$1 + $2" }).waitFor();
  await page.locator("dd", { hasText: /^\$0\.\d*[1-9]/ }).waitFor();
  await log.locator("summary", { hasText: "edit" }).click();
  await look("session");

  await page.keyboard.press("1");
  await page.getByLabel("New limit in steps").fill("20");
  await act("Review the billing module", "Raise");
  await sees("Nothing needs you");
}

async function readTimelines() {
  await open("Deploy to staging");
  for (const text of ["Recovered from a crash", "Held: unknown", "Resumed", "Turn succeeded"]) await marks(text);
  await look("crash");
  await page.getByLabel("Every event").check();
  await marks("tool.started");
}

async function streamAndStop() {
  await open("<img src=x");
  for (const prompt of [hostile, "Stall."]) {
    await page.keyboard.press("i");
    await page.keyboard.insertText(prompt);
    await page.keyboard.press("Enter");
    await sees(prompt === hostile ? `scripted heard: ${hostile}` : "Let me think");
    await page.waitForFunction(() => document.querySelector("textarea")?.value === "");
    await page.keyboard.press("Escape");
  }
  assert.equal(await page.locator("main img, main script, main a").count(), 0);
  await page.getByRole("button", { name: "Stop" }).click();
  await marks("Cancelled");
  await log.getByText("Stopped").waitFor();

  // A reply that is under way is whole, and there once, after a reload.
  await page.getByLabel("Message").fill("Stall.");
  await page.keyboard.press("Enter");
  const reply = log.getByText("Let me think", { exact: true }).nth(1);
  await reply.waitFor();
  await page.reload();
  await reply.waitFor();
}

async function pageThrough() {
  await page.keyboard.press("2");
  await rows(50);
  await page.locator("tbody tr", { hasText: "<img src=x" }).getByText("running").waitFor();
  await look("sessions");
  await desk.request.post(`${address}api/session`, { data: { title: "Made meanwhile" } });
  await sees("Made meanwhile");
  await page.getByRole("button", { name: "Older" }).click();
  await rows(8);
}

async function readCharts() {
  await page.getByRole("link", { name: "Charts" }).click();
  await page.getByRole("figure", { name: "Sessions" }).getByText("1running").waitFor();
  await page.getByRole("figure", { name: "Spend since" }).locator("b", { hasText: /[1-9]/ }).waitFor();
  await look("charts");
  const figures = await page.evaluate(async (url) => {
    const { Reading } = await import(url);
    /** @type {(...counts: number[]) => any} */
    const read = (...counts) =>
      new Reading(["1", "2", "+Inf"].map((le, i) => `troupe_t_bucket{a="} 9",le="${le}"} ${counts[i]}`).join("\n"));
    const [before, now] = [read(5, 5, 5), read(5, 13, 15)];
    return [now.quantile(before, "t", 0.4), now.quantile(before, "t", 0.95), now.quantile(now, "t", 0.5)];
  }, `${address}console/metrics.js`);
  assert.deepEqual(figures, [1.5, 2, Number.NaN]);
}

try {
  await settleEveryNeed();
  await readTimelines();
  await streamAndStop();
  await pageThrough();
  await readCharts();
  assert.deepEqual(faults, []);
} catch (error) {
  console.error(faults, await page.locator("body").innerText());
  throw error;
} finally {
  await browser.close();
}
