// Migrations of more than tables, and what the catalog holds beside a table's definition.
import assert from "node:assert/strict";
import { postgresTest as test } from "../../support/postgres.ts";
import { counts, openEngine, refused, SHOP, value } from "./engine.ts";

const OBJECTS = `${SHOP}
  CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TYPE pair AS (a int, b text);
  CREATE DOMAIN price AS numeric DEFAULT 1 CONSTRAINT positive CHECK (VALUE > 0);
  CREATE SEQUENCE ticket START 7; SELECT nextval('ticket');
  CREATE TABLE note (id serial PRIMARY KEY, mood mood DEFAULT 'sad', moods mood[], price price, code varchar(5),
    CONSTRAINT known CHECK (code IN ('a', 'b', 'c')));
  INSERT INTO note (mood, moods, code) VALUES ('glad', '{sad,glad}', 'a'), ('sad', NULL, 'b');
  CREATE INDEX glad ON note (id) WHERE mood = 'glad';
  CREATE VIEW codes AS SELECT id, code, mood FROM note; CREATE VIEW some_codes AS SELECT code FROM codes;
  CREATE MATERIALIZED VIEW tally AS SELECT uid, count(*) FROM o GROUP BY 1; CREATE UNIQUE INDEX tally_uid ON tally (uid);
  CREATE SCHEMA old; CREATE TABLE old.t (id int PRIMARY KEY); INSERT INTO old.t VALUES (1); COMMENT ON SCHEMA old IS 'x'`;

const TUNED = `${SHOP}
  CREATE TABLE t (id int PRIMARY KEY WITH (fillfactor = 60), k int NOT NULL, body text) WITH (toast.autovacuum_enabled = off);
  INSERT INTO t VALUES (1, 1, 'x'); CREATE UNIQUE INDEX tk ON t (k); CREATE INDEX tl ON t (lower(body));
  ALTER TABLE t REPLICA IDENTITY USING INDEX tk, CLUSTER ON t_pkey, ALTER body SET STORAGE EXTERNAL,
    ALTER body SET STATISTICS 5, ALTER body SET COMPRESSION pglz, ALTER k SET (n_distinct = 3);
  ALTER INDEX tl ALTER 1 SET STATISTICS 9; COMMENT ON INDEX tk IS 'k'; COMMENT ON CONSTRAINT t_pkey ON t IS 'key';
  CREATE TABLE ev (k int, v int) PARTITION BY LIST (k); CREATE TABLE ev1 PARTITION OF ev FOR VALUES IN (1);
  CREATE TABLE ev2 PARTITION OF ev FOR VALUES IN (2); INSERT INTO ev VALUES (1, 1), (2, 2);
  CREATE TYPE pair AS (a int, b text); CREATE TABLE held (id int PRIMARY KEY, p pair); INSERT INTO held VALUES (1, '(1,x)')`;

/** Each case is a script, the objects that it must show, and the rows. */
async function roundTrips(setup, cases) {
  await using e = await openEngine(setup);
  const schema = e.schema();
  for (const [script, objects, rows = {}] of cases) {
    const changed = await e.roundTrip(e.database.split(script))
      .catch((error) => assert.fail(`${script}: ${error.message}`));
    assert.equal(`${(changed.effect.schema ?? []).map(({ change, name }) => `${change} ${name}`)}`, objects, script);
    assert.deepEqual(counts(changed), rows, script);
    assert.deepEqual(e.schema(), schema, script);
  }
}

test("enums, domains and composite types are shown and undone", () =>
  roundTrips(OBJECTS, [
    ["CREATE TYPE size AS ENUM ('s', 'm'); ALTER TABLE u ADD size size NOT NULL DEFAULT 's'", "altered u,created size"],
    [
      "ALTER TYPE mood ADD VALUE 'calm' BEFORE 'glad'; CREATE TABLE diary (mood mood); ALTER TABLE u ADD mood mood",
      "altered u,altered mood,created diary",
    ],
    ["ALTER TYPE mood RENAME VALUE 'sad' TO 'low'", "altered note,altered mood"],
    ["ALTER TYPE mood RENAME TO feeling", "altered note,altered feeling,altered glad"],
    [
      `DROP VIEW codes CASCADE; DROP INDEX glad; ALTER TABLE note DROP moods;
      CREATE TYPE mood_new AS ENUM ('sad', 'glad', 'calm'); ALTER TABLE note ALTER mood DROP DEFAULT;
      ALTER TABLE note ALTER mood TYPE mood_new USING (mood::text::mood_new);
      ALTER TYPE mood RENAME TO mood_old; ALTER TYPE mood_new RENAME TO mood; DROP TYPE mood_old;
      ALTER TABLE note ALTER mood SET DEFAULT 'calm'`,
      "altered note,altered mood,dropped codes,dropped some_codes,dropped glad",
      { note: [0, 1, 0] },
    ],
    ["DROP TYPE mood CASCADE", "altered note,dropped mood,dropped codes,dropped some_codes,dropped glad", {
      note: [0, 2, 0],
    }],
    ["CREATE DOMAIN code AS text CHECK (VALUE <> ''); ALTER TABLE o ALTER name TYPE code", "altered o,created code"],
    ["ALTER DOMAIN price DROP CONSTRAINT positive; ALTER DOMAIN price SET DEFAULT 2", "altered price"],
    ["DROP DOMAIN price CASCADE", "dropped price,altered note", { note: [0, 2, 0] }],
    ["ALTER TYPE pair ADD ATTRIBUTE c int", "altered pair"],
    ["DROP TYPE pair", "dropped pair"],
  ]));

test("sequences, schemas, comments, materialized views and TRUNCATE are shown and undone", () =>
  roundTrips(OBJECTS, [
    ["CREATE SEQUENCE n; ALTER TABLE u ADD n int DEFAULT nextval('n')", "altered u,created n", { u: [0, 3, 0] }],
    ["CREATE SEQUENCE n OWNED BY u.id; ALTER TABLE u ALTER id SET DEFAULT nextval('n')", "altered u"],
    ["ALTER SEQUENCE ticket INCREMENT 5", "altered ticket"],
    ["ALTER SEQUENCE ticket OWNED BY u.id", "dropped ticket,altered u"],
    ["ALTER SEQUENCE note_id_seq RENAME TO notes; ALTER SEQUENCE notes AS bigint", "altered note"],
    ["DROP SEQUENCE ticket", "dropped ticket"],
    [
      "DROP TABLE note CASCADE; CREATE TABLE note (id serial PRIMARY KEY)",
      "dropped note,dropped codes,dropped some_codes,dropped glad,created note",
      { note: [2, 0, 0] },
    ],
    ["CREATE SCHEMA more; CREATE TABLE more.t AS SELECT 1 AS id", "created more,created more.t", {
      "more.t": [0, 0, 1],
    }],
    ["ALTER SCHEMA old RENAME TO older", "altered older,altered older.t"],
    ["DROP SCHEMA old CASCADE", "dropped old,dropped old.t", { "old.t": [1, 0, 0] }],
    [
      `COMMENT ON TABLE u IS 'a'; COMMENT ON COLUMN u.name IS 'b'; COMMENT ON TYPE mood IS 'c'; COMMENT ON INDEX glad IS 'd';
      COMMENT ON SCHEMA old IS NULL; COMMENT ON VIEW codes IS 'e'`,
      "altered old,altered u,altered mood,altered codes,altered glad",
    ],
    ["CREATE MATERIALIZED VIEW names AS SELECT name FROM u; CREATE INDEX n ON names (name)", "created names,created n"],
    ["DELETE FROM o WHERE id = 12; REFRESH MATERIALIZED VIEW tally", "altered tally", { o: [1, 0, 0] }],
    ["DROP MATERIALIZED VIEW tally", "dropped tally,dropped tally_uid"],
    ["TRUNCATE u CASCADE", "", { o: [3, 0, 0], u: [3, 0, 0] }],
    ["TRUNCATE note RESTART IDENTITY; INSERT INTO note (code) VALUES ('c')", "altered note", { note: [1, 1, 0] }],
  ]));

test("a column changes its type beneath its views, or by a formula, and gets the old one back", () =>
  roundTrips(OBJECTS, [
    [
      `DROP VIEW codes CASCADE; ALTER TABLE note ALTER code TYPE varchar(50);
      CREATE VIEW codes AS SELECT id, code, mood FROM note; CREATE VIEW some_codes AS SELECT code FROM codes`,
      "altered note",
    ],
    ["ALTER TABLE u ALTER name TYPE jsonb USING to_jsonb(name)", "altered u", { u: [0, 3, 0] }],
    ["ALTER TABLE u ALTER name TYPE int USING length(name)", "altered u", { u: [0, 3, 0] }],
    ["ALTER TABLE u ALTER email TYPE text[] USING ARRAY[email]", "altered u", { u: [0, 3, 0] }],
    ["ALTER TABLE u ALTER credit TYPE timestamptz USING to_timestamp(credit)", "altered u", { u: [0, 3, 0] }],
    ["ALTER TABLE u ALTER id TYPE bigint", "altered u"],
  ]));

test("a key and the columns that point at it change their type together", () =>
  roundTrips(SHOP, [
    [
      `ALTER TABLE o DROP CONSTRAINT o_uid_fkey, ALTER uid TYPE text;
      ALTER TABLE u DROP CONSTRAINT u_pkey, ALTER id TYPE text, ADD PRIMARY KEY (id);
      ALTER TABLE o ADD FOREIGN KEY (uid) REFERENCES u`,
      "altered o,altered u",
      { o: [0, 3, 0], u: [3, 0, 3] },
    ],
  ]));

test("a view comes back even if the server then prints it in other words", async () => {
  await using e = await openEngine(`${SHOP} CREATE VIEW v AS SELECT id, name FROM u UNION SELECT NULL, NULL`);
  const rows = await e.sql("TABLE v ORDER BY id");
  await e.roundTrip("DROP VIEW v");
  assert.deepEqual(await e.sql("TABLE v ORDER BY id"), rows);
});

test("storage, replication and partitions' own settings are shown, and come back", () =>
  roundTrips(TUNED, [
    ["DROP TABLE t", "dropped t,dropped tk,dropped tl", { t: [1, 0, 0] }],
    ["ALTER TABLE t DROP body", "altered t,dropped tl", { t: [0, 1, 0] }],
    ["DROP INDEX tk", "dropped tk"],
    ["ALTER TABLE t ALTER body SET (n_distinct = 1)", "altered t"],
    ["ALTER TABLE t REPLICA IDENTITY FULL", "altered t,altered tk"],
    ["ALTER TABLE t CLUSTER ON tk, ALTER body SET STORAGE MAIN, ALTER k SET STATISTICS 7", "altered t,altered tk"],
    ["ALTER TABLE ev1 ALTER v SET DEFAULT 5", "altered ev1"],
    ["ALTER TABLE ev ADD w int NOT NULL DEFAULT 5", "altered ev"],
    ["ALTER TABLE ev ADD w uuid DEFAULT gen_random_uuid()", "altered ev", { ev: [0, 2, 0] }],
    ["ALTER TYPE pair RENAME ATTRIBUTE b TO c", "altered pair"],
  ]));

test("a change is refused if it alters something that no page would show", async () => {
  await using e = await openEngine(`${TUNED}; CREATE INDEX ON ev (v); CREATE TYPE span AS RANGE (subtype = int);
    CREATE TABLE h (old o); CREATE DOMAIN users AS u[]; CREATE TABLE deep (old users);
    INSERT INTO h SELECT o FROM o; INSERT INTO deep SELECT array_agg(u) FROM u`);
  const before = [await e.dump(), e.schema()];
  for (
    const [sql, pattern] of [
      ["ALTER TABLE o DROP name", /type o that are stored in h/],
      ["ALTER TABLE u DROP email", /type u that are stored in deep/],
      ["ALTER TYPE pair DROP ATTRIBUTE b", /type pair that are stored in held/],
      ["ALTER INDEX ev1_v_idx SET (fillfactor = 50)", /index ev1_v_idx/],
      ["ALTER TYPE span RENAME TO gap", /type span/],
    ]
  ) refused(await e.rehearse(["UPDATE t SET k = 2", sql]), "not_permitted", pattern);
  assert.deepEqual([await e.dump(), e.schema()], before);
});

test("the undo of a type or a sequence loses no later value, and repeats no number", async () => {
  await using e = await openEngine(OBJECTS);
  for (
    const [statement, later, mend, pattern] of [
      [
        "ALTER TYPE mood ADD VALUE 'calm'",
        "INSERT INTO note (mood) VALUES ('calm')",
        "DELETE FROM note WHERE mood = 'calm'",
        /converted back to the old type of note.mood/,
      ],
      ["CREATE TYPE size AS ENUM ('s')", "ALTER TABLE u ADD size size", "ALTER TABLE u DROP size", /"size"/],
      ["CREATE SCHEMA more", "CREATE TABLE more.t ()", "DROP TABLE more.t", /"more"/],
      [
        "CREATE SEQUENCE n",
        "ALTER TABLE u ALTER id SET DEFAULT nextval('n')",
        "ALTER TABLE u ALTER id DROP DEFAULT",
        /"u"/,
      ],
      ["TRUNCATE o", "INSERT INTO o VALUES (10, 2, 'new')", "DELETE FROM o", /conflicts/],
    ]
  ) {
    const { copy } = await e.change(statement);
    await e.asRole(later);
    const before = [await e.dump(), e.schema()];
    refused(await e.restore(copy), "undo_conflict", pattern);
    assert.deepEqual([await e.dump(), e.schema()], before);
    await e.asRole(mend);
    value(await e.restore(copy));
  }
  for (
    const statement of ["DROP SEQUENCE ticket", "ALTER SEQUENCE ticket RESTART", "ALTER SEQUENCE ticket CACHE 1 CYCLE"]
  ) {
    const [[last]] = await e.sql("SELECT nextval('ticket')");
    await e.roundTrip(statement);
    assert.deepEqual(await e.sql("SELECT nextval('ticket')"), [[last + 1]], statement);
  }
});

test("a refusal names what it refuses, and text is only text", async () => {
  await using e = await openEngine();
  for (
    const [sql, pattern] of [
      ["CREATE OR REPLACE FUNCTION f() RETURNS int RETURN 1", /CREATE OR REPLACE FUNCTION is not allowed.*db:admin/],
      ["ALTER TABLE u ENABLE ROW LEVEL SECURITY", /ROW LEVEL SECURITY is not allowed/],
      ["ALTER TABLE u INHERIT o", /INHERIT is not allowed/],
      ["BEGIN", /BEGIN is not allowed.*leave out BEGIN/],
    ]
  ) refused(await e.rehearse(sql), "not_permitted", pattern);
  assert.deepEqual(await e.rows("SELECT 'see pg_stat_activity'"), [["see pg_stat_activity"]]);
  await e.roundTrip(`ALTER TABLE u ADD inherit text DEFAULT 'owner to pg_temp; setval(1)' /* row level security */`);
});
