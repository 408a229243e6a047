// Rows that cascades and triggers reach from more than one batch.
import assert from "node:assert/strict";
import { countOf, inBatches, items, onBoth, series } from "../support/batches.ts";
import { pageText, roundTrip } from "../support/changes.ts";
import { Postgres } from "../support/postgres.ts";
import { test } from "../support/world.ts";
import { counts, now, on, stamp, trigger } from "./dialect.ts";

onBoth("a row that cascades from two batches reach is shown once, and comes back", {
  base: `CREATE TABLE node(id integer PRIMARY KEY, up integer REFERENCES node ON DELETE CASCADE);
    INSERT INTO node ${
    series("i, CASE WHEN i BETWEEN 11 AND 15 THEN i - 10 WHEN i BETWEEN 16 AND 20 THEN i + 10 END", 30)
  };
    ${items(30)}
    CREATE TABLE link(id integer PRIMARY KEY, a integer REFERENCES item ON DELETE CASCADE, b integer REFERENCES item ON DELETE CASCADE);
    INSERT INTO link ${series("i, i, 31 - i", 30)};`,
}, async (world) => {
  const agent = await world.agent();
  for (const [table, effect] of [["node", { node: [30, 0, 0] }], ["item", { item: [30, 0, 0], link: [30, 0, 0] }]]) {
    const args = inBatches(`DELETE FROM ${table}`, 10);
    assert.deepEqual(counts(await agent.ok("apply_changes", { ...args, dry_run: true })), effect);
    const result = await roundTrip(world, agent, args, async () => assert.equal(await countOf(world, table), 0));
    assert.deepEqual([counts(result), result.skipped], [effect, 0]);
  }
});

onBoth("a row that one batch empties and a later one deletes is deleted, and comes back", {
  base: `CREATE TABLE node(id integer PRIMARY KEY, up integer REFERENCES node ON DELETE SET NULL);
    INSERT INTO node ${series("i, nullif(i - 1, 0)", 40)};
    ${items(30)}
    CREATE TABLE link(id integer PRIMARY KEY, a integer REFERENCES item ON DELETE CASCADE, b integer REFERENCES item ON DELETE SET NULL);
    INSERT INTO link ${series("i, i, 31 - i", 30)};`,
}, async (world) => {
  const agent = await world.agent();
  for (const [table, reached] of [["node", "node"], ["item", "link"]]) {
    const result = await roundTrip(world, agent, inBatches(`DELETE FROM ${table} WHERE id <= 30`, 10), async () => {
      assert.equal(await countOf(world, `${reached} WHERE id <= 30`), 0);
    });
    assert.equal(result.skipped, 0);
  }
});

/** Deleting the first item updates the document, and deleting the second deletes it. */
const DOCUMENT = `${items(3)}
  CREATE TABLE doc(id integer PRIMARY KEY, editor integer REFERENCES item ON DELETE SET NULL,
    owner integer REFERENCES item ON DELETE CASCADE, version integer DEFAULT 1, at text);
  INSERT INTO doc (id, editor, owner) VALUES (1, 1, 2);`;
const DELETE_BOTH = inBatches("DELETE FROM item WHERE id <= 2", 1);
const isBack = async (world) =>
  await countOf(world, "item") === 3 && await countOf(world, "doc WHERE editor = 1 AND owner = 2") === 1;

for (const [column, value] of [["at"], ["version", "OLD.version + 1"]]) {
  onBoth(`one signature undoes batches that set the ${column} of a row and then delete it`, (engine) => ({
    base: `${DOCUMENT} ${stamp(engine, "doc", column, value)}`,
  }), async (world) => {
    const agent = await world.agent();
    const { undo_id } = await world.confirmed(agent, "apply_changes", DELETE_BOTH);
    const asked = await agent.ask("undo", { undo_id });
    assert.match(await pageText(asked.link), new RegExp(`A trigger may set doc.${column} again`));
    await world.approve(asked);
    assert.equal((await asked.retry()).value.stopped, undefined);
    assert.ok(await isBack(world));
  });
}

test("PostgreSQL: an undo stops where triggers write rows that it could not show, and says why", {
  engine: Postgres,
  base: `${DOCUMENT} CREATE TABLE log(id serial PRIMARY KEY, editor integer);
    ${trigger(Postgres, "logs", "UPDATE ON doc", "INSERT INTO log (editor) VALUES (NEW.editor)")}`,
}, async (world) => {
  const agent = await world.agent();
  const { undo_id } = await world.confirmed(agent, "apply_changes", DELETE_BOTH);
  const { stopped } = await world.confirmed(agent, "undo", { undo_id });
  assert.match(stopped, /after 1 of 2 rows.*could not be rehearsed.*Ask for the undo again/);
  assert.equal(await countOf(world, "log WHERE editor = 1"), 0);
  await world.confirmed(agent, "undo", { undo_id });
  assert.ok(await isBack(world));
});

test("PostgreSQL: an undo stops where a trigger sets a column that its page did not name", {
  engine: Postgres,
  base: `${DOCUMENT} ${stamp(Postgres, "doc", "version", "OLD.version + 1")}
    CREATE FUNCTION returns_editor() RETURNS trigger LANGUAGE plpgsql AS $$
      BEGIN IF NEW.editor NOTNULL THEN NEW.owner := 3; END IF; RETURN NEW; END $$;
    CREATE TRIGGER returns_editor BEFORE UPDATE ON doc FOR EACH ROW EXECUTE FUNCTION returns_editor();`,
}, async (world) => {
  const agent = await world.agent();
  const { undo_id } = await world.confirmed(agent, "apply_changes", DELETE_BOTH);
  const { stopped } = await world.confirmed(agent, "undo", { undo_id });
  assert.match(stopped, /after 1 of 2 rows.*could not be rehearsed/);
  assert.deepEqual(await world.column("SELECT owner FROM doc"), [2]);
});

/** Deleting a node touches its child, which a later batch deletes, and the last node of all. */
const touchedNodes = (engine) => ({
  base: `CREATE TABLE node(id integer PRIMARY KEY, up integer REFERENCES node ON DELETE SET NULL,
      at ${on(engine, { sqlite: "text", postgres: "timestamp" })}, others integer DEFAULT 29);
    INSERT INTO node (id, up) ${series("i, CASE WHEN i BETWEEN 11 AND 29 THEN i - 10 END", 30)};
    ${stamp(engine, "node", "at")}
    ${
    trigger(engine, "counts", "DELETE ON node", "UPDATE node SET others = others - 1 WHERE id = 30 AND OLD.id <= 20")
  }`,
});

onBoth("a row that earlier batches stamp and count in is still deleted by its own", touchedNodes, async (world) => {
  const agent = await world.agent();
  const { skipped } = await world.confirmed(agent, "apply_changes", inBatches("DELETE FROM node", 10));
  assert.deepEqual([skipped, await countOf(world, "node")], [0, 0]);
});

onBoth("but it is left out if the application wrote the same cell", touchedNodes, async (world) => {
  const [agent, args] = [await world.agent(), inBatches("DELETE FROM node", 10)];
  const asked = await agent.call("apply_changes", args);
  await world.approve(asked);
  await world.exec("UPDATE node SET others = others + 100 WHERE id = 30");
  const { skipped } = await agent.ok("apply_changes", { ...args, action_attestation_id: asked.attestation });
  assert.deepEqual([skipped, await world.column("SELECT others FROM node")], [1, [109]]);
});

onBoth(
  "a row that every batch overwrites ends with the last value, and the human is told how it is counted",
  (engine) => ({
    base: `${items(30)} CREATE TABLE latest(id integer PRIMARY KEY, note text); INSERT INTO latest VALUES (1, 'none');
    ${trigger(engine, "notes", "UPDATE ON item", "UPDATE latest SET note = NEW.note")}`,
  }),
  async (world) => {
    const agent = await world.agent();
    const args = inBatches("UPDATE item SET note = 'batch ' || ((id - 1) / 10)", 10);
    const { warnings } = await agent.ok("apply_changes", { ...args, dry_run: true });
    assert.match(warnings.join(), /Several batches write the same rows of latest/);
    const result = await roundTrip(world, agent, args, async () => {
      assert.deepEqual(await world.column("SELECT note FROM latest"), ["batch 2"]);
    });
    assert.equal(result.skipped, 0);
  },
);

onBoth("a tally in the statement's own table goes back", (engine) => ({
  base: `${items(40)} ${
    trigger(engine, "counts", "UPDATE OF note ON item", "UPDATE item SET views = views + 1 WHERE id = 40")
  }`,
}), async (world) => {
  await roundTrip(
    world,
    await world.agent(),
    inBatches("UPDATE item SET note = 'new' WHERE id <= 30", 10),
    async () => {
      assert.deepEqual(await world.column("SELECT views FROM item WHERE id = 40"), [30]);
    },
  );
});

for (const rows of [5, undefined]) {
  onBoth(`a parent that a trigger touches holds up no undo, ${rows ? "in batches" : "at once"}`, (engine) => ({
    base: `${items(21)}
      CREATE TABLE post(id integer PRIMARY KEY, at ${on(engine, { sqlite: "text", postgres: "timestamp" })});
      INSERT INTO post VALUES (1, '2020-01-01 00:00:00');
      ${trigger(engine, "touches", "UPDATE ON item", `UPDATE post SET at = ${now(engine)}`)}`,
  }), async (world) => {
    const agent = await world.agent();
    for (const isTouched of [false, true]) {
      const args = inBatches("UPDATE item SET note = 'new' WHERE id <= 20", rows);
      const { undo_id } = await world.confirmed(agent, "apply_changes", args);
      if (isTouched) await world.exec("UPDATE item SET views = 1 WHERE id = 21");
      const { stopped } = await world.confirmed(agent, "undo", { undo_id });
      assert.deepEqual([stopped, await countOf(world, "item WHERE note = 'old'")], [undefined, 21]);
      if (isTouched) assert.equal(await countOf(world, "post WHERE at > '2021-01-01'"), 1);
    }
  });
}

onBoth("an undo whose tally the application has moved is refused before anyone is asked", (engine) => ({
  base: `${items(40)} CREATE TABLE tally(id integer PRIMARY KEY, total integer); INSERT INTO tally VALUES (1, 820);
    ${trigger(engine, "moves", "UPDATE OF n ON item", "UPDATE tally SET total = total + NEW.n - OLD.n")}`,
}), async (world) => {
  const agent = await world.agent();
  const { undo_id } = await world.confirmed(
    agent,
    "apply_changes",
    inBatches("UPDATE item SET n = n + 1 WHERE id <= 30", 10),
  );
  await world.exec("UPDATE item SET n = n + 10 WHERE id = 40");
  await world.unchanged(() => agent.refused("undo_conflict", "undo", { undo_id }, /tally.*total/));
});
