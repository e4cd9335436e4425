// Checks recorded exchanges against the schemas in @opencode/protocol, and prints
// the problems as a JSON array. It lists no route and no event of its own.
import { readFileSync } from "node:fs";
import { ClientApi } from "@opencode/protocol/client";
import { Schema } from "effect";
import { HttpApi, HttpApiSchema } from "effect/http-api";

/**
 * @typedef {{method: string, path: string, status: number, contentType: string, body: string}} Exchange
 * @typedef {object} Route
 * @property {string} method
 * @property {string} path
 * @property {Map<number, readonly Schema.Top[]>} replies
 * @property {Schema.Top} [events]
 */

/** @type {Route[]} */
const routes = [];
HttpApi.reflect(ClientApi, {
  onGroup() {},
  onEndpoint({ endpoint, successes, errors }) {
    const stream = [...endpoint.success].find((schema) => "events" in schema);
    routes.push({
      method: endpoint.method,
      path: endpoint.path,
      replies: new Map([...successes, ...errors]),
      events: /** @type {Schema.Top | undefined} */ (stream?.events),
    });
  },
});
// /api/session/active must win over /api/session/:sessionID.
routes.sort((a, b) => a.path.split(":").length - b.path.split(":").length);

/** @param {Exchange} exchange */
function routeOf({ method, path }) {
  return routes.find((route) => {
    const pattern = route.path.replace(/:\w+/g, "[^/]+").replace("*", ".*");
    return route.method === method && new RegExp(`^${pattern}$`).test(path);
  });
}

/**
 * Returns why the value does not fit. A field that OpenCode lacks is a misfit,
 * since that is how a misspelled optional field shows.
 * @param {Schema.Top} schema
 * @param {() => unknown} value
 */
function misfit(schema, value) {
  try {
    const codec = Schema.toCodecJson(/** @type {Schema.Codec<unknown, unknown>} */ (schema));
    Schema.decodeUnknownSync(codec)(value(), { onExcessProperty: "error" });
    return [];
  } catch (error) {
    return [String(error).slice(0, 1000)];
  }
}

/**
 * @param {Schema.Top} schema
 * @param {string} body
 */
function streamProblems(schema, body) {
  // What follows the last blank line was cut short.
  const frames = body.split("\n\n").slice(0, -1);
  return frames.flatMap((frame) => {
    const data = [...frame.matchAll(/^data: ?([^\n]*)/gm)].map((line) => line[1]).join("\n");
    return data ? misfit(schema, () => ({ event: "message", data })).map((why) => `${why}\nin ${data}`) : [];
  });
}

/** @param {Exchange} exchange */
function problems(exchange) {
  const { status, contentType, body } = exchange;
  if (status === 404 && body === "") return []; // A route that is not served.
  const route = routeOf(exchange);
  if (!route) return ["OpenCode has no such route"];
  if (route.events && status === 200) {
    return contentType.startsWith("text/event-stream") ? streamProblems(route.events, body) : [`not a stream`];
  }
  const schemas = route.replies.get(status);
  if (!schemas) return [`OpenCode has no such status here: ${body}`];
  if (schemas.some((schema) => HttpApiSchema.isNoContent(schema.ast))) return body ? ["a body, where none is due"] : [];
  // A file's bytes have no shape.
  if (schemas.some((schema) => Schema.is(schema)(new Uint8Array()) && !Schema.is(schema)({}))) return [];
  if (!contentType.startsWith("application/json")) return [`the content type is ${contentType}`];
  return misfit(Schema.Union(schemas), () => JSON.parse(body)).map((why) => `${why}\nin ${body}`);
}

/** @type {Exchange[]} */
const exchanges = JSON.parse(readFileSync(process.argv[2], "utf8"));
const found = exchanges.flatMap((e) => problems(e).map((why) => `${e.method} ${e.path} ${e.status}: ${why}`));
console.log(JSON.stringify(found));
