export default {
  id: "badsetup",
  async setup({ session }) {
    await session.hook("prompt", (e) => {
      e.prompt.text += " from a failed plugin";
    });
    throw new Error("The setup failed.");
  },
};
