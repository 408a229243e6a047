// Shorthand for changes, and for reading their pages without a browser.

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
