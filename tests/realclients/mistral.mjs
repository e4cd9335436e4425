// Sends a request body again through Mistral's own SDK, which refuses or drops what
// Mistral does not define. It prints the deltas that the SDK reads from the reply.
import { Mistral } from "@mistralai/mistralai";

const [serverURL, body] = process.argv.slice(2);

/**
 * Spells the keys of a request as the SDK does. A tool's schema stays as it is.
 * @param {any} value
 * @returns {any}
 */
function camelCase(value) {
  if (Array.isArray(value)) return value.map(camelCase);
  if (value === null || typeof value !== "object") return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, member]) => [
      key.replace(/_(.)/g, (_, letter) => letter.toUpperCase()),
      key === "parameters" ? member : camelCase(member),
    ]),
  );
}

const client = new Mistral({ serverURL, apiKey: "key" });
const deltas = [];
for await (const event of await client.chat.stream(camelCase(JSON.parse(body)))) {
  deltas.push(event.data.choices[0].delta);
}
console.log(JSON.stringify(deltas));
