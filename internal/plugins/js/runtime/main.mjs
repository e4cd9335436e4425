// Runs one setup of one plugin for the host, which starts this file.

import { createRequire } from "node:module";
import process from "node:process";
import { makeContext } from "./context.mjs";
import { endSubscriptions } from "./events.mjs";
import { closeBody, nextChunk } from "./http.mjs";
import { invoke, settle } from "./registry.mjs";
import { useEffect } from "./schema.mjs";
import { serve } from "./wire.mjs";

/** @type {{ id: string, setup: (context: object) => unknown }} */
let plugin;
/** @type {unknown} */
let cleanup;

/** @param {{ url: string, entry: string, effect: string }} script */
async function load({ url, entry, effect }) {
  if (!process.versions.bun && Number.parseInt(process.versions.node, 10) < 20) {
    throw new Error(`plugins need Node 20 or later, and ${process.execPath} is ${process.version}`);
  }
  // Compiled CommonJS files look for it.
  globalThis.require ??= createRequire(entry);
  if (effect) useEffect(await import(effect));
  const exported = (await import(url)).default;
  if (typeof exported?.effect === "function" && !exported.setup) {
    throw new Error("the plugin uses OpenCode's Effect API, which Troupe lacks: it runs plugins with a setup function");
  }
  if (typeof exported?.id !== "string" || !exported.id || typeof exported.setup !== "function") {
    throw new Error("the plugin's default export must have an id and a setup function");
  }
  plugin = exported;
  return plugin.id;
}

// As in OpenCode, an error that nothing catches does not end a plugin.
process.on("uncaughtException", (error) => console.error("uncaught:", error));
process.on("unhandledRejection", (error) => console.error("unhandled:", error));

try {
  await serve({
    load,
    invoke,
    next: nextChunk,
    close: closeBody,
    ping() {},
    async setup(given) {
      cleanup = await plugin.setup(makeContext(given));
      await settle();
    },
    async cleanup() {
      endSubscriptions();
      if (typeof cleanup === "function") await cleanup();
      await settle();
    },
  });
} catch (error) {
  console.error(error);
}
process.exit(1);
