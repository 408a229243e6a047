// What a confirmed call removed or overwrote can be put back exactly, by the owner alone.
import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { mock } from "node:test";
import { PROGRAM, run } from "../../../support/process.ts";
import { test } from "../../../support/world.ts";

const ADA = { table: "u", where: "id = 1" };
const ODD = `CREATE TABLE odd(v, r REAL, twice AS (r * 2) STORED); CREATE INDEX odd_v ON odd(v);
  INSERT INTO odd(rowid, v, r) VALUES (7, 9007199254740993, 0.1), (-3, x'00ff', 1e308), (90, 'a' || char(0) || 'b', 5),
    (91, CAST(x'ff41' AS TEXT), NULL), (92, 'it''s\n注文', -9e999), (93, 1.0, 2.2250738585072014e-308);
  CREATE TRIGGER odd_t AFTER INSERT ON odd BEGIN INSERT INTO secret VALUES ('fired'); END;
  CREATE TABLE counted(id INTEGER PRIMARY KEY AUTOINCREMENT); INSERT INTO counted VALUES (5), (9); DELETE FROM counted WHERE id = 9;
  CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('red kettle'), ('blue lamp');
  CREATE VIRTUAL TABLE names USING fts5(name, content = u, content_rowid = id); INSERT INTO names(names) VALUES ('rebuild');
  CREATE TRIGGER u_gone AFTER DELETE ON u BEGIN INSERT INTO names(names, rowid, name) VALUES ('delete', old.id, old.name); END;`;

test("each kind of change is put back exactly: row ids, types, bytes, cascades, schema and search", {
  sql: ODD,
}, async (world) => {
  const agent = await world.agent();
  for (
    const [tool, args] of [
      ["delete_rows", ADA],
      ["delete_rows", { table: "odd", where: "1" }],
      ["delete_rows", { table: "notes", where: "notes MATCH 'kettle'" }],
      ["update_rows", { table: "odd", set: { v: null, r: 1 }, where: "1" }],
      ["update_rows", { table: "o", set: { id: 99 }, where: "id = 10" }],
      ...["odd", "counted", "notes", "o"].map((table) => ["drop_table", { table }]),
    ]
  ) {
    await world.unchanged(async () => {
      const before = world.dump();
      const { undo_id } = await world.confirmed(agent, tool, args);
      assert.notDeepEqual(world.dump(), before);
      await world.output("restore", undo_id);
    });
  }
  assert.deepEqual(await agent.rows("SELECT names.rowid, notes.rowid FROM names('ada'), notes('kettle')"), [[1, 1]]);
  assert.equal(world.records().filter(({ event, outcome }) => event === "restore" && outcome === "executed").length, 9);
});

for (
  const [cause, tool, args, since, why] of [
    ["a key is taken", "delete_rows", ADA, "INSERT INTO o VALUES (11, 2, 'new')", /conflicts with what "o" holds/],
    ["the schema changed", "delete_rows", ADA, "ALTER TABLE o ADD price", /schema of "o" has changed/],
    ["a trigger was added", "delete_rows", ADA, "CREATE TRIGGER t AFTER INSERT ON o BEGIN SELECT 1; END", /triggers/],
    ["a parent is gone", "delete_rows", { table: "o", where: "1" }, "DELETE FROM u WHERE id = 2", /foreign key/],
    ["the name is taken", "drop_table", { table: "o" }, "CREATE TABLE O(x)", /exists again/],
    [
      "the row changed again",
      "update_rows",
      { ...ADA, set: { name: "Al" } },
      "UPDATE u SET name = 1",
      /changed or removed/,
    ],
  ]
) {
  test(`a restore refuses as a whole when ${cause}, and the rows can still be exported`, async (world) => {
    const { undo_id } = await world.confirmed(await world.agent(), tool, args);
    world.exec(since);
    const { code, err } = await world.unchanged(() => world.command("restore", undo_id));
    assert.equal(code, 1);
    assert.match(err, why);
    assert.match(await world.output("restore", undo_id, "--sql"), /'Ada'|'kettle'/);
  });
}

test("the exported SQL brings the rows back, and a copy is restored once", async (world) => {
  const agent = await world.agent();
  for (const [tool, args] of [["drop_table", { table: "u" }], ["update_rows", { ...ADA, set: { name: "Al" } }]]) {
    await world.unchanged(async () => {
      const { undo_id } = await world.confirmed(agent, tool, args);
      world.exec(await world.output("restore", undo_id, "--sql"));
    });
  }
  const { undo_id } = await world.confirmed(agent, "delete_rows", { table: "secret", where: "1" });
  assert.match(await world.output("restore"), new RegExp(`${undo_id} +kept .*Delete 1 row from secret`));
  await world.output("restore", undo_id);
  assert.match((await world.unchanged(() => world.command("restore", undo_id))).err, /restored already/);
});

for (
  const [shape, sql, tool, args, summary] of [
    [
      "a key that its own row refers to",
      "CREATE TABLE t(id INTEGER PRIMARY KEY, boss REFERENCES t ON UPDATE CASCADE); INSERT INTO t VALUES (1, 1), (2, 1)",
      "update_rows",
      { set: { id: 5 }, where: "id = 1" },
      "Update 2 rows in t (set id). ",
    ],
    [
      "an update that SQLite skips for some rows",
      "CREATE TABLE t(k UNIQUE ON CONFLICT IGNORE); INSERT INTO t VALUES ('a'), ('b'), ('c')",
      "update_rows",
      { set: { k: "z" }, where: "1" },
      "Update 1 row in t (set k). ",
    ],
    [
      "orphans",
      "PRAGMA foreign_keys = OFF; CREATE TABLE t(u REFERENCES u); INSERT INTO t VALUES (1), (9), (NULL)",
      "delete_rows",
      { where: "u NOT IN (SELECT id FROM u)" },
      "Delete 1 row from t. ",
    ],
  ]
) {
  test(`a change to ${shape} is told truly and put back`, { sql }, async (world) => {
    await world.unchanged(async () => {
      const result = await world.confirmed(await world.agent(), tool, { table: "t", ...args });
      assert.ok(result.summary.startsWith(summary), result.summary);
      await world.output("restore", result.undo_id);
    });
  });
}

test("a search index that holds only some rows is not rebuilt over all of them", { sql: ODD }, async (world) => {
  world.exec("INSERT INTO u VALUES (4, 'Unlisted', NULL)");
  const asked = await (await world.agent()).ask("delete_rows", ADA);
  assert.match(await (await fetch(asked.link)).text(), /rebuilds it if it mirrors its table, and otherwise leaves it/);
  await world.approve(asked);
  await world.output("restore", (await asked.retry()).value.undo_id);
  assert.deepEqual(world.column("SELECT name FROM u"), ["Ada", "Bo", "Cy", "Unlisted"]);
  assert.deepEqual(world.column("SELECT rowid FROM names('unlisted')"), []);
});

const stateHolds = (world, text) =>
  [...Deno.readDirSync(world.stateDir)].some(({ name }) =>
    Deno.readTextFileSync(`${world.stateDir}/${name}`).includes(text)
  );

test("a purged copy leaves no trace of its rows in the state folder", async (world) => {
  const { undo_id } = await world.confirmed(await world.agent(), "delete_rows", ADA);
  assert.ok(stateHolds(world, "kettle"));
  await world.output("restore", undo_id, "--purge");
  assert.ok(!stateHolds(world, "kettle"));
  assert.match((await world.command("restore", undo_id)).err, /no copy/);
});

test("a copy is erased once it has expired", async (world) => {
  await world.confirmed(await world.agent(), "delete_rows", ADA);
  mock.timers.enable({ apis: ["Date"], now: Date.now() + 7 * 86_400_000 - 60_000 });
  world.defer(() => mock.timers.reset());
  await world.connect();
  assert.ok(stateHolds(world, "kettle"));
  mock.timers.tick(61_000);
  await world.connect();
  assert.ok(!stateHolds(world, "kettle"));
});

test("above the size limit the human is told beforehand that there is no copy", {
  settings: { undo: { max_bytes: 30 } },
}, async (world) => {
  const asked = await (await world.agent()).ask("delete_rows", ADA);
  assert.match(asked.summary, /NO COPY is kept/);
  assert.match(await (await fetch(asked.link)).text(), /cannot be undone/);
  await world.approve(asked);
  assert.equal((await asked.retry()).value.undo_id, null);
  assert.match(await world.output("restore"), /No rows are kept/);
});

test("however little room the state file has, what `restore` says is what happened", async (world) => {
  const agent = await world.agent();
  const { undo_id } = await world.confirmed(agent, "delete_rows", ADA);
  using state = new DatabaseSync(`${world.stateDir}/state.db`);
  let refusals = 0;
  for (let kilobytes = 20;; kilobytes += 4, refusals++) {
    state.exec("PRAGMA wal_checkpoint(TRUNCATE)");
    const command = [
      PROGRAM.executable,
      "run",
      "--allow-all",
      PROGRAM.entry,
      "restore",
      undo_id,
      "--dir",
      world.folder,
    ];
    const { code, out, err } = await run("bash", [
      "-c",
      `trap '' XFSZ; ulimit -f ${kilobytes}; exec "$@"`,
      "-",
      ...command,
    ]);
    assert.deepEqual(world.column("SELECT count(*) FROM u"), [code === 0 ? 3 : 2], err);
    if (code !== 0) assert.match(err, /state file cannot be written/);
    else {
      assert.match(out, /^Restored .*The rows are back, but the state file could not take the outcome/);
      return assert.ok(refusals > 0);
    }
  }
});

test("a row that was stored with CHECKs off goes back as it was", {
  sql: "CREATE TABLE t(n CHECK (n > 0)); PRAGMA ignore_check_constraints = ON; INSERT INTO t VALUES (-1), (1)",
}, async (world) => {
  await world.unchanged(async () => {
    const { undo_id } = await world.confirmed(await world.agent(), "delete_rows", { table: "t", where: "n < 0" });
    await world.output("restore", undo_id);
  });
});
