// A plugin describes a value with a JSON Schema, which the host enforces, or with
// a Standard Schema or an Effect schema, which only its own library can.

/** @type {any} */
let effect;

/** @param {unknown} schemaModule the "effect/Schema" that the plugin has installed */
export function useEffect(schemaModule) {
  effect = schemaModule;
}

/** @param {any} schema */
const isEffect = (schema) => Boolean(effect?.isSchema(schema));

/** @param {any} schema */
export const isJSONSchema = (schema) => !isEffect(schema) && !schema?.["~standard"];

/**
 * Returns the JSON Schema of what a schema accepts.
 * @param {any} schema
 */
export function toJSONSchema(schema) {
  if (isJSONSchema(schema)) return schema;
  const { jsonSchema, vendor } = (isEffect(schema) ? effect.toStandardJSONSchemaV1(schema) : schema)["~standard"];
  if (!jsonSchema) throw new Error(`this ${vendor} schema cannot describe itself as a JSON Schema`);
  return jsonSchema.input({ target: "draft-2020-12" });
}

/**
 * Returns a value as its schema reads it, or throws what is wrong with it.
 * @param {any} schema
 * @param {unknown} value
 */
export async function decode(schema, value) {
  if (isJSONSchema(schema)) return value;
  const standard = isEffect(schema) ? effect.toStandardSchemaV1(schema) : schema;
  const result = await standard["~standard"].validate(value);
  if (!result.issues) return result.value;
  /** @param {{ message: string, path?: any[] }} issue */
  const describeIssue = ({ message, path }) =>
    path?.length ? `${path.map((step) => String(step?.key ?? step)).join(".")}: ${message}` : message;
  throw new Error(result.issues.map(describeIssue).join("; "));
}

/**
 * Returns a plugin's value as it is sent, or throws what is wrong with it.
 * @param {any} schema
 * @param {unknown} value
 */
export const encode = async (schema, value) =>
  isEffect(schema) ? effect.encodeUnknownPromise(schema)(value) : decode(schema, value);
