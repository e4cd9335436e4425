export default {
  id: "badtransform",
  async setup({ command, rpc }) {
    await rpc.register({ id: "bad", methods: { call: { input: {}, output: {} } }, events: {} }, { call: async () => 1 });
    await command.transform(() => {
      throw new Error("The transform failed.");
    });
  },
};
