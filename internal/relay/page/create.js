// The form for a new session.

/** @import { Model } from "./conversation.js" */
/** @import { Link, Target } from "./link.js" */
import { h } from "./dom.js";
import { refused } from "./link.js";
import { field, openForm } from "./sheet.js";

/**
 * @typedef {{providerID: string, modelID: string}} ModelRef
 *
 * @typedef {object} Catalog
 * @property {{id: string, name: string, models: Record<string, {name?: string, variants?: object}>}[]} all
 * @property {{name: string}[]} [agents]
 * @property {ModelRef} [defaultModel]
 * @property {{model: ModelRef, variant?: string}} [currentModel]
 *
 * @typedef {{id: string, usedDefaults: boolean}} Created With usedDefaults, the host took none of the choices.
 */

/** @type {(providerID: string, modelID: string) => string} */
const modelValue = (providerID, modelID) => JSON.stringify({ providerID, modelID });

/**
 * Selects a value, which is added if the host did not list it.
 * @type {(select: HTMLSelectElement, value: string, label?: string) => void}
 */
function choose(select, value, label = value) {
  if (![...select.options].some((option) => option.value === value)) select.append(new Option(label, value));
  select.value = value;
}

/**
 * @param {Link} link
 * @param {Target} target A host, or a session whose folder the new one shares.
 * @param {{agent?: string, model?: Model}} inherited
 * @param {(created: Created) => void} done
 */
export async function openCreate(link, target, inherited, done) {
  const agent = h("select");
  const model = h("select");
  const variant = h("select");
  const org = h("select");
  const variantField = field("Variant", variant);
  const orgField = field("Organization", org);
  variantField.hidden = true;
  orgField.hidden = true;
  const hint = h("p", "hint", "Asking the host what it offers…");
  const submit = h("button", { className: "primary", disabled: true }, "Start");
  const fields = [field("Agent", agent), field("Model", model), variantField, orgField, hint];
  openForm("New session", fields, submit, async () => {
    const chosen = {
      agent: agent.value || undefined,
      model: model.value ? { ...JSON.parse(model.value), variant: variant.value || undefined } : undefined,
      orgId: org.value || undefined,
    };
    done(await create(link, target, chosen));
  });

  /** @type {[Catalog | undefined, {organizations: string[]} | undefined]} */
  const [catalog, user] = await Promise.all([
    link.command("list_models", target, { protocolVersion: 1 }).catch(() => undefined),
    link.call("user").catch(() => undefined),
  ]);
  agent.append(new Option("Default", ""), ...(catalog?.agents ?? []).map(({ name }) => new Option(name)));
  choose(agent, inherited.agent ?? "");
  const showVariants = offerModels(model, variant, catalog);
  model.addEventListener("change", () => {
    variantField.hidden = !showVariants("");
  });
  const current = catalog?.currentModel;
  const last =
    inherited.model ?? (current && { ...current.model, id: current.model.modelID, variant: current.variant });
  if (last) choose(model, modelValue(last.providerID, last.id), `${last.providerID}/${last.id}`);
  variantField.hidden = !showVariants(last?.variant ?? "");
  org.append(new Option("Default", ""), ...(user?.organizations ?? []).map((id) => new Option(id)));
  orgField.hidden = org.length === 1;
  hint.textContent = catalog ? "" : "The host did not list its agents and models.";
  if (target.sessionId) hint.append(" It starts in the same folder as this one.");
  hint.hidden = !hint.textContent;
  submit.disabled = false;
}

/**
 * Lists the models. It returns a function that lists the variants of the chosen
 * one, selects one of them, and reports whether there is a choice.
 * @type {(model: HTMLSelectElement, variant: HTMLSelectElement, catalog?: Catalog) => (selected: string) => boolean}
 */
function offerModels(model, variant, catalog) {
  /** @type {Map<string, string[]>} */
  const variants = new Map();
  model.append(new Option(catalog?.defaultModel ? `Default (${catalog.defaultModel.modelID})` : "Default", ""));
  for (const provider of catalog?.all ?? []) {
    const group = h("optgroup", { label: provider.name || provider.id });
    for (const [id, info] of Object.entries(provider.models)) {
      const value = modelValue(provider.id, id);
      variants.set(value, Object.keys(info.variants ?? {}));
      group.append(new Option(info.name ?? id, value));
    }
    if (group.firstChild) model.append(group);
  }
  return (selected) => {
    variant.replaceChildren(new Option("Default", ""), ...(variants.get(model.value) ?? []).map((v) => new Option(v)));
    choose(variant, selected === "default" ? "" : selected);
    return variant.length > 1;
  };
}

/** @type {(link: Link, target: Target, chosen: object) => Promise<Created>} */
async function create(link, target, chosen) {
  /** @param {object} data */
  const ask = async (data) => (await link.command("create_session", target, { protocolVersion: 1, ...data })).sessionID;
  try {
    return { id: await ask(chosen), usedDefaults: false };
  } catch (error) {
    // An older host refuses any choice, so ask again without them.
    if (!refused(error, "invalid create_session command")) throw error;
    return { id: await ask({}), usedDefaults: true };
  }
}
