import assert from "node:assert/strict";
import { postgresTest as test } from "../../support/postgres.ts";
import { ALL, changeOf, counts, eventually, GRANT_ALL, openEngine, refused, SHOP, trigger, value } from "./engine.ts";

const RICH = `${SHOP}
  CREATE TYPE mood AS ENUM ('sad', 'glad');
  CREATE TABLE note (id serial PRIMARY KEY, n bigint GENERATED ALWAYS AS IDENTITY (START 5), uid int REFERENCES u,
    body varchar(20) COLLATE "POSIX" NOT NULL DEFAULT 'x' CHECK (body <> ''), mood mood, size int GENERATED ALWAYS AS (length(body)) STORED,
    UNIQUE (uid, body)) WITH (fillfactor = 70);
  INSERT INTO note (uid, body, mood) VALUES (2, 'hi', 'glad'), (2, 'ho', NULL);
  CREATE INDEX note_mood ON note (mood) WHERE mood IS NOT NULL;
  COMMENT ON TABLE note IS 'it''s'; COMMENT ON COLUMN note.mood IS 'how'; GRANT SELECT, UPDATE (mood) ON note TO PUBLIC;
  ALTER TABLE note ENABLE ROW LEVEL SECURITY; CREATE POLICY mine ON note USING (uid > 0);
  ${trigger("noop", "BEFORE UPDATE ON note", "RETURN NEW;")}
  CREATE TABLE bag (a int, b text); INSERT INTO bag VALUES (1, 'x'), (1, 'y'), (1, NULL);
  CREATE VIEW names AS SELECT id, name FROM u; CREATE VIEW few AS SELECT * FROM names WHERE id < 3; GRANT SELECT ON few TO PUBLIC;`;

test("migrations are shown, and undone to the same rows and the same pg_dump", async () => {
  await using e = await openEngine(RICH);
  const schema = e.schema();
  for (
    const [statements, rows, objects] of [
      ["ALTER TABLE u ADD vip boolean NOT NULL DEFAULT false", {}, "altered u"],
      [
        "ALTER TABLE u ADD at timestamptz DEFAULT now(), ADD uid uuid DEFAULT gen_random_uuid()",
        { u: [0, 3, 0] },
        "altered u",
      ],
      [["ALTER TABLE u ADD mail text", "UPDATE u SET mail = upper(email)", "ALTER TABLE u DROP email"], {
        u: [0, 1, 0],
      }, "altered u"],
      ["ALTER TABLE u ALTER credit TYPE numeric(8, 2) USING credit / 4", { u: [0, 3, 0] }, "altered u"],
      ["ALTER TABLE u ADD at timestamptz DEFAULT now()", {}, "altered u"],
      ["ALTER TABLE note ALTER n TYPE int", {}, "altered note"],
      ["ALTER TABLE bag DROP b", { bag: [0, 2, 0] }, "altered bag"],
      ["ALTER TABLE note DROP mood", { note: [0, 1, 0] }, "altered note,dropped note_mood"],
      [
        [
          "ALTER TABLE u RENAME name TO title",
          "ALTER TABLE o RENAME TO orders",
          "CREATE VIEW o AS SELECT * FROM orders",
        ],
        {},
        "altered orders,altered u,altered names,created o",
      ],
      [{ kind: "drop", table: "note" }, { note: [2, 0, 0] }, "dropped note,dropped note_mood,dropped noop"],
      ["DROP TABLE u CASCADE", { u: [3, 0, 0] }, "altered note,altered o,dropped u,dropped few,dropped names"],
      [
        [
          "CREATE TABLE k (id serial PRIMARY KEY, uid int REFERENCES u)",
          "INSERT INTO k (uid) SELECT id FROM u",
          "CREATE UNIQUE INDEX ku ON k (uid)",
        ],
        { k: [0, 0, 3] },
        "created k,created ku",
      ],
      ["CREATE TABLE copy AS SELECT id, now() AS at FROM u", { copy: [0, 0, 3] }, "created copy"],
      [
        ["DROP TRIGGER noop ON note", "DROP INDEX note_mood", "CREATE OR REPLACE VIEW few AS SELECT * FROM names"],
        {},
        "altered few,dropped note_mood,dropped noop",
      ],
      [["ALTER TABLE o DROP CONSTRAINT o_uid_fkey, ALTER name SET NOT NULL", "DELETE FROM u WHERE id = 1"], {
        u: [1, 0, 0],
      }, "altered o"],
      [
        [
          "CREATE TABLE o2 (id int PRIMARY KEY, name text)",
          "INSERT INTO o2 SELECT id, name FROM o",
          "DROP TABLE o",
          "ALTER TABLE o2 RENAME TO o",
        ],
        { o: [3, 0, 3] },
        "dropped o,created o",
      ],
    ]
  ) {
    const label = JSON.stringify(statements);
    const changed = await e.roundTrip(statements).catch((error) => assert.fail(`${label}: ${error.message}`));
    assert.deepEqual(counts(changed), rows, label);
    assert.equal(`${changed.effect.schema.map(({ change, name }) => `${change} ${name}`)}`, objects, label);
    assert.equal(changed.undone.irreversible, undefined, label);
    assert.deepEqual(e.schema(), schema, label);
  }
  assert.deepEqual(await e.sql("INSERT INTO note (body) VALUES ('next') RETURNING id, n"), [[3, 7]]);
});

test("the undo of a migration loses no later value, row or index", async () => {
  await using e = await openEngine();
  for (
    const [statement, later, mend, pattern] of [
      [
        "ALTER TABLE u ADD vip int DEFAULT 0",
        "UPDATE u SET vip = 1 WHERE id = 2",
        "UPDATE u SET vip = 0",
        /u 2 .*"vip"/,
      ],
      ["ALTER TABLE u ADD vip int", "CREATE INDEX later ON u (vip)", "DROP INDEX later", /"later" was added since/],
      ["CREATE TABLE k (id int PRIMARY KEY)", "INSERT INTO k VALUES (1)", "DELETE FROM k", /k 1 .*added since/],
      [
        "ALTER TABLE o ALTER id TYPE numeric",
        "INSERT INTO o VALUES (1.5)",
        "DELETE FROM o WHERE id = 1.5",
        /old type cannot hold/,
      ],
      ["DROP TABLE o", "CREATE TABLE o (x int)", "DROP TABLE o", /"o" exists again/],
    ]
  ) {
    const { copy } = await e.change(statement);
    await e.asRole(later);
    const before = await e.dump();
    refused(await e.restore(copy), "undo_conflict", pattern);
    assert.deepEqual(await e.dump(), before);
    await e.asRole(mend);
    value(await e.restore(copy));
  }
});

test("a row committed while DROP TABLE waits for its lock is not lost unseen", async () => {
  await using e = await openEngine();
  const rehearsed = value(await e.rehearse("DROP TABLE o"));
  await using reader = await e.connect();
  await using writer = await e.connect();
  const waiting = (mode) =>
    eventually(async () => (await e.sql("SELECT FROM pg_locks WHERE NOT granted AND mode = $1", mode)).length > 0);
  // The writer queues behind the run that finds out what to copy, and so gets in before the run that copies.
  await reader.sql("BEGIN; SELECT FROM o");
  const applying = e.apply("DROP TABLE o", rehearsed);
  await waiting("AccessExclusiveLock");
  const writing = writer.sql("BEGIN; INSERT INTO o VALUES (13, 2, 'late')");
  await waiting("RowExclusiveLock");
  await reader.sql("COMMIT");
  await writing;
  await waiting("AccessExclusiveLock");
  await writer.sql("COMMIT");
  refused(await applying, "rows_changed");
  assert.deepEqual(await e.sql("SELECT count(*) FROM o"), [[4]]);
});

test("a dropped partition's rows are counted, and the page is told that no undo can follow", async () => {
  await using e = await openEngine(
    `CREATE TABLE ev (k int) PARTITION BY LIST (k); CREATE TABLE ev1 PARTITION OF ev FOR VALUES IN (1);
    CREATE TABLE ev2 PARTITION OF ev FOR VALUES IN (2); INSERT INTO ev VALUES (1), (1), (2)`,
  );
  const dropped = value(await e.rehearse("DROP TABLE ev1"));
  assert.deepEqual(dropped.rows("ev"), [{ before: ["1"] }, { before: ["1"] }]);
  assert.ok(dropped.irreversible);
  await e.roundTrip(["ALTER TABLE ev ADD v int", "CREATE INDEX ON ev (v)"]);
});

test("without db:admin, a change holds nothing that cannot be shown", async () => {
  await using e = await openEngine(`${SHOP} CREATE FUNCTION label(o) RETURNS text LANGUAGE sql RETURN 'x'`);
  const [rows, schema] = [await e.dump(), e.schema()];
  for (
    const sql of [
      "COMMIT",
      "SET ROLE admin",
      "DO $$ BEGIN DELETE FROM o; END $$",
      "CALL p()",
      "COPY o FROM STDIN",
      "SELECT 1",
      "GRANT ALL ON o TO PUBLIC",
      "CREATE EXTENSION dblink",
      "CREATE TEMP TABLE t (x int)",
      "CREATE TABLE pg_temp.t (x int)",
      "CREATE FUNCTION f() RETURNS int RETURN 1",
      "CREATE INDEX CONCURRENTLY ON o (name)",
      "ALTER ROLE CURRENT_USER PASSWORD 'x'",
      "ALTER TABLE o DISABLE TRIGGER USER",
      "ALTER TABLE o DISABLE /**/ ROW LEVEL SECURITY",
      "DROP SCHEMA public CASCADE",
      "DROP TABLE o CASCADE",
      "UPDATE o SET name = set_config('search_path', '', false)",
      "UPDATE o SET id = setval('s', 1)",
      "WITH d AS (DELETE FROM o RETURNING *) SELECT * INTO kept FROM d",
    ]
  ) refused(await e.rehearse(["UPDATE u SET credit = 0", sql]), "not_permitted");
  refused(await e.rehearse("DELETE FROM o /* WHERE id = 10"), "sql_error", /unterminated/);
  refused(await e.rehearse({ kind: "drop", table: "u" }), "sql_error", /CASCADE/);
  refused(await e.rehearse("DELETE FROM o; COMMIT"), "invalid_arguments");
  refused(await e.rehearse({ kind: "delete", table: "o", where: "false) OR (true", params: [] }), "invalid_arguments");
  refused(
    await e.rehearse(["DELETE FROM o", "UPDATE u SET nam = 1"]),
    "sql_error",
    /^Statement 2 of 2: .*Did you mean "name"/,
  );
  const access = { scopes: ALL.slice(0, 3), hide: [] };
  refused(await e.database.rehearse(changeOf("DROP TABLE o"), e.context({ access }), () => {}), "insufficient_scope");
  assert.deepEqual([await e.dump(), e.schema()], [rows, schema]);
});

test("a role that does not own the table cannot change its schema", async () => {
  await using e = await openEngine(SHOP + GRANT_ALL, { owner: false });
  refused(await e.rehearse({ kind: "drop", table: "o" }), "not_permitted", /must be owner/);
  assert.deepEqual(await e.sql("SELECT count(*) FROM o"), [[3]]);
});
