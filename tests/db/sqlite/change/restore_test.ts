// What a confirmed call removed or overwrote can be put back exactly, by the owner alone.
import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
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
