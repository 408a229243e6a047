// Schema changes on a table of 2 million rows on PostgreSQL, and how long a writer waits for each step.
import { batch } from "../support/changes.ts";
import { WITH_SCHEMA } from "../support/world.ts";
import { createWorld, longest, refill, toTheEnd } from "./large.ts";
import { round, timed } from "./subject.ts";

const ROWS = 2_000_000;
const CHANGES = {
  "drop an empty column": ["ALTER TABLE t DROP empty"],
  "add a column, update one row": ["ALTER TABLE t ADD note text", "UPDATE t SET note = 'x' WHERE id = 1"],
  "make an index": ["CREATE INDEX by_name ON t (name)"],
  "make it concurrently": ["CREATE INDEX CONCURRENTLY by_city ON t (city)"],
};

export async function migrations() {
  await using world = await createWorld();
  await using app = await world.engine.db.connect();
  await refill(world, ROWS);
  await world.exec("ALTER TABLE t ADD empty text");
  const agent = await world.grant(await world.spawn(), WITH_SCHEMA);
  const write = () => app.sql(`UPDATE t SET views = views + 1 WHERE id = ${Math.ceil(Math.random() * ROWS)}`);
  const table = {};
  for (const [name, statements] of Object.entries(CHANGES)) {
    const figures = table[name] = {};
    const measure = async (step, args) => {
      let time, reply;
      const call = () => toTheEnd(() => agent.call("apply_changes", { ...batch(...statements), ...args }));
      const wait = await longest(write, async () => [time, reply] = await timed(call));
      Object.assign(figures, { [`${step}, ms`]: round(time), [`wait in the ${step}, ms`]: round(wait) });
      return reply;
    };
    const asked = await measure("rehearsal");
    if (asked.code !== "confirmation_required") throw new Error(asked.text);
    await world.approve(asked);
    const { value, text } = await measure("commit", { action_attestation_id: asked.attestation });
    if (!value?.undo_id) throw new Error(text);
  }
  console.table(table);
}
