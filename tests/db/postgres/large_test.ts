// What a large change may cost this process and the application.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { postgresTest } from "../../support/postgres.ts";
import { changeOf, counts, eventually, openEngine, refused, value } from "./engine.ts";

/** `megabytes` of text that takes next to no room on disk. */
const wide = (name, megabytes) =>
  `CREATE TABLE ${name} (id int PRIMARY KEY, body text);
  INSERT INTO ${name} SELECT i, repeat('x', 1000000) FROM generate_series(1, ${megabytes}) AS i;`;

postgresTest("over a million rows are refused before one is written, and pointed to batch_rows", async () => {
  await using it = await openEngine(
    `CREATE UNLOGGED TABLE t AS SELECT i AS id, 0 AS v FROM generate_series(0, 1000000) AS i;
    CREATE SEQUENCE written`,
  );
  refused(await it.rehearse("UPDATE t SET v = nextval('written')"), "not_permitted", /1,000,000 rows.*batch_rows/);
  assert.deepEqual(await it.sql("SELECT is_called FROM written"), [[false]]);
  assert.deepEqual(counts(value(await it.rehearse("DELETE FROM t WHERE id < 3"))), { t: [3, 0, 0] });
  // Rows that only running it can count.
  const joined = "DELETE FROM t USING (SELECT 0 AS v) AS other WHERE t.v = other.v";
  refused(await it.rehearse(joined), "not_permitted", /1,000,000 rows.*batch_rows/);
  assert.deepEqual(await it.sql("SELECT count(*)::int FROM t"), [[1_000_001]]);
});

postgresTest("rows that must be held whole share one budget, and rows that stream need none", async () => {
  await using it = await openEngine(`${wide("a", 200)} ${wide("b", 55)} CREATE SEQUENCE gate`, {
    limits: { seconds: 600 },
  });
  const rehearse = (sql) => it.database.rehearse(changeOf(sql), it.context(), () => {});
  const emptied = (table) => [`ALTER TABLE ${table} ALTER body TYPE varchar USING ''`];
  refused(await rehearse([...emptied("a"), ...emptied("b")]), "not_permitted", /over 250 MB/);
  assert.match(value(await rehearse(["DELETE FROM a", "DELETE FROM b"])).irreversible, /250 MB.*batch_rows/);

  // Its second run comes after the table has been copied, and waits there.
  const waits = "UPDATE a SET body = body WHERE (SELECT pg_sleep(600 * (nextval('gate') - 1))) IS NULL";
  const stop = new AbortController();
  const first = it.database.rehearse(changeOf([...emptied("a"), waits]), it.context({ signal: stop.signal }), () => {});
  const isWaiting = async () => (await it.sql("SELECT last_value::int FROM gate"))[0][0] === 2;
  while (!await isWaiting()) assert.equal(await Promise.race([first, sleep(50)]), undefined);
  refused(await rehearse(emptied("b")), "busy", /Other large changes/);
  stop.abort();
  refused(await first, "cancelled");
  assert.deepEqual(counts(value(await rehearse(emptied("b")))), { b: [0, 55, 0] });
  assert.deepEqual(await it.sql("SELECT min(length(body)) FROM (TABLE a UNION ALL TABLE b) AS t"), [[1_000_000]]);
});

postgresTest("a table that was small enough to be copied when it was dropped can be brought back", async () => {
  await using it = await openEngine(wide("a", 90), { limits: { seconds: 600 } });
  const dropped = await it.change("DROP TABLE a");
  assert.equal(dropped.irreversible, undefined);
  await it.change(dropped.copy);
  assert.deepEqual(await it.sql("SELECT count(*)::int, min(length(body)) FROM a"), [[90, 1_000_000]]);
});

postgresTest("the dead rows that a rehearsal leaves do not make a table too big for a copy", async () => {
  await using it = await openEngine(
    `CREATE TABLE a (id int PRIMARY KEY, body text) WITH (autovacuum_enabled = off);
    INSERT INTO a SELECT i, 'kept' FROM generate_series(1, 11000) AS i;`,
    { limits: { seconds: 600 } },
  );
  const sql = "ALTER TABLE a DROP COLUMN body";
  const rehearsed = value(await it.rehearse(sql));
  await it.sql("BEGIN; INSERT INTO a SELECT -i, repeat('x', 1900) FROM generate_series(1, 55000) AS i; ROLLBACK");
  assert.deepEqual(await it.sql("SELECT pg_table_size('a') > 1e8"), [[true]]);
  assert.equal(value(await it.rehearse(sql)).irreversible, undefined);
  await it.change(value(await it.apply(sql, rehearsed)).copy);
  assert.deepEqual(await it.sql("SELECT count(*)::int FROM a WHERE body = 'kept'"), [[11000]]);
});

postgresTest("a table of few rows is big by what they hold, or by its files if those are huge", async () => {
  await using it = await openEngine(
    `CREATE TABLE a (id int, body text) WITH (autovacuum_enabled = off);
    INSERT INTO a SELECT i, repeat('x', 1900) FROM generate_series(1, 55000) AS i;
    CREATE UNLOGGED TABLE b (id int, body text) WITH (fillfactor = 10, autovacuum_enabled = off);
    INSERT INTO b SELECT i, repeat('x', 500) FROM generate_series(1, 62000) AS i;`,
    { limits: { seconds: 600 } },
  );
  assert.deepEqual(await it.sql("SELECT pg_table_size('b') > 5e8"), [[true]]);
  for (const table of ["a", "b"]) {
    assert.equal(value(await it.rehearse(`CREATE INDEX ON ${table} (id)`)).effect.unrehearsed, "described", table);
  }
});

postgresTest("in a deadlock with the application, the rehearsal gives way and tries again", async () => {
  await using it = await openEngine();
  await using app = await it.connect();
  await app.sql("BEGIN; UPDATE u SET credit = 2 WHERE id = 2");
  const rehearsal = it.rehearse([
    "UPDATE u SET credit = credit + 100 WHERE id = 1",
    "UPDATE u SET credit = credit + 100 WHERE id = 2 AND (SELECT pg_sleep(0.3)) IS NOT NULL",
  ]);
  await eventually(async () =>
    (await it.sql("SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = $1", it.name)).length
  );
  // The application waits first, which would make it the server's victim.
  await app.sql("UPDATE u SET credit = 1 WHERE id = 1; COMMIT");
  assert.deepEqual(value(await rehearsal).rows("u").map(({ after }) => after[3]), ["101", "102"]);
  assert.deepEqual(await it.sql("SELECT credit FROM u ORDER BY id"), [[1], [2], [30]]);
});

postgresTest("rows that swap or shift their keys are not taken for rows that kept them", async () => {
  await using it = await openEngine(`
    CREATE TABLE swap (id int PRIMARY KEY DEFERRABLE, name text); INSERT INTO swap VALUES (1, 'a'), (2, 'b');
    CREATE TABLE shift (id int PRIMARY KEY, name text); INSERT INTO shift VALUES (1, 'a'), (2, 'b');`);
  for (const [table, id] of [["swap", "3 - id"], ["shift", "id - 1"]]) {
    const rows = value(await it.rehearse(`UPDATE ${table} SET id = ${id}`)).rows(table);
    assert.deepEqual(rows.map(({ before, after }) => before[1] + after[1]), ['"a""a"', '"b""b"']);
  }
});
