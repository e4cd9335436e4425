// Drives a host with @opencode/client. A new route needs a call in some test here,
// and no more: its replies and events are validated like all the others.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { OpenCode } from "@opencode/client";

// The client needs this, and Node 20 lacks it.
Promise.withResolvers ??= () => {
  const resolvers = /** @type {any} */ ({});
  resolvers.promise = new Promise((resolve, reject) => Object.assign(resolvers, { resolve, reject }));
  return resolvers;
};

/** @param {string | undefined} password */
function connect(password) {
  return OpenCode.make({
    baseUrl: process.argv[2],
    headers: { authorization: `Basic ${btoa(`opencode:${password}`)}` },
  });
}

const api = connect(process.env.OPENCODE_PASSWORD);
const location = { directory: process.cwd() };

/** @type {any[]} */
const events = [];
const subscription = new AbortController();
(async () => {
  for await (const event of api.event.subscribe({ signal: subscription.signal })) events.push(event);
})();

/**
 * Waits for an event, and takes it, so that the next call finds the next one.
 * @param {string} type
 * @param {{sessionID: string}} [session]
 */
async function next(type, session) {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; ) {
    const at = events.findIndex((e) => e.type === type && (e.data.form ?? e.data).sessionID === session?.sessionID);
    if (at >= 0) return events.splice(at, 1)[0].data;
    await new Promise((resolve) => setTimeout(resolve, 10));
  }
  assert.fail(`no ${type} came`);
}

/** @param {Parameters<typeof api.session.create>[0]} [options] */
async function create(options) {
  return { sessionID: (await api.session.create({ location, ...options })).id };
}

/**
 * Has the model call a tool.
 * @param {{sessionID: string}} session
 * @param {string} tool
 * @param {object} input
 */
function use(session, tool, input) {
  return api.session.prompt({ ...session, text: `${tool} ${JSON.stringify(input)}` });
}

/** @param {{id: string}[]} list */
const ids = (list) => list.map((entry) => entry.id);

await next("server.connected");

await test("the server", async () => {
  assert.match((await api.server.info()).version, /^2\./);
  assert.equal((await api.location.get({ location })).directory, location.directory);
  await assert.rejects(connect("wrong").server.info(), { _tag: "UnauthorizedError" });
  const { code } = await api.server.pair();
  const { token } = await connect("").server.connect({ code });
  assert.match((await connect(token).server.info()).version, /^2\./);
  await assert.rejects(connect("").server.connect({ code }), { _tag: "UnauthorizedError" });
});

await test("a session's life", async () => {
  const s = await create({ title: "First", metadata: { a: 1 } });
  await next("session.created", s);
  await api.session.update({ ...s, title: "Second", metadata: { b: 2 }, permissions: [] });
  assert.equal((await next("session.renamed", s)).title, "Second");
  assert.equal((await api.session.get(s)).title, "Second");
  assert.deepEqual(ids((await api.session.list({ search: "Second" })).data), [s.sessionID]);
  for (const archived of [true, false]) await api.session.update({ ...s, archived });
  await next("session.unarchived", s);
  await api.session.remove(s);
  await next("session.deleted", s);
  await assert.rejects(api.session.get(s), { _tag: "SessionNotFoundError" });
  await assert.rejects(api.session.list({ cursor: "nonsense" }), { _tag: "InvalidCursorError" });
});

await test("a turn, its messages and its log", async () => {
  const s = await create();
  const prompt = { ...s, id: "msg_1", text: "Hello", files: [{ uri: `file://${location.directory}/add.sh` }] };
  await api.session.prompt(prompt);
  await api.experimental.session.wait(s);
  assert.equal((await next("session.text.ended", s)).text, "Done.");
  assert.equal((await api.session.prompt(prompt)).id, "msg_1");
  await assert.rejects(api.session.prompt({ ...prompt, text: "Other" }), { _tag: "ConflictError" });

  const history = await api.session.context(s);
  assert.deepEqual(
    history.map((m) => m.type),
    ["user", "assistant", "idle"],
  );
  const first = await api.message.list({ ...s, limit: 2, order: "asc" });
  const second = await api.message.list({ ...s, cursor: first.cursor.next ?? undefined });
  assert.deepEqual([...first.data, ...second.data], history);
  assert.deepEqual(await api.session.message.get({ ...s, messageID: "msg_1" }), history[0]);
  await assert.rejects(api.session.message.get({ ...s, messageID: "msg_2" }), { _tag: "MessageNotFoundError" });

  const log = [];
  for await (const event of api.experimental.session.log(s)) log.push(event.type);
  assert.deepEqual([log[0], log.at(-1)], ["session.created", "log.synced"]);
  assert.ok(log.includes("session.execution.succeeded"));
});

await test("tools and failures", async () => {
  const s = await create();
  for (const [tool, input, outcome] of /** @type {const} */ ([
    ["write", { path: "note.txt", content: "one\n" }, "success"],
    ["edit", { path: "note.txt", oldString: "one", newString: "two" }, "success"],
    ["glob", { pattern: "*.txt" }, "success"],
    ["grep", { pattern: "two" }, "success"],
    ["read", { path: "absent.txt" }, "failed"],
  ])) {
    await use(s, tool, input);
    await next(`session.tool.${outcome}`, s);
    await next("session.execution.succeeded", s);
  }
  await api.session.prompt({ ...s, text: "fail" });
  await next("session.execution.failed", s);
  assert.equal((await api.session.context(s)).at(-1)?.type, "idle");
});

await test("the inbox and an interrupt", async () => {
  const s = await create();
  await api.session.prompt({ ...s, text: "stall" });
  await next("session.text.delta", s);
  assert.ok(s.sessionID in (await api.session.active()));
  const { id: inboxID } = await api.session.prompt({ ...s, text: "Later", delivery: "queue" });
  await api.session.inbox.update({ ...s, inboxID, delivery: "steer" });
  assert.deepEqual(ids(await api.session.inbox.list(s)), [inboxID]);
  await api.session.inbox.cancel({ ...s, inboxID });
  assert.deepEqual(await api.session.inbox.list(s), []);
  assert.deepEqual(await api.session.interrupt(s), { interrupted: true });
  await next("session.execution.interrupted", s);
  assert.equal((await api.session.context(s)).at(-1)?.type, "idle");
});

await test("permissions", async () => {
  const s = await create({ permissions: [{ action: "shell", resource: "*", effect: "ask" }] });
  await use(s, "shell", { command: "echo hello" });
  const { id: requestID } = await next("permission.asked", s);
  assert.deepEqual(ids(await api.permission.list(s)), [requestID]);
  assert.deepEqual(ids((await api.permission.request.list({ location })).data), [requestID]);
  assert.equal((await api.permission.get({ ...s, requestID })).action, "shell");
  await api.permission.reply({ ...s, requestID, decision: "always" });
  await next("session.tool.success", s);
  await assert.rejects(api.permission.get({ ...s, requestID }), { _tag: "PermissionNotFoundError" });

  const [saved] = await api.permission.saved.list();
  await api.permission.saved.remove({ id: saved.id });
  assert.deepEqual(await api.permission.saved.list(), []);
});

await test("questions", async () => {
  const s = await create();
  const options = ["Red", "Blue"].map((label) => ({ label, description: label }));
  const ask = async () => {
    await use(s, "question", { questions: [{ header: "Colour", question: "Which?", options }] });
    return { ...s, formID: (await next("form.created", s)).form.id };
  };
  const form = await ask();
  assert.deepEqual(ids(await api.session.form.list(s)), [form.formID]);
  assert.deepEqual(ids((await api.form.list({ location })).data), [form.formID]);
  assert.equal((await api.session.form.get(form)).id, form.formID);
  await api.session.form.reply({ ...form, answer: { q0: "Blue" } });
  await next("session.execution.succeeded", s);
  await assert.rejects(api.session.form.cancel(form), { _tag: "FormAlreadySettledError" });

  await api.session.form.cancel(await ask());
  await next("form.cancelled", s);
  await next("session.execution.interrupted", s);
});

/** @param {{sessionID: string}} session */
async function story(session) {
  await api.experimental.session.wait(session);
  return (await api.session.context(session)).map((m) => m.type).join(" ");
}

await test("what a directory offers", async () => {
  assert.ok(ids((await api.agent.list({ location })).data).includes("plan"));
  assert.equal((await api.agent.get({ location, agentID: "explore" })).data.mode, "subagent");
  assert.ok(ids((await api.model.list({ location })).data).includes("scripted"));
  assert.equal((await api.model.default({ location })).data?.id, "scripted");
  assert.deepEqual(ids((await api.provider.list({ location })).data), ["test"]);
  assert.equal((await api.provider.get({ location, providerID: "test" })).data.id, "test");
  assert.ok((await api.command.list({ location })).data.some((command) => command.name === "greet"));
  assert.deepEqual(ids((await api.skill.list({ location })).data), ["tidy"]);
  assert.match(JSON.stringify(await api.config.get({ location })), /"model":"scripted"/);
});

await test("the checkout", async () => {
  assert.equal((await api.project.list())[0].canonical, location.directory);
  assert.equal((await api.vcs.get({ location })).data.provider, "git");
  assert.ok((await api.file.list({ location })).data.some((entry) => entry.path === "add.sh"));
  assert.equal((await api.file.find({ location, query: "add" })).data[0].path, "add.sh");
  assert.match(new TextDecoder().decode(await api.file.read({ location, path: "add.sh" })), /^add\(\)/);
});

await test("the checkout's changes", async () => {
  const note = (/** @type {{file: string}} */ change) => change.file === "note.txt";
  assert.equal((await api.vcs.status({ location })).data.find(note)?.status, "added");
  const base = (await api.vcs.base({ location })).data?.ref;
  const { data } = await api.vcs.diff({ location, mode: "branch", base, context: 12 });
  assert.match(data.find(note)?.patch ?? "", /^\+two$/m);
  assert.deepEqual((await api.vcs.branch.list({ location, search: "absent" })).data, []);
});

await test("worktrees", async () => {
  const project = { projectID: (await api.project.list())[0].id };
  const { directory } = await api.worktree.create({ ...project, name: "side" });
  assert.deepEqual(await next("worktree.updated"), project);
  await api.worktree.refresh(project);
  assert.deepEqual(await api.worktree.list(project), [{ directory, strategy: "git" }, location]);
  await assert.rejects(api.worktree.remove({ ...project, ...location, force: true }), { name: "WorktreeError" });
  await assert.rejects(api.worktree.list({ projectID: "absent" }), { _tag: "ProjectNotFoundError" });
  await api.worktree.remove({ ...project, directory, force: false });
  assert.ok(!existsSync(directory));
});

await test("a background job", async () => {
  const s = await create();
  await use(s, "shell", { command: "sleep 600", background: true });
  await story(s);
  const [job] = (await api.shell.list({ location })).data;
  assert.equal(job.metadata.session, s.sessionID);
  await api.session.remove(s);
  assert.deepEqual((await api.shell.list({ location })).data, []);
});

await test("a running command", async () => {
  const s = await create();
  await use(s, "shell", { command: "echo started; sleep 600" });
  const { shellID: id } = (await next("session.tool.progress", s)).metadata;
  assert.deepEqual(ids((await api.shell.list({ location })).data), [id]);
  assert.equal((await api.shell.output({ id, location, cursor: 0 })).data.output, "started\n");
  await api.session.interrupt(s);
  await next("session.execution.interrupted", s);
  assert.equal((await api.shell.get({ id, location })).data.status, "killed");
});

await test("keys", async () => {
  const integrationID = "openrouter";
  await api.integration.connect.key({ integrationID, location, key: "a-key-0123456789" });
  const spare = await api.credential.create({
    integrationID,
    value: { type: "key", key: "another-key-0123456789" },
    activate: false,
  });
  await api.credential.update({ credentialID: spare.id, label: "spare" });
  await api.credential.activate({ credentialID: spare.id });
  const [active] = (await api.integration.get({ integrationID, location })).data.connections;
  assert.equal(active.type === "credential" && active.id, spare.id);
  assert.ok((await api.integration.list({ location })).data.some((i) => i.id === integrationID));
  for (const { id, value } of await api.credential.list()) {
    assert.deepEqual(value, { type: "key", key: "[redacted]" });
    await api.credential.remove({ credentialID: id });
  }
  await next("credential.switched");
});

await test("what Troupe has none of", async () => {
  for (const group of [api.plugin, api.reference]) {
    assert.deepEqual((await group.list({ location })).data, []);
  }
  assert.deepEqual(await api.experimental.persistentPty.list(await create()), []);
  assert.equal((await api.experimental.usage.limits({ location })).data, null);
  assert.equal((await api.experimental.migration.v1.status()).status, "completed");
});

await test("switches and instructions", async () => {
  const model = { providerID: "test", id: "other" };
  const s = await create({ model: { ...model, id: "scripted" }, permissions: [] });
  await api.session.switchModel({ ...s, model });
  assert.equal((await next("session.model.selected", s)).model.id, "other");
  await api.session.switchAgent({ ...s, agent: "plan" });
  await next("session.agent.selected", s);
  const { entry } = api.experimental.session.instructions;
  await assert.rejects(entry.put({ ...s, key: "large", value: "x".repeat(1 << 16) }), { maxBytes: 1 << 16 });
  await entry.put({ ...s, key: "t3-code", value: "Be brief." });
  assert.deepEqual(await entry.list(s), [{ key: "t3-code", value: "Be brief." }]);

  await api.session.prompt({ ...s, id: `msg_t3_turn_${s.sessionID}:1`, text: "Hello" });
  const step = await next("session.step.started", s);
  assert.deepEqual([step.agent, step.model.id], ["plan", "other"]);
  assert.equal(await story(s), "model-switched agent-switched user assistant idle");
  await api.session.view({ ...s, idle: (await api.session.get(s)).time.idle ?? 0 });
  await next("session.viewed", s);
  await entry.remove({ ...s, key: "t3-code" });
  assert.deepEqual(await entry.list(s), []);
});

await test("inputs other than prompts", async () => {
  const s = await create();
  await api.session.command({ ...s, name: "greet", text: "the team" });
  assert.equal((await next("session.inbox.enqueued", s)).item.payload.text, "Say hello to the team.");
  await next("session.execution.succeeded", s);
  await assert.rejects(api.session.command({ ...s, name: "absent", text: "" }), { _tag: "CommandNotFoundError" });
  const skilled = (/** @type {string} */ id) => api.session.prompt({ ...s, text: "Tidy up", skills: [{ id }] });
  await assert.rejects(skilled("absent"), { _tag: "InvalidRequestError" });
  await skilled("tidy");
  await next("session.execution.succeeded", s);
  await api.experimental.session.skill({ ...s, id: "tidy" });
  await next("session.execution.succeeded", s);
  await api.session.synthetic({ ...s, text: "The build is red.", description: "A notice" });
  assert.match(await story(s), /synthetic assistant idle$/);
  await api.session.shell({ ...s, command: "echo hello" });
  assert.equal((await next("session.tool.success", s)).content[0].text, "hello\n");
  await story(s);
  await api.session.compact(s);
  await next("session.compaction.ended", s);
  assert.match(await story(s), /compaction/);

  const directory = `${location.directory}/.opencode`;
  await api.session.move({ ...s, directory });
  await next("session.moved", s);
  assert.equal((await api.session.get(s)).location.directory, directory);
  await story(s);
});

await test("a subagent", async () => {
  const s = await create();
  await use(s, "subagent", { agent: "general", description: "Greet", prompt: "Hello" });
  const child = { sessionID: (await next("session.tool.progress", s)).metadata.sessionID };
  assert.equal((await next("session.created", child)).parentID, s.sessionID);
  assert.equal(await story(s), "user assistant assistant idle");
  assert.deepEqual(ids((await api.session.list({ parentID: s.sessionID })).data), [child.sessionID]);
});

await test("a diff, a fork and a revert", async () => {
  const s = await create();
  const { id: messageID } = await use(s, "write", { path: "draft.txt", content: "one\n" });
  const whole = await story(s);
  const [{ file, status, additions }] = await api.session.diff(s);
  assert.deepEqual([file, status, additions], ["draft.txt", "added", 1]);
  const fork = { sessionID: (await api.session.fork(s)).id };
  await next("session.forked", fork);
  assert.equal(await story({ sessionID: (await api.session.fork({ ...s, before: messageID })).id }), "");

  assert.equal((await api.session.revert.stage({ ...s, messageID })).files?.length, 1);
  assert.ok(!existsSync(file));
  await api.session.revert.clear(s);
  await next("session.revert.cleared", s);
  assert.ok(existsSync(file));
  await api.session.revert.stage({ ...s, messageID, files: false });
  await api.session.revert.commit(s);
  await next("session.revert.committed", s);
  assert.ok(existsSync(file));
  assert.deepEqual([await story(s), await story(fork)], ["", whole]);
});

await test("schedules", async () => {
  const s = await create();
  const schedules = api.experimental.schedule;
  const daily = {
    ...s,
    name: "Daily",
    prompt: "Hello",
    when: { cron: "0 9 29 2 *", tz: "Asia/Tokyo" },
    ends: { times: 2 },
  };
  const one = { scheduleID: (await schedules.create(daily)).id };
  assert.equal((await schedules.pause(one)).status, "paused");
  assert.equal((await schedules.resume(one)).remainingRuns, 2);
  const soon = await schedules.create({
    ...s,
    prompt: "Hello",
    when: { in: "1 milli" },
    if: { run: "echo so", is: "so" },
  });
  await next("session.execution.succeeded", s);
  const [prompt] = /** @type {any[]} */ (await api.session.context(s));
  assert.deepEqual([prompt.text, prompt.metadata.schedule.id], ["Hello\n\nso", soon.id]);
  assert.equal((await schedules.create({ ...s, prompt: "Hello", until: { run: "echo now" } })).lastOutput, "now");
  await assert.rejects(schedules.create({ ...s, prompt: "Hello", until: { code: "return true" } }), {
    kind: "schedule",
  });
  assert.equal((await schedules.list(s))[0].name, (await schedules.get(one)).name);
  await schedules.delete(one);
  await assert.rejects(schedules.get(one), { _tag: "ScheduleNotFoundError", ...one });
});

await test("an export and an import", async () => {
  const s = await create();
  await use(s, "read", { path: "add.sh" });
  await story(s);
  const exported = await api.experimental.session.export(s);
  await api.session.remove(s);
  await api.experimental.session.import({ ...exported, location });
  assert.deepEqual(await api.session.context(s), exported.messages);
});

await test("an MCP server that a client adds", async () => {
  const server = { location, server: "demo" };
  const script = `${import.meta.dirname}/node_modules/@modelcontextprotocol/server-everything/dist/index.js`;
  const states = async () => (await api.mcp.list({ location })).data.map((entry) => entry.status.status);
  await api.experimental.mcp.add({ ...server, config: { type: "local", command: [process.execPath, script] } });
  const s = await create();
  await use(s, "demo_echo", { message: "ping" });
  assert.match((await next("session.tool.success", s)).content[0].text, /ping/);
  await story(s);
  assert.deepEqual(await states(), ["connected"]);
  assert.notDeepEqual((await api.mcp.resource.catalog({ location })).data.resources, []);
  await api.experimental.mcp.remove(server);
  assert.deepEqual(await states(), []);
  await assert.rejects(api.experimental.mcp.remove(server), { _tag: "McpServerNotFoundError" });
});

subscription.abort();
