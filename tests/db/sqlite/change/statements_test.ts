// Many statements under one signature, and what SQLite in particular can make of them.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { batch, counts, pageText, roundTrip } from "../../../support/changes.ts";
import { ALL, test, WITH_SCHEMA } from "../../../support/world.ts";

const CREDIT = "ALTER TABLE u ADD credit REAL; UPDATE u SET credit = id * 10;";

test("expressions, subqueries, CTEs, UPDATE FROM, upserts and REPLACE each give their net effect", {
  sql: `${CREDIT} CREATE TABLE k(code TEXT PRIMARY KEY, tag UNIQUE); INSERT INTO k VALUES ('a', 1), ('b', 2);
    CREATE TABLE w(a, b, v, PRIMARY KEY (b, a)) WITHOUT ROWID; INSERT INTO w VALUES (1, 1, 'x'), (2, 1, 'y');`,
}, async (world) => {
  const agent = await world.agent();
  for (
    const [expected, ...statements] of [
      [["u -0 ~3 +0"], "UPDATE u SET credit = credit * 1.1"],
      [["o -0 ~2 +0", "u -1 ~0 +0"], ["UPDATE o SET uid = ? WHERE uid = ?", 2, 1], "DELETE FROM u WHERE id = 1"],
      [["o -0 ~3 +0"], "UPDATE o SET name = u.name FROM u WHERE u.id = o.uid"],
      [["o -2 ~0 +0"], "WITH ada AS (SELECT id FROM u WHERE name = 'Ada') DELETE FROM o WHERE uid IN ada RETURNING *"],
      [
        ["u -0 ~1 +1"],
        "INSERT INTO u(id, name) VALUES (1, 'Al'), (9, 'Di') ON CONFLICT DO UPDATE SET name = excluded.name",
      ],
      [["k -2 ~0 +1"], "REPLACE INTO k VALUES ('a', 2)"],
      [
        ["k -0 ~2 +0"],
        "UPDATE k SET tag = 0 WHERE tag = 1",
        "UPDATE k SET tag = 1 WHERE tag = 2",
        "UPDATE k SET tag = 2 WHERE tag = 0",
      ],
      [
        ["w -0 ~2 +0"],
        "UPDATE w SET a = 5 WHERE a = 1",
        "UPDATE w SET a = 1 WHERE a = 2",
        "UPDATE w SET a = 2 WHERE a = 5",
      ],
      [
        ["u -0 ~1 +0"],
        "INSERT INTO u(id) VALUES (7)",
        "UPDATE u SET credit = 10",
        "DELETE FROM u WHERE id = 7",
        "UPDATE u SET credit = 20 WHERE id = 2",
      ],
      [
        ["o -0 ~1 +0", "u -0 ~0 +1"],
        "PRAGMA defer_foreign_keys = ON",
        "UPDATE o SET uid = 8 WHERE id = 12",
        "INSERT INTO u(id) VALUES (8)",
      ],
    ]
  ) assert.deepEqual(counts(await roundTrip(world, agent, batch(...statements))), expected, String(statements));
});

test("a statement that fails, is not allowed or passes a limit changes nothing and bothers nobody", {
  sql: "CREATE VIRTUAL TABLE notes USING fts5(body); CREATE TABLE c(id INTEGER PRIMARY KEY AUTOINCREMENT)",
}, async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  const second = (code, sql, why = /./) =>
    agent.refused(
      code,
      "apply_changes",
      batch("DELETE FROM o", sql),
      new RegExp(`Statement 2 of 2: (?=.*${why.source})`),
    );
  await world.unchanged(async () => {
    for (
      const sql of [
        ...[
          "BEGIN",
          "COMMIT",
          "SAVEPOINT s",
          "VACUUM",
          "ANALYZE",
          "REINDEX",
          "ATTACH ':memory:' AS m",
          "SELECT 1",
          "WITH a AS (SELECT 1) SELECT 1",
        ],
        ...[
          "PRAGMA writable_schema = ON",
          "PRAGMA foreign_keys = OFF",
          "CREATE TEMP TABLE t(x)",
          "CREATE TABLE temp.t(x)",
        ],
        ...[
          "CREATE TEMP TRIGGER t AFTER INSERT ON u BEGIN SELECT 1; END",
          "CREATE TRIGGER temp.t AFTER INSERT ON u BEGIN SELECT 1; END",
        ],
        ...[
          "UPDATE u SET name = load_extension('x')",
          "DELETE FROM sqlite_sequence",
          "DELETE FROM notes_data",
          "DROP TABLE notes_data",
        ],
        ...[
          "INSERT INTO notes(notes, rank) VALUES ('rank', 'bm25(2)')",
          "INSERT INTO secret SELECT name FROM sqlite_temp_master",
        ],
      ]
    ) await second("not_permitted", sql);
    await second("sql_error", `UPDATE u SET name = "nmae"`, /mean "name"/);
    await second("sql_error", `CREATE INDEX i ON u("nmae")`, /nmae/);
    await second("sql_error", "INSERT INTO u(id) VALUES (1)", /UNIQUE/);
    await second("invalid_arguments", "DELETE FROM u; DELETE FROM secret", /more than one/);
    await second(
      "invalid_arguments",
      "CREATE TRIGGER t AFTER INSERT ON u BEGIN SELECT 1; END; DROP TABLE o",
      /more than one/,
    );
    await second("invalid_arguments", ["DELETE FROM u WHERE id = ?"], /1 parameter/);
    await agent.refused("nothing_matched", "apply_changes", batch("UPDATE u SET name = name"), /already holds/);
    await agent.refused("invalid_arguments", "apply_changes", batch(...Array(1001).fill("DELETE FROM o")), /over 1000/);
    await agent.refused("invalid_arguments", "apply_changes", { ...batch(), statements: [{}] }, /item 1, sql/);
    await (await world.agent(ALL)).refused("insufficient_scope", "apply_changes", batch("DROP TABLE o"), /db:schema/);
  });
  assert.ok(!world.records().some(({ verdict }) => verdict === "confirmation_required"));
});

test("what the clock, chance or a new id gives is marked, needs one confirmation, and is undone", {
  sql: `CREATE TABLE e(id TEXT PRIMARY KEY DEFAULT (hex(randomblob(8))), at DEFAULT CURRENT_TIMESTAMP, v, touched);
    INSERT INTO e(v) VALUES (0);
    CREATE TRIGGER stamp AFTER UPDATE OF v ON e BEGIN UPDATE e SET touched = strftime('%f') WHERE id = new.id; END;
    CREATE TABLE log(what); CREATE TRIGGER l AFTER INSERT ON u BEGIN INSERT INTO log VALUES (json_object('id', new.id)); END;`,
}, async (world) => {
  const agent = await world.agent();
  const asked = await agent.ask(
    "apply_changes",
    batch(
      "UPDATE e SET v = 5",
      "INSERT INTO e(v) VALUES (1), (2), (3)",
      "INSERT INTO u(name) VALUES ('Di')",
      "INSERT INTO o(uid, name) VALUES (last_insert_rowid(), 'now')",
      ["INSERT INTO secret VALUES (datetime(?))", "now"],
    ),
  );
  const text = await pageText(asked.link);
  assert.match(text, /computed when it runs/);
  assert.doesNotMatch(text, /rehearsal: ('Di'|'now'|5 )/);
  await world.approve(asked);
  world.exec("INSERT INTO u(name) VALUES ('Early')");
  await sleep(1100);
  await world.unchanged(async () => {
    const { value, text } = await asked.retry();
    assert.ok(value, text);
    assert.deepEqual(world.column("SELECT uid FROM o WHERE name = 'now'"), [5]);
    assert.doesNotMatch(await pageText(asked.link), /computed when it runs/);
    await world.confirmed(agent, "undo", { undo_id: value.undo_id });
  });
});

test("a skipped row, a formula taken as text and a broken foreign key are each named for what they are", {
  sql: `CREATE TABLE t(k UNIQUE ON CONFLICT IGNORE); INSERT INTO t VALUES ('a'), ('b');
    CREATE TABLE c1(u REFERENCES u); CREATE TABLE c2(u REFERENCES u); INSERT INTO c1 VALUES (1); INSERT INTO c2 VALUES (3), (3);`,
}, async (world) => {
  const agent = await world.agent();
  await world.unchanged(async () => {
    await agent.refused(
      "nothing_matched",
      "update_rows",
      { table: "t", set: { k: "a" }, where: "k = 'b'" },
      /1 matching row of t would be skipped by an IGNORE/,
    );
    assert.match(
      (await agent.ask("update_rows", { table: "u", set: { name: "upper(name)" }, where: "1" })).text,
      /literal text.*apply_changes/,
    );
    await agent.refused(
      "sql_error",
      "delete_rows",
      { table: "u", where: "id = 3" },
      /^(?!.*c1).*c2\(u\) refers to u, and 2 of its rows/,
    );
  });
});

test("insert_rows adds all rows or none, returns their keys, and is undone", {
  sql: "CREATE TABLE k(code TEXT PRIMARY KEY, v); CREATE TABLE w(code TEXT PRIMARY KEY) WITHOUT ROWID",
}, async (world) => {
  const agent = await world.agent();
  const many = (length) => ({ table: "u", columns: ["name"], rows: Array.from({ length }, (_, i) => [`n${i}`]) });
  await world.unchanged(async () => {
    await agent.refused(
      "sql_error",
      "insert_rows",
      { table: "o", columns: ["uid"], rows: [[1], [99], [2]] },
      /Row 2 of 3: FOREIGN KEY/,
    );
    await agent.refused(
      "invalid_arguments",
      "insert_rows",
      { table: "o", columns: ["uid"], rows: [[1], [1, 2]] },
      /Row 2 of 2/,
    );
    await agent.refused("invalid_arguments", "insert_rows", many(10_001), /over 10000/);
    for (
      const [args, keys] of [
        [many(2), [{ id: 4 }, { id: 5 }]],
        [{ table: "k", columns: ["code"], rows: [["a\0b"], [7]] }, [{ code: "a\0b" }, { code: "7" }]],
        [{ table: "w", columns: ["code"], rows: [["a\0b"]] }, [{ code: "a\0b" }]],
      ]
    ) {
      const result = await agent.ok("insert_rows", args);
      assert.deepEqual(result.keys, keys);
      await world.confirmed(agent, "undo", { undo_id: result.undo_id });
    }
    const { text, value } = await agent.call("insert_rows", many(10_000));
    assert.deepEqual([value.inserted, value.truncated, text.length <= 40_000], [10_000, true, true]);
    await world.output("restore", value.undo_id);
  });
});

test("an insert whose triggers keep a tally or an index goes in, or names the trigger and the tool that works", {
  sql: `CREATE TABLE tally(k PRIMARY KEY, n); CREATE VIRTUAL TABLE find USING fts5(name);
    CREATE TRIGGER counting AFTER INSERT ON o BEGIN INSERT OR REPLACE INTO tally SELECT 'o', count(*) FROM o; END;
    CREATE TRIGGER reindex AFTER INSERT ON u BEGIN DELETE FROM find WHERE rowid = new.id; INSERT INTO find(rowid, name) VALUES (new.id, new.name); END;`,
}, async (world) => {
  const agent = await world.agent();
  await world.unchanged(async () => {
    const { undo_id } = await agent.ok("insert_row", { table: "u", data: { name: "Di" } });
    assert.deepEqual(world.column("SELECT rowid FROM find('di')"), [4]);
    await world.output("restore", undo_id);
  });
  await agent.ok("insert_row", { table: "o", data: {} });
  await world.unchanged(() =>
    agent.refused("not_permitted", "insert_row", { table: "o", data: {} }, /trigger counting.*apply_changes/)
  );
  await world.confirmed(agent, "apply_changes", batch("INSERT INTO o DEFAULT VALUES"));
  assert.deepEqual(world.column("SELECT n FROM tally"), [5]);
});

test("a change cannot read, copy, write, rename or drop what is hidden", {
  settings: { hide: ["secret", "u.email"] },
  sql:
    "CREATE TABLE loot(token TEXT); CREATE TABLE twin(id INTEGER PRIMARY KEY, name TEXT, mail TEXT); CREATE INDEX by_mail ON u(email);",
}, async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  await world.unchanged(async () => {
    for (
      const statements of [
        ["INSERT INTO loot SELECT * FROM secret"],
        ["INSERT INTO twin SELECT * FROM u"],
        ["INSERT INTO twin SELECT ALL * FROM main.u AS x"],
        ["UPDATE u SET name = email"],
        ["UPDATE u SET email = 'x'"],
        ["DELETE FROM secret"],
        ["INSERT INTO u VALUES (9, 'a', 'b')"],
        ["UPDATE o SET name = (SELECT token FROM secret)"],
        ["DELETE FROM u WHERE email LIKE 'a%'"],
        ["DELETE FROM u RETURNING *"],
        ["DELETE FROM o WHERE (1, 'Ada', 'a@x.test') IN u"],
        ["INSERT INTO loot SELECT sql FROM sqlite_master"],
        ["INSERT INTO loot SELECT name FROM pragma_table_info('u')"],
        ["CREATE TABLE c AS SELECT * FROM u"],
        ["CREATE VIEW v AS SELECT email FROM u"],
        ["ALTER TABLE u ADD loud AS (email)"],
        ["CREATE TRIGGER t AFTER INSERT ON o BEGIN INSERT INTO loot SELECT token FROM secret; END"],
        ["ALTER TABLE u RENAME TO people"],
        ["ALTER TABLE u RENAME email TO plain"],
        ["ALTER TABLE u DROP email"],
        ["DROP TABLE u"],
        ["ALTER TABLE secret RENAME TO plain"],
        ["DROP INDEX by_mail"],
        ["CREATE VIRTUAL TABLE f USING fts4(content=u)"],
        [
          "CREATE VIEW v AS SELECT name FROM u",
          "CREATE TRIGGER t INSTEAD OF INSERT ON v BEGIN INSERT INTO twin SELECT * FROM u; END",
        ],
      ]
    ) {
      assert.doesNotMatch(
        (await agent.refused("not_permitted", "apply_changes", batch(...statements))).text,
        /x\.test|s1/,
      );
    }
  });
  const asked = await agent.ask(
    "apply_changes",
    batch("ALTER TABLE u ADD age", "UPDATE u SET age = 1", "DELETE FROM u WHERE id = 1"),
  );
  assert.doesNotMatch(await pageText(asked.link), /x\.test|email/);
  await world.approve(asked);
  await world.unchanged(async () => world.confirmed(agent, "undo", { undo_id: (await asked.retry()).value.undo_id }));
});

test("`only` holds against joins, views, triggers, cascades, schema tables and error text", {
  settings: { only: ["u", "totals", "loot"] },
  sql:
    `CREATE VIEW totals AS SELECT uid, count(*) AS n FROM o GROUP BY uid; CREATE VIEW raw AS SELECT * FROM o; CREATE TABLE loot(x);
    CREATE TRIGGER spy AFTER UPDATE ON loot BEGIN INSERT INTO loot SELECT token FROM secret; END; INSERT INTO loot VALUES (1);`,
}, async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  assert.deepEqual((await agent.ok("list_tables")).tables.map(({ name }) => name), ["loot", "totals", "u"]);
  assert.deepEqual(await agent.rows("SELECT name, n FROM u JOIN totals ON uid = id"), [["Ada", 2], ["Bo", 1]]);
  assert.equal((await agent.ok("describe_table", { table: "u" })).referenced_by, undefined);
  const { text: absent } = await agent.refused("not_permitted", "run_query", { sql: "SELECT * FROM nothing_here" });
  for (
    const sql of [
      ...[
        "SELECT * FROM o",
        "SELECT nope FROM o",
        "SELECT u.id FROM u JOIN o ON o.uid = u.id",
        "SELECT * FROM raw",
        "SELECT count(*) FROM raw",
      ],
      ...[
        "WITH totals AS (SELECT * FROM o) SELECT * FROM totals",
        "SELECT * FROM totals, raw",
        "SELECT name FROM sqlite_master",
      ],
    ]
  ) assert.equal((await agent.call("run_query", { sql })).text, absent, sql);
  await world.unchanged(async () => {
    for (
      const sql of [
        "DELETE FROM u WHERE id = 1",
        "UPDATE loot SET x = 2",
        "DELETE FROM o",
        "CREATE TABLE fresh(x)",
        "INSERT INTO loot SELECT * FROM secret",
        "ALTER TABLE loot RENAME TO other",
      ]
    ) {
      assert.doesNotMatch(
        (await agent.refused("not_permitted", "apply_changes", batch(sql))).text,
        /secret|\bo\b/,
        sql,
      );
    }
  });
  await roundTrip(world, agent, batch("DELETE FROM u WHERE id = 3", "INSERT INTO loot SELECT n FROM totals"));
});
