// Schema changes, and the table rebuilds that migration tools write for SQLite.
import assert from "node:assert/strict";
import { batch, counts, pageText, roundTrip } from "../../../support/changes.ts";
import { test, WITH_SCHEMA } from "../../../support/world.ts";

const AROUND = `CREATE INDEX by_name ON u(name); CREATE VIEW names AS SELECT name FROM u;
  CREATE TRIGGER noted AFTER INSERT ON o BEGIN UPDATE u SET name = name WHERE id = new.uid; END;
  CREATE TABLE c(id INTEGER PRIMARY KEY AUTOINCREMENT, v); INSERT INTO c VALUES (5, 'x'), (9, 'y'); DELETE FROM c WHERE id = 9;`;
const changesOf = ({ effect }) => effect.schema.map(({ type, name, change }) => `${change} ${type} ${name}`);

test(
  "each kind of schema change is shown and undone, dropped columns' data included",
  { sql: AROUND },
  async (world) => {
    const agent = await world.agent(WITH_SCHEMA);
    for (
      const [statements, schema, rows] of [
        [["ALTER TABLE u ADD age INTEGER DEFAULT '7'"], ["altered table u"], []],
        [["ALTER TABLE u ADD age DEFAULT 0", "UPDATE u SET age = 3 WHERE id = 2"], ["altered table u"], ["u -0 ~1 +0"]],
        [["ALTER TABLE u DROP email"], ["altered table u"], ["u -0 ~1 +0"]],
        [
          [
            "UPDATE o SET name = 'x'",
            "ALTER TABLE o DROP name",
            "ALTER TABLE o ADD name",
            "DELETE FROM o WHERE id = 10",
          ],
          ["altered table o"],
          ["o -1 ~2 +0"],
        ],
        [["ALTER TABLE u RENAME name TO title"], [
          "altered table u",
          "altered index by_name",
          "altered view names",
          "altered trigger noted",
        ], []],
        [["ALTER TABLE c RENAME TO d", "INSERT INTO d(v) VALUES ('z')"], ["altered table d"], ["d -0 ~0 +1"]],
        [["CREATE TABLE n AS SELECT * FROM o", "CREATE UNIQUE INDEX i ON n(id)"], [
          "created table n",
          "created index i",
        ], ["n -0 ~0 +3"]],
        [["DROP VIEW names", "DROP INDEX by_name", "DROP TRIGGER noted"], [
          "dropped index by_name",
          "dropped view names",
          "dropped trigger noted",
        ], []],
        [
          [
            "CREATE TRIGGER t AFTER DELETE ON o BEGIN INSERT INTO secret VALUES (CASE 1 WHEN 1 THEN 2 END); END;",
            "DELETE FROM o",
          ],
          ["created trigger t"],
          ["o -3 ~0 +0", "secret -0 ~0 +3"],
        ],
        [["DROP TABLE c"], ["dropped table c"], ["c -1 ~0 +0"]],
        [
          [
            "CREATE VIRTUAL TABLE f USING fts5(name, content=u, content_rowid=id)",
            "INSERT INTO f(f) VALUES ('rebuild')",
          ],
          ["created table f"],
          [],
        ],
      ]
    ) {
      const result = await roundTrip(world, agent, batch(...statements));
      assert.deepEqual([changesOf(result).sort(), counts(result)], [schema.sort(), rows], String(statements));
    }
    await roundTrip(
      world,
      agent,
      batch("ALTER TABLE u RENAME TO people"),
      () => assert.equal(world.column("SELECT * FROM names").length, 3),
    );
  },
);

const REBUILDS = {
  Prisma: [
    "-- RedefineTables\nPRAGMA defer_foreign_keys=ON;",
    "PRAGMA foreign_keys=OFF;",
    `CREATE TABLE "new_u" ("id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, "name" TEXT NOT NULL, "at" DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP);`,
    `INSERT INTO "new_u" ("id", "name") SELECT "id", "name" FROM "u";`,
    `DROP TABLE "u";`,
    `ALTER TABLE "new_u" RENAME TO "u";`,
    `CREATE INDEX "by_name" ON "u"("name");`,
    `PRAGMA foreign_key_check("u");`,
    "PRAGMA foreign_keys=ON;",
    "PRAGMA defer_foreign_keys=OFF;",
  ],
  Django: [
    `CREATE TABLE "new__u" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar(50) NOT NULL, "email" text NOT NULL)`,
    `INSERT INTO "new__u" ("id", "name", "email") SELECT "id", "name", coalesce("email", '') FROM "u"`,
    `DROP TABLE "u"`,
    `ALTER TABLE "new__u" RENAME TO "u"`,
  ],
  Alembic: [
    "CREATE TABLE _alembic_tmp_u (id INTEGER NOT NULL, name TEXT, email TEXT, PRIMARY KEY (id), CONSTRAINT one UNIQUE (name))",
    "INSERT INTO _alembic_tmp_u (id, name, email) SELECT u.id, u.name, u.email FROM u",
    "DROP TABLE u",
    "ALTER TABLE _alembic_tmp_u RENAME TO u",
    "CREATE INDEX by_name ON u(name)",
  ],
  "renaming first": [
    "ALTER TABLE u RENAME TO old",
    "CREATE TABLE u(id INTEGER PRIMARY KEY, name TEXT, email TEXT, CHECK (id > 0))",
    "INSERT INTO u SELECT * FROM old",
    "DROP TABLE old",
  ],
};

for (const [style, updated] of Object.entries({ Prisma: 3, Django: 2, Alembic: 0, "renaming first": 0 })) {
  test(
    `a table rebuild by ${style} fires no cascade, shows only what differs, and is undone`,
    { sql: AROUND },
    async (world) => {
      const result = await roundTrip(world, await world.agent(WITH_SCHEMA), batch(...REBUILDS[style]), () => {
        assert.deepEqual(world.column("SELECT count(*) FROM names UNION ALL SELECT count(*) FROM o"), [3, 3]);
        assert.deepEqual(world.column("SELECT \"table\" FROM pragma_foreign_key_list('o')"), ["u"]);
      });
      assert.deepEqual(counts(result), updated ? [`u -0 ~${updated} +0`] : []);
      assert.equal(changesOf(result)[0], "altered table u");
    },
  );
}

test("a rebuild that would leave orphans or break a key is refused", async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  const rebuild = (table, definition, select) =>
    batch(
      `CREATE TABLE n${definition}`,
      `INSERT INTO n ${select}`,
      `DROP TABLE ${table}`,
      `ALTER TABLE n RENAME TO ${table}`,
    );
  await world.unchanged(async () => {
    const lossy = rebuild("u", "(id INTEGER PRIMARY KEY)", "SELECT id FROM u WHERE id > 1");
    await agent.refused(
      "sql_error",
      "apply_changes",
      lossy,
      /o\(uid\) refers to u, and 2 of its rows.*nothing cascades/,
    );
    await agent.refused("sql_error", "apply_changes", rebuild("u", "(id)", "SELECT id FROM u"), /foreign key mismatch/);
    await agent.refused(
      "sql_error",
      "apply_changes",
      rebuild("secret", "(token REFERENCES u)", "SELECT * FROM secret"),
      /FOREIGN KEY/,
    );
  });
});

test("undoing a migration keeps later work, or refuses where it could not", async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  const migration = batch(
    "ALTER TABLE u DROP email",
    "ALTER TABLE u ADD age",
    "CREATE TABLE n(id INTEGER PRIMARY KEY)",
  );
  const asked = await agent.ask("apply_changes", migration);
  assert.match(await pageText(asked.link), /Schema table u .*- email TEXT \+ age .* SQL .*'a@x.test' column dropped/);
  await world.approve(asked);
  const { undo_id } = (await asked.retry()).value;
  for (
    const [since, back, why] of [
      ["UPDATE u SET age = 3 WHERE id = 2", "UPDATE u SET age = NULL", /u 2 .*"age"/],
      ["UPDATE u SET age = 3 WHERE id = 1", "UPDATE u SET age = NULL", /u 1 .*"age"/],
      ["INSERT INTO n VALUES (4)", "DELETE FROM n", /n 4 .*added since/],
      ["CREATE INDEX i ON n(id)", "DROP INDEX i", /index "i" was added since/],
    ]
  ) {
    world.exec(since);
    await world.unchanged(() => agent.refused("undo_conflict", "undo", { undo_id }, why));
    world.exec(back);
  }
  world.exec("INSERT INTO u(name) VALUES ('Di'); UPDATE u SET name = 'Al' WHERE id = 1; CREATE INDEX later ON u(name)");
  await (await world.agent()).refused("insufficient_scope", "undo", { undo_id }, /db:schema/);
  const migrated = world.dump();
  const undone = await world.confirmed(agent, "undo", { undo_id });
  assert.deepEqual(world.column("SELECT name || ' ' || quote(email) FROM u ORDER BY id"), [
    "Al 'a@x.test'",
    "Bo NULL",
    "Cy NULL",
    "Di NULL",
  ]);
  assert.deepEqual(world.column("SELECT name FROM pragma_index_list('u')"), ["later"]);
  await world.confirmed(agent, "undo", { undo_id: undone.undo_id });
  assert.deepEqual(world.dump(), migrated);
});

test("a script may use temporary tables and double-quoted text, as sqlite3 lets it", async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  const file = (script) => ({ script, reason: "The next migration" });
  const script = `CREATE TEMPORARY TABLE kept AS SELECT * FROM o; CREATE TABLE temp.unused (x);
    DROP TABLE o; CREATE TABLE o (id INTEGER PRIMARY KEY, uid INTEGER REFERENCES u, name TEXT, kind TEXT);
    INSERT INTO o SELECT *, "plain" FROM temp.kept; DROP TABLE kept;`;
  const { warnings } = await agent.ok("apply_changes", { ...file(script), dry_run: true });
  assert.match(`${warnings}`, /Line 3: there is no column "plain"/);
  await roundTrip(world, agent, file(script), async (result) => {
    assert.deepEqual([changesOf(result), counts(result)], [["altered table o"], ["o -0 ~3 +0"]]);
    assert.deepEqual(await world.column("SELECT DISTINCT kind FROM o"), ["plain"]);
  });
  await world.unchanged(async () => {
    const hiding = file("CREATE TEMP TABLE IF NOT EXISTS o (id); DELETE FROM o");
    await agent.refused("not_permitted", "apply_changes", hiding, /would hide "o"/);
    await agent.refused("sql_error", "apply_changes", batch('UPDATE o SET name = "plain"'), /no such column/);
  });
});

test("foreign keys may be off for a drop, as Prisma writes it, if that leaves no orphan", async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  const drop = (table) => batch("PRAGMA foreign_keys=off", `DROP TABLE "${table}"`, "PRAGMA foreign_keys=on");
  await roundTrip(world, agent, drop("o"), (result) => assert.deepEqual(counts(result), ["o -3 ~0 +0"]));
  await world.unchanged(() => agent.refused("sql_error", "apply_changes", drop("u"), /3 of its rows would point at/));
});

test("a script's user_version is shown, committed and undone with it", async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  const file = (script) => ({ script, reason: "The next migration" });
  const version = () => world.column("PRAGMA user_version")[0];
  await agent.refused("sql_error", "apply_changes", file("PRAGMA user_version = 9; DROP TABLE nope"));
  await agent.refused("invalid_arguments", "apply_changes", file("PRAGMA user_version = 'x'"), /line 1: .*number/);
  const first = await world.confirmed(agent, "apply_changes", file("ALTER TABLE u ADD x; PRAGMA user_version = 1"));
  assert.deepEqual(changesOf(first), ["altered table u", "altered setting user_version"]);
  const second = await world.confirmed(agent, "apply_changes", file("PRAGMA main.user_version(2)"));
  assert.equal(version(), 2);
  await agent.refused("undo_conflict", "undo", { undo_id: first.undo_id }, /user_version/);
  for (const { undo_id } of [second, first]) await world.confirmed(agent, "undo", { undo_id });
  await world.grant(agent);
  await agent.refused("insufficient_scope", "apply_changes", file("PRAGMA user_version = 3"));
  assert.equal(version(), 0);
});

test("a script may rebuild a search index", {
  sql: "CREATE VIRTUAL TABLE found USING fts5(name, content = o, content_rowid = id)",
}, async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  const command = (word) => ({ script: `INSERT INTO found (found) VALUES ('${word}')`, reason: "Fill the index" });
  const { summary } = await world.confirmed(agent, "apply_changes", command("rebuild"));
  assert.match(summary, /found/);
  await agent.refused("not_permitted", "apply_changes", command("delete-all"));
  assert.deepEqual(world.column("SELECT rowid FROM found('lamp')"), [11]);
});

test("a script may set an AUTOINCREMENT counter, and says so", { sql: AROUND }, async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  const args = { script: "UPDATE sqlite_sequence SET seq = 100 WHERE name = 'c'", reason: "Start later" };
  const { warnings } = await agent.ok("apply_changes", { ...args, dry_run: true });
  assert.match(`${warnings}`, /counter of c goes from 9 to 100/);
  await roundTrip(world, agent, args, ({ summary }) => {
    assert.match(summary, /^Write sqlite_sequence/);
    assert.deepEqual(world.column("SELECT seq FROM sqlite_sequence"), [100]);
  });
  const { undo_id } = await world.confirmed(agent, "apply_changes", {
    ...args,
    script: `${args.script}; DELETE FROM o`,
  });
  world.exec("INSERT INTO c (v) VALUES ('later')");
  await world.confirmed(agent, "undo", { undo_id });
  assert.deepEqual(world.column("SELECT seq FROM sqlite_sequence"), [101]);
});
