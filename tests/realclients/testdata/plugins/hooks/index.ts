// Uses each hook that both hosts have, and tells what it saw over RPC.
import { Plugin, Rpc } from "@opencode/plugin";
import { Error as ToolError } from "@opencode/plugin/promise/tool";
import { shout } from "./shout.js";

export default Plugin.define({
  id: "hooks",
  async setup({ session, tool, permission, shell, rpc, options, location }) {
    const seen: Record<string, unknown> = { options, inLocation: location.directory === location.project.directory };
    const notes = Rpc.define({ id: "hooks", methods: { seen: { input: {}, output: {} } }, events: {} });
    await rpc.register(notes, { seen: async () => JSON.parse(JSON.stringify(seen)) });

    await session.hook("prompt", (e) => {
      seen.prompt ??= [e.sessionID, e.messageID.slice(0, 4), e.prompt.text, e.delivery];
      e.prompt.text += " one";
    });
    await session.hook("prompt", async (e) => {
      e.prompt.text += " two";
    });
    const disposed = await session.hook("prompt", (e) => {
      e.prompt.text += " disposed";
    });
    await disposed.dispose();
    await disposed.dispose();

    await session.hook("title", (e) => {
      e.result = "A plugin's title";
    });
    await session.hook("context", (e) => {
      const parts = e.messages.map((m) => `${m.role}:${m.content.map((part) => part.type)}`);
      if (parts.length > 1) seen.context ??= [e.agent, e.model, parts.slice(0, 3), typeof e.tools.read.description];
      e.system.push({ type: "text", text: `Obey ${options.word}.` });
      e.options.temperature = 0.25;
      delete e.tools.glob;
    });
    await session.hook("compaction", (e) => {
      e.result = { summary: "A plugin's summary" };
    });
    await session.hook("retry", (e) => {
      seen.retry = [e.agent, e.attempt, e.error.status, e.decision.retry];
      e.decision = { retry: true, delay: 1 };
    });

    for (const providerID of ["test", "other"]) {
      const mark = (e: { headers: Record<string, string>; kind: string }) => {
        e.headers[`x-for-${providerID}`] = e.kind;
      };
      await session.hook("model.request", mark, { providerID });
    }
    await session.hook("http.request", async (e) => {
      const body = JSON.stringify({ ...JSON.parse(await e.request.text()), user: "rewritten" });
      const headers = new Headers(e.request.headers);
      headers.delete("content-length");
      headers.set("x-path", new URL(e.request.url).pathname);
      e.request = new Request(e.request.url, { method: "POST", headers, body });
    });
    await session.hook("http.response", async (e) => {
      if (e.response.ok) e.response = new Response(shout(await e.response.text()), e.response);
    });

    await tool.hook("execute.before", (e) => {
      const input = e.input as { command?: string };
      if (input.command === "echo blocked") throw new ToolError({ message: "A hook blocked it." });
      if (input.command === "echo asked") e.input = { command: "echo changed $FROM_HOOK" };
    });
    await tool.hook("execute.after", (e) => {
      if (e.status === "error" && e.tool === "boom") seen.failure = e.error.message;
      if (e.status === "completed" && e.tool === "shell") {
        seen.after = [e.input, e.result.content];
        e.result = { ...e.result, content: "Replaced." };
      }
    });
    await permission.hook("evaluate", (e) => {
      if (e.resources[0] !== "echo denied") return;
      seen.permission = [e.sessionID, e.agent, e.action, e.effect, e.source?.type];
      e.effect = "deny";
      e.message = "A hook denied it.";
    });
    await shell.hook("create.before", (e) => {
      e.env.FROM_HOOK = String(e.cwd === location.directory);
    });
  },
});
