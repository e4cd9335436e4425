// Uses the relay's page in Chromium, at the size of a phone. viewer_test.go runs
// the relay, the host and the model, and does what this script asks of them.

import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const [executablePath, address, control, token, hostile, pictures] = process.argv.slice(2);

const browser = await chromium.launch({
  executablePath,
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
  // Chromium binds a socket there, whose path must be short.
  env: { ...process.env, TMPDIR: "/tmp" },
});
const phone = await browser.newContext({
  viewport: { width: 390, height: 844 },
  deviceScaleFactor: pictures ? 2 : 1,
  isMobile: true,
  hasTouch: true,
  reducedMotion: "reduce",
});
phone.setDefaultTimeout(120_000);
const page = await phone.newPage();

/** @type {string[]} */
const faults = [];
page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
page.on("request", (request) => request.url().startsWith(address) || faults.push(`fetched ${request.url()}`));
page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));

/** @param {string} action */
const ask = (action) => fetch(`${control}/${action}`);
/** @param {string} name */
const button = (name) => page.getByRole("button", { name, exact: true });
/** @param {string | RegExp} text */
const sees = (text) => page.getByText(text).first().waitFor();
const message = page.getByLabel("Message");
const log = page.getByRole("log");
const scrollTop = () => log.evaluate((element) => element.scrollTop);
const transcript = () => log.locator(".rows > :not(.working)").allTextContents();

async function idle() {
  await page.locator(".request").waitFor({ state: "hidden" });
  await ask("await-idle");
  await page.locator(".working").waitFor({ state: "hidden" });
}

/** @param {string} text */
async function say(text) {
  await message.fill(text);
  await button("Send").click();
  await page.waitForFunction(() => document.querySelector("textarea")?.value === "");
}

/** @param {string} item */
async function pick(item) {
  await button("Menu").click();
  await button(item).click();
}

/**
 * Checks that nothing sticks out of the screen, and takes pictures if they are wanted.
 * @param {string} name
 */
async function look(name) {
  const wide = await page
    .locator("html, .scroller, dialog")
    .evaluateAll((all) => all.filter((e) => e.scrollWidth > Math.min(e.clientWidth, 390)).map((e) => e.tagName));
  assert.deepEqual(wide, [], `${name} scrolls sideways`);
  for (const colorScheme of pictures ? /** @type {const} */ (["dark", "light"]) : []) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: `${pictures}/${name}-${colorScheme}.png` });
  }
}

async function signIn() {
  await page.goto(address);
  await page.getByLabel("Token").fill("trp_WRONG");
  await button("Sign in").click();
  await sees("does not accept this token");
  await look("sign-in");
  await page.getByLabel("Token").fill(token);
  await button("Sign in").click();
  await sees("No host is connected");
  await look("no-host");
}

async function startAndApprove() {
  await ask("start-host");
  await button("New session").click();
  await page.getByLabel("Agent").selectOption("fixer");
  await page.getByLabel("Model").selectOption({ label: "other" });
  await page.getByLabel("Variant").selectOption("high");
  await look("new");
  await button("Start").click();
  await sees("Send a message to begin.");
  await say("The test fails. Find out why, and fix it.");
  await sees("Allow shell?");
  await sees(/^Runs in \//);
  await button("Always").click();
  await sees("Allow edit?");
  await sees(/^Changes \/.*add\.sh$/);
  await page.getByLabel("Permission request").locator(".added", { hasText: "add() {" }).waitFor();
  await page.getByRole("heading", { name: "A title" }).waitFor();
  await look("approve");

  // A request that is open comes back with the page.
  await page.reload();
  await button("Allow").click();
  await sees("so no other behaviour changes");
  await idle();
  await log.locator("summary", { hasText: "edit" }).click();
  await log.locator(".added", { hasText: "$1 + $2" }).waitFor();
  await look("transcript");
}

async function answerAndReject() {
  await say("Ask me.");
  await page.getByLabel("Minor").check();
  await look("question");
  await button("Answer").click();
  await sees(/Noted: .*Minor/s);
  await idle();

  await say("Delete it.");
  await page.getByLabel("Permission request").getByText("rm add.sh # \\u{202E}").waitFor();
  await button("Reject").click();
  await idle();
}

async function textStaysText() {
  await say(hostile);
  await sees(`other heard: ${hostile}`);
  assert.equal(await log.locator("img, script, a").count(), 0);
  await pick("Rename");
  await page.getByLabel("Title").fill("<b>Sums</b>");
  await button("Save").click();
  await page.getByRole("heading", { name: "<b>Sums</b>", level: 1 }).waitFor();
  await ask("await-title");
}

async function stopAndFail() {
  await say("Stall.");
  await sees("Let me think");
  await say("And another thing.");
  await sees("Queued");
  await look("working");
  await button("Stop").click();
  await page.getByText("And another thing.").waitFor({ state: "hidden" });
  await idle();
  await say("Fail.");
  await sees("the model is overloaded");
  await idle();
  await look("failure");
}

async function reconnectInPlace() {
  await say("Count.");
  await sees("Line 60.");
  await message.fill("A draft");
  await log.evaluate((element) => element.scrollTo(0, 150));
  await button("Latest").waitFor();
  await ask("cut-phone");
  await sees("Reconnecting");
  await look("reconnecting");
  await ask("release");
  await ask("mend-phone");
  await sees("heard: Meanwhile.");
  await idle();
  assert.equal(await scrollTop(), 150);
  assert.equal(await message.inputValue(), "A draft");
  assert.equal(await log.locator("details[open]").count(), 1);

  // The host has the prompt, and its answer is lost with the connection.
  await ask("mute-phone");
  const sent = say("Once.");
  await ask("await-once");
  await ask("cut-phone");
  await ask("mend-phone");
  await sent;
  await sees("heard: Once.");

  await ask("cut-host");
  await ask("restart-relay");
  await sees("host is offline");
  await ask("mend-host");
  await say("/not/a/command");
  await sees("heard: /not/a/command");
  await sees("project · fixer · other");
  await idle();
  const lines = (await transcript()).join("\n");
  assert.equal(lines.match(/^Once\.$/gm)?.length, 1);
  assert.deepEqual(
    lines.match(/Line \d+\./g),
    Array.from({ length: 60 }, (_, i) => `Line ${i + 1}.`),
  );
}

/** What the events built must be what the host has stored. */
async function sameAfterReload() {
  const live = await transcript();
  await message.fill("Kept");
  await page.reload();
  await log.locator(".prompt").first().waitFor();
  await idle();
  assert.deepEqual(await transcript(), live);
  assert.equal(await message.inputValue(), "Kept");
}

async function inheritAndExit() {
  await button("Menu").click();
  await look("menu");
  await button("New session like this").click();
  await button("Start").click();
  await sees("Send a message to begin.");
  await say("Who are you?");
  await sees("other heard: Who are you?");
  await pick("New session like this");
  await page.locator("button:enabled", { hasText: "Start" }).waitFor();
  assert.equal(await page.getByLabel("Agent").inputValue(), "fixer");
  assert.equal(await page.getByLabel("Variant").inputValue(), "high");
  await button("Cancel").click();

  await pick("Exit session");
  await button("Exit").click();
  await page.getByRole("link", { name: "<b>Sums</b>" }).waitFor();
  await page.getByRole("link").nth(1).waitFor({ state: "hidden" });
}

/** A stand-in for a host that takes only the bare create_session, and sends OpenCode 1's events. */
async function olderHost() {
  const tab = await phone.newPage();
  await tab.goto(`${address}missing`);
  const received = await tab.evaluateHandle(
    (url) => {
      const ws = new WebSocket(url);
      /** @type {any[]} */
      const commands = [];
      /** @param {object} frame */
      const send = (frame) => ws.send(JSON.stringify(frame));
      /** @type {(event: string, data: object) => void} */
      const emit = (event, data) => send({ type: "event", sessionId: "old", event, data });
      const titles = [
        "Move the billing jobs to the new queue, and keep the old one draining",
        "Tidy the logs",
        "Upgrade the linter",
      ];
      const statuses = ["idle", "busy", "permission"];
      const sessions = titles.map((title, i) => ({ id: `${i}`, title, status: statuses[i], gitBranch: "main" }));
      const beat = () => send({ type: "heartbeat", sessions, instance: { name: "build-box", projectName: "billing" } });
      ws.onopen = () => setInterval(beat, 200);
      ws.onmessage = (received) => {
        const { type, id, command, data, sessionId } = JSON.parse(received.data);
        if (type === "subscribe" && sessionId === "old") {
          const ref = { sessionID: "old", messageID: "m" };
          emit("message.updated", {
            info: { ...ref, id: "m", role: "assistant", agent: "code", providerID: "p", modelID: "x" },
          });
          emit("message.part.updated", { part: { ...ref, id: "p", type: "text", text: "Old " } });
          emit("message.part.delta", { ...ref, partID: "p", field: "text", delta: "words." });
          emit("message.updated", { info: { ...ref, id: "n", role: "assistant", agent: "compaction", summary: true } });
          emit("permission.asked", { id: "r", sessionID: "old", permission: "bash", patterns: ["make"], always: [] });
        }
        if (type !== "command") return;
        commands.push([command, data]);
        if (command === "list_models")
          return send({ type: "response", id, result: { all: [], agents: [{ name: "code" }] } });
        if (data.agent) return send({ type: "response", id, error: "invalid create_session command" });
        if (command === "permission_respond") emit("permission.replied", { sessionID: "old", requestID: "r" });
        else sessions.push({ id: "old", title: "", status: "idle", gitBranch: "" });
        beat();
        send({ type: "response", id, result: { sessionID: "old" } });
      };
      return commands;
    },
    `${address.replace("http", "ws")}api/user/cli?connectionId=old&token=${token}`,
  );
  await page.bringToFront();
  await sees("build-box");
  await look("home");
  await page.locator(".host", { hasText: "billing" }).getByRole("button").click();
  await page.getByLabel("Agent").selectOption("code");
  await button("Start").click();
  await sees("used its defaults");
  await sees("Old words.");
  await button("Allow").click();
  await button("Allow").waitFor({ state: "hidden" });
  await sees("billing · code · x");
  assert.deepEqual((await received.jsonValue()).slice(1), [
    ["create_session", { protocolVersion: 1, agent: "code" }],
    ["create_session", { protocolVersion: 1 }],
    ["permission_respond", { requestID: "r", reply: "once" }],
  ]);
}

async function longHistory() {
  const lengths = await page.evaluate(async (module) => {
    const { Conversation, maxMessages } = await import(module);
    const conversation = new Conversation("s");
    /** @type {(first: number, count: number, truncated: boolean) => unknown[]} */
    const load = (first, count, truncated) => {
      const messages = Array.from({ length: count }, (_, i) => ({ id: `${first + i}`, type: "user" }));
      conversation.load({ session: { id: "s" }, messages, truncated, permissions: [], forms: [] });
      return [conversation.messages[0].id, conversation.messages.length, conversation.truncated];
    };
    return [load(0, 10, false), load(5, 10, true), load(20, 10, true), load(0, maxMessages + 1, false)];
  }, `${address}conversation.js`);
  assert.deepEqual(lengths, [
    ["0", 10, false],
    ["0", 15, false],
    ["20", 10, true],
    ["1", 2000, true],
  ]);
}

async function longDiff() {
  const height = await page.evaluate(async (module) => {
    const { patchView } = await import(module);
    const card = document.body.appendChild(document.createElement("div"));
    card.className = "request";
    const { offsetHeight } = card.appendChild(patchView(`@@\n${"+line\n".repeat(3000)}`));
    card.remove();
    return offsetHeight;
  }, `${address}tool.js`);
  assert.ok(height < 844, `a long diff makes its card ${height} px high`);
}

async function resultWithImage() {
  const shown = await page.evaluate(async (module) => {
    const { toolCall } = await import(module);
    const content = [{ text: "Read image a.png" }, { uri: "data:image/png;base64,AAAA" }];
    return toolCall({ name: "read", state: { status: "completed", content } }, false).lastChild.textContent;
  }, `${address}tool.js`);
  assert.equal(shown, "Read image a.png\nAttached: image/png");
}

async function revoked() {
  await ask("revoke");
  await sees("no longer accepts that token");
  assert.equal(await page.evaluate(() => localStorage.length + sessionStorage.length), 0);
}

try {
  await signIn();
  await startAndApprove();
  await answerAndReject();
  await textStaysText();
  await stopAndFail();
  await sameAfterReload();
  await log.locator("summary").first().click();
  await reconnectInPlace();
  await inheritAndExit();
  await olderHost();
  await longHistory();
  await longDiff();
  await resultWithImage();
  await revoked();
  assert.deepEqual(faults, []);
} catch (error) {
  console.error(faults, await page.locator("body").innerText());
  throw error;
} finally {
  await browser.close();
}
