// A large change in many short transactions, under one signature and with one undo.
import assert from "node:assert/strict";
import { Store } from "../../auth/store/store.ts";
import { countOf, inBatches, items, onBoth, series } from "../support/batches.ts";
import { roundTrip } from "../support/changes.ts";
import { contract, test } from "../support/world.ts";
import { counts, on, trigger } from "./dialect.ts";

const BACKFILL = inBatches("UPDATE item SET note = 'new ' || n WHERE id > ?", 10, 5);

async function approved(world, agent, args, tool = "apply_changes") {
  const asked = await agent.ask(tool, args);
  await world.approve(asked);
  return async () => {
    const { value, text } = await asked.retry();
    assert.ok(value, text);
    return value;
  };
}

for (const authority of ["local", "hosted"]) {
  contract(`${authority}: batches take one signature, and one undo`, { authority, base: items(50) }, async (world) => {
    const agent = await world.agent();
    await world.unchanged(() => agent.ask("apply_changes", BACKFILL));
    const result = await roundTrip(world, agent, BACKFILL, async () => {
      assert.equal(await countOf(world, "item WHERE note = 'new ' || n"), 45);
    });
    assert.deepEqual([counts(result), result.skipped, result.stopped], [{ item: [0, 45, 0] }, 0, undefined]);
    assert.match(result.summary, /In batches, NOT ATOMIC/);
    assert.equal(world.records().filter(({ event }) => event === "intent").length, 2);
    await agent.refused("undo_conflict", "undo", { undo_id: result.undo_id }, /undone already/);
  });
}

onBoth(
  "a row that changed meanwhile is left out, and one that was not shown stays",
  { base: items(50) },
  async (world) => {
    const agent = await world.agent();
    const run = await approved(world, agent, inBatches("UPDATE item SET note = 'new ' || n WHERE n > 5", 10));
    await world.exec(`
    UPDATE item SET note = 'precious' WHERE id = 7; UPDATE item SET n = 99 WHERE id = 20; DELETE FROM item WHERE id = 30;
    UPDATE item SET n = 0 WHERE id = 31; UPDATE item SET views = 1 WHERE id = 40;
    UPDATE item SET n = 77 WHERE id = 1; INSERT INTO item VALUES (51, 51, 'old', 0)`);
    await world.unchanged(async () => {
      const result = await run();
      assert.deepEqual([counts(result), result.skipped], [{ item: [0, 41, 0] }, 4]);
      assert.deepEqual(
        await world.column("SELECT id FROM item WHERE note NOT LIKE 'new%' ORDER BY id"),
        [1, 2, 3, 4, 5, 7, 20, 31, 51],
      );
      await world.output("restore", result.undo_id);
    });
  },
);

onBoth("however many rows changed meanwhile, the others are written", { base: items(1000) }, async (world) => {
  const agent = await world.agent();
  const run = await approved(world, agent, inBatches("UPDATE item SET note = 'new'", 1000));
  await world.exec("UPDATE item SET note = 'precious' WHERE id % 2 = 0");
  const result = await run();
  assert.deepEqual([counts(result), result.skipped], [{ item: [0, 500, 0] }, 500]);
  assert.equal(await countOf(world, "item WHERE note = 'precious'"), 500);
});

onBoth("a matching row that the rehearsal left as it was is not written later", { base: items(20) }, async (world) => {
  await world.exec("UPDATE item SET note = 'new' WHERE id = 3");
  const agent = await world.agent();
  const run = await approved(world, agent, inBatches("UPDATE item SET note = 'new'", 10));
  await world.exec("UPDATE item SET note = 'precious' WHERE id = 3");
  assert.deepEqual(counts(await run()), { item: [0, 19, 0] });
  assert.deepEqual(await world.column("SELECT note FROM item WHERE id = 3"), ["precious"]);
});

onBoth("an undo leaves out the rows with later work in them", { base: items(50) }, async (world) => {
  const agent = await world.agent();
  const { undo_id } = await world.confirmed(agent, "apply_changes", BACKFILL);
  await world.exec("UPDATE item SET note = 'early' WHERE id = 8 OR id BETWEEN 16 AND 25");
  const run = await approved(world, agent, { undo_id }, "undo");
  await world.exec("UPDATE item SET note = 'late' WHERE id = 40");
  const result = await run();
  assert.deepEqual([counts(result), result.skipped], [{ item: [0, 33, 0] }, 12]);
  assert.deepEqual(await world.column("SELECT note FROM item WHERE id IN (8, 16, 40) ORDER BY id"), [
    "early",
    "early",
    "late",
  ]);
});

onBoth("composite, text and uuid keys, in any collation, and odd names", (engine) => ({
  base: `
    CREATE TABLE pair(a text, b integer, v integer, PRIMARY KEY (a, b)) ${
    on(engine, { sqlite: "WITHOUT ROWID", postgres: "" })
  };
    INSERT INTO pair ${series("'k' || (i % 3), 20 - i, 0", 25)};
    CREATE TABLE "Odd ""one"""("the key" text ${
    on(engine, { sqlite: "COLLATE NOCASE", postgres: "" })
  } PRIMARY KEY, v integer);
    INSERT INTO "Odd ""one""" VALUES ('a', 0), ('B', 0), ('it''s', 0), ('', 0), ('ü,"x"', 0), ('10', 0), ('9', 0), ('\\', 0),
      ('NULL', 0), ('{a}', 0), ('?', 0), ('$1', 0);
    CREATE TABLE token(id ${on(engine, { sqlite: "blob", postgres: "uuid" })} PRIMARY KEY, v integer);
    INSERT INTO token ${series(`${on(engine, { sqlite: "randomblob(16)", postgres: "gen_random_uuid()" })}, 0`, 25)};
    CREATE TABLE big(id bigint PRIMARY KEY, v integer); INSERT INTO big ${series("9007199254740990 + i, 0", 9)};`,
}), async (world) => {
  const agent = await world.agent();
  for (const table of ["pair", '"Odd ""one"""', "token", "big"]) {
    const size = await countOf(world, table);
    await roundTrip(
      world,
      agent,
      inBatches(`UPDATE ${table} AS x SET v = v + ? WHERE x.v = ?; -- all`, 4, 1, 0),
      async () => {
        assert.equal(await countOf(world, `${table} WHERE v = 1`), size);
      },
    );
    await roundTrip(world, agent, inBatches(`DELETE FROM ${table}`, 7), async () => {
      assert.equal(await countOf(world, table), 0);
    });
  }
});

onBoth("a join, a WITH, RETURNING, the clock and random values", {
  base: `${items(30)} CREATE TABLE src(id integer PRIMARY KEY, label text); INSERT INTO src ${
    series("2 * i, 'l' || i", 10)
  };`,
}, async (world) => {
  const agent = await world.agent();
  const uuid = on(world.engine, { sqlite: "hex(randomblob(16))", postgres: "gen_random_uuid()" });
  for (
    const [sql, updated] of [
      ["UPDATE item SET note = src.label FROM src WHERE src.id = item.id", 10],
      ["WITH few AS (SELECT id FROM src) UPDATE item SET n = 0 WHERE id IN (SELECT id FROM few) RETURNING id", 10],
      ["UPDATE item SET note = 'at ' || current_timestamp WHERE id < 4 OR id > 20", 13],
      ["UPDATE item SET note = 'r' || random()", 30],
      [`UPDATE item SET note = ${uuid}`, 30],
    ]
  ) {
    const result = await roundTrip(world, agent, inBatches(sql, 8));
    assert.deepEqual([counts(result), result.skipped], [{ item: [0, updated, 0] }, 0], sql);
  }
});

onBoth("parameters may stand anywhere in the statement", { base: items(30) }, async (world) => {
  const agent = await world.agent();
  for (
    const [sql, params, updated] of [
      ["UPDATE item SET note = ?", ["x"], 30],
      ["UPDATE item SET note = :note WHERE id > :id", ["x", 5], 25],
      [
        "WITH few AS (SELECT id FROM item WHERE id > ?) UPDATE item SET n = 0 WHERE id IN (SELECT id FROM few)",
        [5],
        25,
      ],
      ["UPDATE item SET note = 'x' FROM item AS other WHERE other.id = item.id AND other.id > ?", [5], 25],
    ]
  ) {
    assert.deepEqual(
      counts(await roundTrip(world, agent, inBatches(sql, 10, ...params))),
      { item: [0, updated, 0] },
      sql,
    );
  }
});

test("SQLite: an index hint, and a key that compares otherwise than its column", {
  base: `${items(30)} CREATE INDEX by_n ON item (n);
    CREATE TABLE word(text text COLLATE NOCASE, v integer, PRIMARY KEY (text COLLATE BINARY));
    INSERT INTO word VALUES ('a', 1), ('A', 2), ('b', 3), ('B', 4), ('c', 5);`,
}, async (world) => {
  const agent = await world.agent();
  const hinted = inBatches("UPDATE item AS i INDEXED BY by_n SET note = 'x' WHERE n > 5", 10);
  assert.deepEqual(counts(await roundTrip(world, agent, hinted)), { item: [0, 25, 0] });
  for (const rows of [1, undefined]) {
    assert.deepEqual(counts(await roundTrip(world, agent, inBatches("UPDATE word SET v = v + 1", rows))), {
      word: [0, 5, 0],
    });
  }
});

const FAMILY = (engine) => ({
  base: `${items(30)}
    CREATE TABLE part(id integer PRIMARY KEY, item integer REFERENCES item ON DELETE CASCADE, name text);
    INSERT INTO part ${series("i, (i + 1) / 2, 'p'", 60)};
    CREATE TABLE tally(id integer PRIMARY KEY, total integer); INSERT INTO tally VALUES (1, 465);
    CREATE TABLE log(id ${on(engine, { sqlite: "integer", postgres: "serial" })} PRIMARY KEY, item integer);
    ${trigger(engine, "moves", "UPDATE OF n ON item", "UPDATE tally SET total = total + NEW.n - OLD.n")}
    ${trigger(engine, "logs", "UPDATE OF note ON item", "INSERT INTO log (item) VALUES (NEW.id)")}`,
});

onBoth("cascades are shown, and a row that has gained a child is left out", FAMILY, async (world) => {
  const agent = await world.agent();
  const run = await approved(world, agent, inBatches("DELETE FROM item WHERE id <= 25", 10));
  await world.exec("INSERT INTO part VALUES (61, 4, 'unseen'); UPDATE part SET name = 'edited' WHERE id = 30");
  await world.unchanged(async () => {
    const result = await run();
    assert.deepEqual([counts(result), result.skipped], [{ item: [23, 0, 0], part: [46, 0, 0] }, 2]);
    assert.deepEqual(await world.column("SELECT id FROM item WHERE id <= 25 ORDER BY id"), [4, 15]);
    await world.confirmed(agent, "undo", { undo_id: result.undo_id });
  });
});

onBoth("a tally that every batch moves ends right, and goes back", FAMILY, async (world) => {
  const agent = await world.agent();
  const run = await approved(world, agent, inBatches("UPDATE item SET n = n + 1", 10));
  await world.exec("UPDATE item SET n = n + 100 WHERE id = 12");
  await world.unchanged(async () => {
    const result = await run();
    assert.equal(result.skipped, 1);
    assert.deepEqual(await world.column("SELECT total FROM tally"), [465 + 100 + 29]);
    await world.confirmed(agent, "undo", { undo_id: result.undo_id });
  });
});

onBoth("the rows that a trigger logs are part of the effect", FAMILY, async (world) => {
  const agent = await world.agent();
  const run = await approved(world, agent, inBatches("UPDATE item SET note = 'new'", 10));
  await world.exec("UPDATE item SET note = 'precious' WHERE id = 12");
  const result = await run();
  assert.deepEqual([counts(result), result.skipped], [{ item: [0, 29, 0], log: [0, 0, 29] }, 1]);
  await world.confirmed(agent, "undo", { undo_id: result.undo_id });
  assert.equal(await countOf(world, "item WHERE note = 'old'"), 29);
});

onBoth(
  "random numbers that pass over some rows are drawn again as they were shown",
  { base: items(200) },
  async (world) => {
    const agent = await world.agent();
    const coin = on(world.engine, { sqlite: "abs(random() % 2)", postgres: "round(random())" });
    for (const sql of [`UPDATE item SET views = ${coin}`, `DELETE FROM item WHERE ${coin} = 1`]) {
      const result = await roundTrip(world, agent, inBatches(sql, 100));
      const [{ updated, deleted }] = result.effect.tables;
      assert.equal(result.skipped, 0, sql);
      assert.ok(Math.abs(updated + deleted - 100) < 35, `${updated + deleted} rows`);
    }
  },
);

onBoth("if every row has changed or gone, nothing is committed", { base: items(20) }, async (world) => {
  const agent = await world.agent();
  const asked = await agent.ask("apply_changes", inBatches("UPDATE item SET note = 'new'", 10));
  await world.approve(asked);
  await world.exec("DELETE FROM item WHERE id <= 10; UPDATE item SET note = 'precious'");
  assert.match((await world.unchanged(() => asked.retry())).text, /every one of them differs/);
  assert.ok(!world.records().some(({ event }) => event === "intent"));
});

onBoth("what cannot run in batches is refused, and says why", {
  base: `${items(20)} CREATE TABLE bare(v integer); INSERT INTO bare VALUES (1);`,
}, async (world) => {
  const agent = await world.agent();
  const refused = (code, args, pattern) => agent.refused(code, "apply_changes", args, pattern);
  await world.unchanged(async () => {
    await refused("invalid_arguments", inBatches("DELETE FROM bare", 5), /primary key/);
    await refused("invalid_arguments", inBatches("UPDATE item SET id = id + 100", 5), /cannot change the key/);
    for (const sql of ["INSERT INTO bare VALUES (2)", "DROP TABLE bare", "SELECT 1"]) {
      await refused("invalid_arguments", inBatches(sql, 5), /one UPDATE or DELETE/);
    }
    const two = { ...BACKFILL, statements: [...BACKFILL.statements, ...BACKFILL.statements] };
    await refused("invalid_arguments", two, /one UPDATE or DELETE/);
    for (const rows of [0, -1, 1.5, 100_001]) await refused("invalid_arguments", inBatches("DELETE FROM item", rows));
    await refused("invalid_arguments", inBatches("DELETE FROM item WHERE id > 9) OR (id = 1", 5), /bracket/);
    await refused("nothing_matched", inBatches("DELETE FROM item WHERE id > 99", 5));
    await refused("sql_error", inBatches("DELETE FROM item WHERE nope", 5), /nope/);
  });
});

onBoth(
  "a batch that the database refuses stops the change, and the rest can be undone",
  { base: items(30) },
  async (world) => {
    await world.exec("CREATE UNIQUE INDEX one_each ON item (n)");
    const agent = await world.agent();
    const run = await approved(world, agent, inBatches("UPDATE item SET n = n + 100", 10));
    await world.exec("INSERT INTO item VALUES (99, 125, 'in the way', 0)");
    await world.unchanged(async () => {
      const result = await run();
      assert.deepEqual(counts(result), { item: [0, 20, 0] });
      assert.match(result.stopped, /after 20 of 30 rows.*sql_error/);
      assert.doesNotMatch(result.stopped, /othing was changed/);
      await world.confirmed(agent, "undo", { undo_id: result.undo_id });
    });
  },
);

onBoth("a batch of wide rows is split, so that it fits in memory", {
  base: `${items(60)} UPDATE item SET note = '${"x".repeat(100_000)}';`,
}, async (world) => {
  const result = await roundTrip(world, await world.agent(), inBatches("UPDATE item SET n = 0", 1000));
  assert.deepEqual(counts(result), { item: [0, 60, 0] });
  using store = new Store(world.stateDir);
  const { batches, tables: [{ columns }] } = store.copies.recorded(result.undo_id).manifest;
  assert.equal(batches, 2);
  assert.deepEqual(columns.find(({ after }) => after === "n").changes, { count: 60, emptied: 0, rows: [0, 1, 2] });
});
