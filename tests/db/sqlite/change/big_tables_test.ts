import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { batch } from "../../../support/changes.ts";
import { test, WITH_SCHEMA } from "../../../support/world.ts";

const sql = `PRAGMA journal_mode = wal;
  CREATE TABLE big (id INTEGER PRIMARY KEY AUTOINCREMENT, n int, empty text, spare text);
  CREATE VIRTUAL TABLE words USING fts5(body);
  WITH RECURSIVE c(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM c WHERE i <= 250000) INSERT INTO big (n) SELECT 1 FROM c;`;

test("an index or an empty column of a big table is asked for without the write lock", { sql }, async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  const definitions = () => world.column("SELECT sql FROM sqlite_schema WHERE tbl_name = 'big'");
  const before = await definitions();
  const application = new DatabaseSync(world.database);
  application.exec("BEGIN IMMEDIATE");
  const asked = await agent.ask("apply_changes", batch("ALTER TABLE big DROP empty", "CREATE INDEX by_n ON big (n)"));
  application.close();
  assert.match(asked.summary, /^Drops empty; 0 values are lost.*create index by_n.*not rehearsed at size\. Copy kept/);
  await world.approve(asked);
  const { undo_id } = (await asked.retry()).value;
  assert.match(`${await definitions()}`, /n int, spare text.*by_n/);
  await world.confirmed(agent, "undo", { undo_id });
  assert.deepEqual(await definitions(), before);

  const unfit = await agent.ask("apply_changes", batch("CREATE UNIQUE INDEX one ON big (n)"));
  await world.approve(unfit);
  assert.match((await unfit.retry()).text, /^sql_error.*UNIQUE/);

  const stale = await agent.ask("apply_changes", batch("ALTER TABLE big DROP spare"));
  await world.approve(stale);
  await world.exec("UPDATE big SET spare = 'precious' WHERE id = 9");
  assert.match((await stale.retry()).summary, /^Drops spare; 1 value is lost/);
  assert.deepEqual(await definitions(), before);
  await world.output("audit", "verify");
});
