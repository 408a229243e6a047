// Schema changes on a table that is too big to work through before anyone has approved.
import assert from "node:assert/strict";
import { batch, pageText } from "../../support/changes.ts";
import { LooselyPooled, Postgres } from "../../support/postgres.ts";
import { test, WITH_ADMIN, WITH_SCHEMA } from "../../support/world.ts";

const ROWS = 250_001;
/** A sequence does not roll back, so `visits` counts the rows that an index or a check has ever looked at. */
const sql = `
  CREATE SEQUENCE visits CACHE 1000;
  CREATE FUNCTION visit(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
    $$ BEGIN IF $1 = 7 THEN PERFORM nextval('public.visits'); END IF; RETURN $1; END $$;
  CREATE TABLE big (id int PRIMARY KEY, n int, empty text, rare text, label varchar(5), uid int);
  INSERT INTO big SELECT i, i, NULL, CASE WHEN i < 4 THEN 'r' || i END, NULL, 1 FROM generate_series(1, ${ROWS}) AS i;`;
const big = { engine: Postgres, sql };
const dryRun = (agent, ...statements) => agent.ok("apply_changes", { ...batch(...statements), dry_run: true });
const one = async (world, sql) => (await world.column(sql))[0];
const columnsOf = (world) =>
  world.column(
    "SELECT attname FROM pg_attribute WHERE attrelid = 'big'::regclass AND attnum > 0 AND NOT attisdropped ORDER BY 1",
  );
const indexesOf = (world) => world.column("SELECT indexname FROM pg_indexes WHERE tablename = 'big' ORDER BY 1");

async function run(world, agent, tool, args) {
  const asked = await agent.ask(tool, args);
  await world.approve(asked);
  const { value, text } = await asked.retry();
  assert.ok(value, text);
  return { ...value, summary: asked.summary };
}

for (const engine of [Postgres, LooselyPooled]) {
  test(`${engine.engine}: what changes few rows of a big table is shown and undone`, { engine, sql }, async (world) => {
    const agent = await world.agent(WITH_SCHEMA);
    const columns = await columnsOf(world);
    for (
      const [statements, summary] of [
        [["ALTER TABLE big DROP empty"], /^Drops empty; 0 values are lost.*Copy kept/],
        [["ALTER TABLE big DROP rare"], /^Drops rare; 3 values are lost.*Copy kept/],
        [["ALTER TABLE big ADD c int", "UPDATE big SET c = 1 WHERE id = 5"], /^Update 1 row in big.*Copy kept/],
        [
          ["ALTER TABLE big ADD c int DEFAULT 3", "DELETE FROM big WHERE id = 2", "INSERT INTO big (id) VALUES (0)"],
          /^Delete 1 row from big; insert 1 row into big/,
        ],
      ]
    ) {
      const done = await run(world, agent, "apply_changes", batch(...statements));
      assert.match(done.summary, summary);
      assert.notDeepEqual(await columnsOf(world), columns);
      await run(world, agent, "undo", { undo_id: done.undo_id });
      assert.deepEqual(await columnsOf(world), columns);
      assert.equal(
        await one(world, "SELECT concat(count(*), min(id), string_agg(rare, '' ORDER BY id)) FROM big"),
        `${ROWS}1r1r2r3`,
      );
    }

    const asked = await agent.ask("apply_changes", batch("ALTER TABLE big DROP empty"));
    await world.approve(asked);
    await world.exec("UPDATE big SET empty = 'precious' WHERE id = 9");
    assert.equal((await asked.retry()).code, "confirmation_required");
    assert.equal(await one(world, "SELECT empty FROM big WHERE id = 9"), "precious");
  });
}

test(
  "what works through a big table runs once, after the signature, and its definition is undone",
  big,
  async (world) => {
    const agent = await world.agent(WITH_SCHEMA);
    const visits = () => one(world, "SELECT coalesce(pg_sequence_last_value('visits'), 0)");
    const args = batch(
      "CREATE INDEX by_n ON big (visit(n))",
      "ALTER TABLE big ALTER n SET NOT NULL",
      "ALTER TABLE big ADD FOREIGN KEY (uid) REFERENCES u",
      "UPDATE u SET name = 'Al' WHERE id = 2",
    );
    const asked = await agent.ask("apply_changes", args);
    assert.match(
      asked.summary,
      /^Update 1 row in u; alter table big; create index by_n\. Checked, not rehearsed at size\. Copy/,
    );
    assert.match(
      await pageText(asked.link),
      /not rehearsed.*Locked against reads and writes.*big \(.*250,000 rows.*CONCURRENTLY/,
    );
    assert.equal(await visits(), 0);
    await world.approve(asked);
    const { undo_id } = (await asked.retry()).value;
    assert.deepEqual([await indexesOf(world), await visits()], [["big_pkey", "by_n"], 1000]);
    await run(world, agent, "undo", { undo_id });
    assert.deepEqual(await indexesOf(world), ["big_pkey"]);
    await world.exec("INSERT INTO big (id, uid) VALUES (-1, 999); CREATE INDEX by_n ON big (visit(n))");

    const built = await visits();
    const dropped = await run(world, agent, "apply_changes", batch("DROP INDEX by_n"));
    const undo = await agent.ask("undo", { undo_id: dropped.undo_id });
    assert.equal(await visits(), built);
    await world.approve(undo);
    await undo.retry();
    assert.deepEqual(await indexesOf(world), ["big_pkey", "by_n"]);

    const unfit = await agent.ask("apply_changes", batch("DROP INDEX by_n", "ALTER TABLE big ALTER n SET NOT NULL"));
    await world.approve(unfit);
    assert.match((await unfit.retry()).text, /Statement 2 of 2.*null/);
    assert.deepEqual(await indexesOf(world), ["big_pkey", "by_n"]);

    const stale = await agent.ask("apply_changes", batch("CREATE INDEX by_label ON big (label)"));
    await world.approve(stale);
    await world.exec("ALTER TABLE big RENAME label TO was; ALTER TABLE big RENAME rare TO label");
    assert.equal((await stale.retry()).code, "confirmation_required");
    await world.output("audit", "verify");
  },
);

test("what a big table loses is counted, and said to have no undo", big, async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  const asked = await agent.ask("apply_changes", batch("ALTER TABLE big DROP uid"));
  assert.match(asked.summary, /^Drops uid; 250,001 values are lost.*NO COPY/);
  assert.match(await pageText(asked.link), /Drops uid from big ?; 250,001 values are lost, and not shown.*batch_rows/);
  await world.approve(asked);
  assert.equal((await asked.retry()).value.undo_id, null);

  const grown = await agent.ask("apply_changes", batch("ALTER TABLE big DROP rare, ALTER n SET NOT NULL"));
  await world.approve(grown);
  await world.exec("UPDATE big SET rare = 'precious' WHERE id = 9");
  assert.match((await grown.retry()).text, /more would now be lost from big\.rare.*4 values are lost/s);

  const retyped = await dryRun(agent, "ALTER TABLE big ALTER n TYPE bigint");
  assert.match(retyped.warnings.join(" "), /^No undo.*reads and writes until it commits and rewritten: big.*new type/);
  for (const change of ["ALTER n TYPE bigint", "ALTER label TYPE varchar(9)", "DROP rare, ALTER n SET NOT NULL"]) {
    assert.equal((await run(world, agent, "apply_changes", batch(`ALTER TABLE big ${change}`))).undo_id, null);
  }
  assert.deepEqual(await columnsOf(world), ["empty", "id", "label", "n"]);

  await world.exec(
    "ALTER TABLE big ADD a int, ADD b int, ADD c int, ADD d int, ADD e int, ADD f int, ADD g int, ADD h int",
  );
  await world.exec("INSERT INTO big (id, n) SELECT -i, 0 FROM generate_series(1, 150000) AS i; ANALYZE big");
  assert.equal((await dryRun(agent, "TRUNCATE big")).effect.tables[0].deleted, 400_001);
  const dropped = await run(world, agent, "drop_table", { table: "big" });
  assert.match(dropped.summary, /^Drop table big with its 400,001 rows.*NO COPY/);
  assert.equal(await one(world, "SELECT to_regclass('big')::text"), null);
});

test("a backfill under a big table's lock is refused, or runs as written", big, async (world) => {
  const args = batch("ALTER TABLE big ADD c int", "UPDATE big SET c = visit(n)");
  const agent = await world.agent(WITH_SCHEMA);
  await agent.refused("not_permitted", "apply_changes", args, /2 of 2.*keep the big table big locked.*batch_rows/);
  const needsEarlier = batch("CREATE UNIQUE INDEX one_n ON big (n)", "CREATE TABLE k (n int REFERENCES big (n))");
  await agent.refused("not_permitted", "apply_changes", needsEarlier, /2 of 2.*on their own first/);
  await agent.refused("sql_error", "apply_changes", batch("CREATE INDEX ON big (nope)"), /nope/);
  assert.equal(await one(world, "SELECT pg_sequence_last_value('visits')"), null);
  world.configure({ scopes: WITH_ADMIN });
  assert.match((await (await world.agent(WITH_ADMIN)).ask("apply_changes", args)).summary, /as written/);
});

test("a dry run says what the server locks and rewrites, and the safer form", { engine: Postgres }, async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  for (
    const [statement, report] of [
      [
        "CREATE INDEX ON u (name)",
        /^Locked against writes .*not rewritten: u \(under 1,000 rows\)\. Safer.*CONCURRENTLY[^:]*$/,
      ],
      ["ALTER TABLE u ADD c int DEFAULT 1", /^Locked against reads and writes .*not rewritten: u \([^:]*$/],
      ["ALTER TABLE u ADD c uuid DEFAULT gen_random_uuid()", /commits and rewritten: u .*Add the column bare/],
      ["CREATE TABLE k (uid int REFERENCES u)", /^Locked against writes .*: u \([^:]*$/],
      ["ALTER TABLE o ADD CHECK (id > 0)", /: o \(.*NOT VALID/],
      ["CREATE TABLE k (id int)", /^$/],
    ]
  ) assert.match((await dryRun(agent, statement)).warnings.join(" "), report);
});
