// Offers commands, tools, agents and an RPC, and calls the host.
const number = { type: "object", properties: { n: { type: "number" } }, required: ["n"] };
const direct = { codemode: false };

const offers = {
  id: "offers",
  methods: {
    half: { input: number, output: number, errors: { odd: number } },
    tour: { input: {}, output: {} },
  },
  events: { halved: { schema: number } },
};

export default {
  id: "offers",
  async setup(ctx) {
    await ctx.agent.transform((agents) => {
      agents.update("poet", (agent) => {
        agent.description = "Rhymes.";
        agent.system = "You rhyme.";
        agent.steps = 9;
      });
      agents.remove("explore");
    });
    await ctx.tool.transform((tools) => {
      tools.add({
        name: "double",
        description: "Doubles n.",
        input: number,
        output: number,
        options: { ...direct, namespace: "math" },
        async execute({ n }, call) {
          await call.progress({ half: true });
          return { output: { n: n * 2, for: `${call.sessionID} ${call.agent}` }, metadata: { exact: true } };
        },
      });
      tools.add({
        name: "boom",
        description: "Fails.",
        input: { type: "object" },
        options: direct,
        execute: () => Promise.reject(new Error("It went bang.")),
      });
      tools.update("read", (read) => {
        read.description = "Reads, as a plugin says.";
      });
      tools.remove("grep");
    });
    let description = "Greets.";
    await ctx.command.transform((commands) =>
      commands.add({
        name: "greet",
        description,
        async execute({ sessionID, prompt, delivery }) {
          await ctx.session.prompt({ sessionID, text: `Greet ${prompt.text}`, delivery });
        },
      }),
    );

    const first = async (events) => {
      for await (const event of events) return event;
    };
    const succeeded = first(ctx.event.subscribe({ types: ["session.execution.succeeded"] }));
    const halved = first(ctx.rpc(offers).events.subscribe("halved"));
    const agentsAtSetup = (await ctx.agent.list()).data.some((agent) => agent.id === "build");

    const { events } = await ctx.rpc.register(offers, {
      async half({ n }, { error }) {
        if (n === 1) return error("odd", "It is odd.", { n });
        if (n === 3) return error("undeclared", "It is odd too.", { n });
        if (n === 5) throw new Error("A secret.");
        if (n === 7) return { n: "no number" };
        await events.emit("halved", { n });
        return { n: n / 2 };
      },
      async tour() {
        description = "Greets again.";
        await ctx.command.reload();
        return {
          agentsAtSetup,
          command: (await ctx.command.list()).data.find(({ name }) => name === "greet").description,
          events: [(await succeeded).data.sessionID, (await halved).type, (await halved).data],
          rpc: [await ctx.rpc(offers).half({ n: 8 }), await ctx.rpc(offers).half({ n: 1 }).catch((failure) => failure)],
          sessions: await sessions(ctx),
          storage: await store(ctx.storage),
        };
      },
    });
  },
};

async function sessions({ session, location }) {
  const { id: sessionID, location: at } = await session.create({ title: "Made" });
  await session.update({ sessionID, title: "Renamed" });
  await session.switchAgent({ sessionID, agent: "poet" });
  await session.synthetic({ sessionID, text: "Recite." });
  await session.wait({ sessionID });
  const { title, agent, outcome } = await session.get({ sessionID });
  const said = (await session.context({ sessionID })).findLast(({ type }) => type === "assistant").content[0].text;
  const listed = (await session.list({ search: "Renamed" })).data.length;
  const interrupt = await session.interrupt({ sessionID });
  await session.remove({ sessionID });
  const gone = await session.get({ sessionID }).catch((error) => error._tag);
  return [at.directory === location.directory, title, agent, outcome, said, listed, interrupt, gone];
}

async function store(storage) {
  for (const key of ["a/2", "a/1", "a/3", "b"]) await storage.set(key, { key });
  await storage.remove("a/3");
  const page = await storage.scan({ prefix: "a/", limit: 1 });
  const rest = await storage.scan({ prefix: "a/", after: page.next });
  return [await storage.get("b"), typeof (await storage.get("a/3")), page, rest];
}
