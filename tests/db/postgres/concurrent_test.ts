// CREATE and DROP INDEX CONCURRENTLY, under db:schema.
import assert from "node:assert/strict";
import { batch } from "../../support/changes.ts";
import { LooselyPooled, Postgres } from "../../support/postgres.ts";
import { isAlive, until } from "../../support/process.ts";
import { approveAndRun } from "../../support/requests.ts";
import { ALL, test, WITH_SCHEMA } from "../../support/world.ts";

const indexesOf = (world) =>
  world.column(`SELECT concat(indexrelid::regclass, CASE WHEN NOT indisvalid THEN ' invalid' END)
    FROM pg_index WHERE indrelid = 'o'::regclass AND NOT indisprimary ORDER BY 1`);

for (const engine of [Postgres, LooselyPooled]) {
  test(
    `${engine.engine}: an index is built, dropped and put back, and a failed build leaves none`,
    { engine },
    async (world) => {
      const agent = await world.agent(WITH_SCHEMA);
      const asked = await agent.ask("apply_changes", batch("CREATE INDEX CONCURRENTLY by_user ON o (uid)"));
      assert.match(asked.text, /Create index by_user\. Checked, not rehearsed.*blocks neither reads nor writes/s);
      assert.deepEqual(await indexesOf(world), []);
      await world.approve(asked);
      const built = (await asked.retry()).value;
      assert.deepEqual(await indexesOf(world), ["by_user"]);

      const dropped = await world.confirmed(agent, "apply_changes", batch("DROP INDEX CONCURRENTLY by_user"));
      assert.deepEqual(await indexesOf(world), []);
      await world.confirmed(agent, "undo", { undo_id: dropped.undo_id });
      assert.deepEqual(await indexesOf(world), ["by_user"]);
      await world.confirmed(agent, "undo", { undo_id: built.undo_id });

      const twice = batch("CREATE INDEX CONCURRENTLY ON o (id)", "CREATE UNIQUE INDEX CONCURRENTLY one ON o ((1))");
      const failing = await agent.ask("apply_changes", twice);
      await world.approve(failing);
      assert.match((await failing.retry()).text, /^sql_error: Statement 2 of 2.*unique/);
      assert.deepEqual(await indexesOf(world), []);
      await world.output("audit", "verify");
    },
  );
}

test(
  "a concurrent index needs db:schema, a real column, and a change of its own",
  { engine: Postgres },
  async (world) => {
    const build = "CREATE INDEX CONCURRENTLY by_user ON o (uid)";
    await world.unchanged(async () => {
      await (await world.agent(ALL)).refused("insufficient_scope", "apply_changes", batch(build));
      const agent = await world.agent(WITH_SCHEMA);
      await agent.refused("sql_error", "apply_changes", batch(build.replace("uid", "nope")), /nope/);
      await agent.refused("not_permitted", "apply_changes", batch(build, "DELETE FROM o"), /on its own/);
      await agent.refused("sql_error", "apply_changes", batch("DROP INDEX CONCURRENTLY o_pkey"), /constraint/);
    });
    assert.deepEqual(await indexesOf(world), []);
  },
);

test("what a killed build left is dropped when the change is sent again", {
  engine: Postgres,
  sql: `CREATE SEQUENCE calls; CREATE FUNCTION slow(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
    $$ BEGIN IF nextval('public.calls') = 1 THEN PERFORM pg_sleep(600); END IF; RETURN $1; END $$;`,
}, async (world) => {
  const args = batch("CREATE INDEX CONCURRENTLY IF NOT EXISTS by_user ON o (slow(uid))");
  const agent = await world.grant(await world.spawn(), WITH_SCHEMA);
  await approveAndRun(world, await agent.ask("apply_changes", args));
  await until(async () => (await world.column("SELECT pg_sequence_last_value('calls')"))[0] === 1);
  Deno.kill(agent.pid, "SIGKILL");
  await until(async () => !await isAlive(agent.pid));
  assert.deepEqual(await indexesOf(world), ["by_user invalid"]);
  await world.confirmed(await world.agent(WITH_SCHEMA), "apply_changes", args);
  assert.deepEqual(await indexesOf(world), ["by_user"]);
});
