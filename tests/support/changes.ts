// Shorthand for changes, and for reading their pages without a browser.
import assert from "node:assert/strict";

/** A statement is its SQL, or `[sql, ...params]`. */
export function batch(...statements) {
  return {
    statements: statements.map((given) =>
      typeof given === "string" ? { sql: given } : { sql: given[0], params: given.slice(1) }
    ),
    reason: "The test asked for it",
  };
}

/** Such as `["u -1 ~0 +0"]`: deleted, updated and inserted. */
export function counts({ effect }) {
  return effect.tables.map(({ table, deleted, updated, inserted }) => `${table} -${deleted} ~${updated} +${inserted}`);
}

export async function pageText(link) {
  const markup = await (await fetch(link)).text();
  return markup.replace(/<\/?mark>/g, "").replace(/<[^>]*>/g, " ").replace(
    /&#(\d+);/g,
    (_, code) => String.fromCharCode(code),
  ).replace(/\s+/g, " ");
}

/** Makes a change and has the agent undo it, which must leave the database as it was. Returns the change's result. */
export function roundTrip(world, agent, args, check = () => {}, tool = "apply_changes") {
  return world.unchanged(async () => {
    const result = await world.confirmed(agent, tool, args);
    await check(result);
    await world.confirmed(agent, "undo", { undo_id: result.undo_id });
    return result;
  });
}

/** `meanwhile` is what the application does between the approval and the retry, as SQL or a function. */
async function approved(world, agent, args, meanwhile, tool) {
  const asked = await agent.ask(tool, args);
  await world.approve(asked);
  await (typeof meanwhile === "string" ? world.exec(meanwhile) : meanwhile?.());
  return asked;
}

export async function committed(world, agent, args, meanwhile, tool = "apply_changes") {
  const asked = await approved(world, agent, args, meanwhile, tool);
  const { value, text } = await asked.retry();
  assert.ok(value, `${JSON.stringify(args)}\n${text}`);
  return { ...value, summary: asked.summary };
}

/** The approval must run nothing, and the reply must say why. */
export async function askedAgain(world, agent, args, meanwhile, why, tool = "apply_changes") {
  const asked = await approved(world, agent, args, meanwhile, tool);
  const { code, text } = await world.unchanged(() => asked.retry());
  assert.match(code, /^(rows_changed|confirmation_required)$/, text);
  assert.match(text, why);
}
