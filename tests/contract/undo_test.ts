import assert from "node:assert/strict";
import * as fc from "fast-check";
import { pageText } from "../support/changes.ts";
import { contract, WITH_SCHEMA } from "../support/world.ts";
import { batch, counts, now, on, serial, stamp, trigger } from "./dialect.ts";

contract("an undo is listed, runs once, and can itself be undone; a dropped table comes back whole", {
  sql: "CREATE INDEX by_name ON o (name);",
}, async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  const start = await world.dump();
  const dropped = await world.confirmed(agent, "drop_table", { table: "o" });
  assert.deepEqual([dropped.rows_lost, dropped.effect.dropped], [3, [{ type: "index", name: "by_name" }]]);
  const without = await world.dump();
  assert.equal((await agent.ok("list_changes")).changes[0].undo_id, dropped.undo_id);
  const undone = await world.confirmed(agent, "undo", { undo_id: dropped.undo_id });
  assert.deepEqual(await world.dump(), start);
  assert.ok((await agent.call("undo", { undo_id: dropped.undo_id })).code !== "confirmation_required");
  const redone = await world.confirmed(agent, "undo", { undo_id: undone.undo_id });
  assert.deepEqual(await world.dump(), without);
  await world.output("restore", redone.undo_id);
  assert.deepEqual(await world.dump(), start);
});

contract(
  "an undo puts back only the cells that the change altered, and names one that has changed since",
  async (world) => {
    const agent = await world.agent();
    const { undo_id } = await world.confirmed(agent, "update_rows", {
      table: "u",
      set: { name: "Bob" },
      where: "id > 1",
    });
    await world.exec("UPDATE u SET email = 'b@x.test' WHERE id = 2; UPDATE u SET name = 'Rob' WHERE id = 3");
    await world.unchanged(() => agent.refused("undo_conflict", "undo", { undo_id }, /u 3 \(id\).*"name"/));
    await world.exec("UPDATE u SET name = 'Bob' WHERE id = 3");
    await world.confirmed(agent, "undo", { undo_id });
    assert.deepEqual(await agent.rows("SELECT name, email FROM u WHERE id > 1 ORDER BY id"), [["Bo", "b@x.test"], [
      "Cy",
      null,
    ]]);
  },
);

contract("an undo gives no row to a stranger, and takes no later row with it", async (world) => {
  const agent = await world.agent();
  const { undo_id } = await world.confirmed(agent, "delete_rows", { table: "o", where: "uid = 1" });
  await world.exec("DELETE FROM u WHERE id = 1");
  await world.unchanged(() => agent.refused("undo_conflict", "undo", { undo_id }, /u 1 .* is gone/));
  await world.exec("INSERT INTO u VALUES (1, 'Zed', 'z@x.test')");
  await world.unchanged(() => agent.refused("undo_conflict", "undo", { undo_id }, /u 1 .*stranger/));
  await world.exec("UPDATE u SET name = 'Ada' WHERE id = 1");
  await world.output("restore", undo_id);

  const added = await agent.ok("insert_row", { table: "u", data: { id: 7 } });
  await world.exec("INSERT INTO o VALUES (20, 7, 'later')");
  await world.unchanged(() =>
    agent.refused("undo_conflict", "undo", { undo_id: added.undo_id }, /1 later rows of "o"/)
  );
});

contract("what a trigger did is undone once, not twice", (engine) => ({
  sql: `CREATE TABLE tally (id integer PRIMARY KEY, n integer); INSERT INTO tally VALUES (1, 3);
    ${trigger(engine, "up", "INSERT ON o", "UPDATE tally SET n = n + 1")}
    ${trigger(engine, "down", "DELETE ON o", "UPDATE tally SET n = n - 1")}`,
}), async (world) => {
  const agent = await world.agent();
  await world.unchanged(async () => {
    const done = await world.confirmed(agent, "delete_rows", { table: "u", where: "id = 1" });
    assert.deepEqual(counts(done), { u: [1, 0, 0], o: [2, 0, 0], tally: [0, 1, 0] });
    await world.confirmed(agent, "undo", { undo_id: done.undo_id });
  });
});

const TABLES = ["a", "b", "c"];
const action = fc.constantFrom("CASCADE", "CASCADE", "SET NULL", "NO ACTION");
const link = fc.record({ parent: fc.nat(2), onDelete: action, onUpdate: action });
const step = fc.record({ table: fc.constantFrom(...TABLES), kind: fc.nat(4), n: fc.integer({ min: 1, max: 4 }) });

/** Each table refers to itself or to an earlier one. `tag` never changes, so it tells which row is which. */
function schemaOf(links) {
  return links.map(({ parent, onDelete, onUpdate }, i) => `
    CREATE TABLE ${TABLES[i]} (id integer PRIMARY KEY, tag text, v integer,
      ref integer REFERENCES ${TABLES[parent % (i + 1)]} (id) ON DELETE ${onDelete} ON UPDATE ${onUpdate},
      twice integer GENERATED ALWAYS AS (v * 2) STORED);
    INSERT INTO ${
    TABLES[i]
  } (id, tag, v, ref) VALUES (1, 't1', 1, NULL), (2, 't2', NULL, 1), (3, 't3', 3, 2), (4, 't4', 4, 2);`).join("");
}

function statementOf({ table, kind, n }, i) {
  return [
    `DELETE FROM ${table} WHERE id = ${n}`,
    `UPDATE ${table} SET v = coalesce(v, 0) + 1 WHERE id >= ${n}`,
    `UPDATE ${table} SET id = ${10 + i} WHERE id = ${n}`,
    `UPDATE ${table} SET ref = NULL WHERE id <= ${n}`,
    `INSERT INTO ${table} (id, tag, v) VALUES (${20 + i}, 'new${i}', ${n})`,
  ][kind];
}

contract(
  "property: the effect is the difference between two readings, and the undo gives back the first",
  async (world) => {
    const agent = await world.agent();
    const read = async (table) =>
      new Map((await agent.rows(`SELECT tag, * FROM ${table}`)).map((row) => [row[0], `${row}`]));
    let committed = 0;
    const cases = fc.tuple(fc.tuple(link, link, link), fc.array(step, { minLength: 1, maxLength: 5 }));
    const holds = fc.asyncProperty(cases, async ([links, steps]) => {
      await world.exec(
        `${TABLES.toReversed().map((table) => `DROP TABLE IF EXISTS ${table};`).join("")} ${schemaOf(links)}`,
      );
      await world.unchanged(async () => {
        const before = await Promise.all(TABLES.map(read));
        const args = batch(...steps.map(statementOf));
        const asked = await agent.call("apply_changes", args);
        if (asked.code !== "confirmation_required") return assert.match(asked.text, /^nothing_matched|FOREIGN KEY/);
        await world.approve(asked);
        const done = await agent.ok("apply_changes", { ...args, action_attestation_id: asked.attestation });
        const differences = (await Promise.all(TABLES.map(read))).map((now, i) => {
          const was = before[i];
          const count = (rows, test) => [...rows.keys()].filter(test).length;
          const updated = count(was, (tag) => now.has(tag) && now.get(tag) !== was.get(tag));
          return [TABLES[i], [count(was, (tag) => !now.has(tag)), updated, count(now, (tag) => !was.has(tag))]];
        });
        assert.deepEqual(counts(done), Object.fromEntries(differences.filter(([, three]) => three.some(Boolean))));
        await world.confirmed(agent, "undo", { undo_id: done.undo_id });
        committed++;
      });
    });
    await fc.assert(holds, {
      seed: Number(Deno.env.get("SEED") ?? 1),
      numRuns: Number(Deno.env.get("RUNS") ?? 20),
      endOnFailure: true,
    });
    assert.ok(committed >= 10);
  },
);

contract("a key that the change gave to another row goes back with its old children, and never with later ones", {
  sql: `CREATE TABLE p (id integer PRIMARY KEY, name text);
    CREATE TABLE c (id integer PRIMARY KEY, p integer REFERENCES p (id) DEFERRABLE INITIALLY DEFERRED);
    INSERT INTO p VALUES (1, 'Cy'); INSERT INTO c VALUES (1, 1);`,
}, async (world) => {
  const agent = await world.agent();
  const reuse = batch("DELETE FROM p WHERE id = 1", "INSERT INTO p VALUES (1, 'Di')");
  const start = await world.dump();
  const first = await world.confirmed(agent, "apply_changes", reuse);
  await world.confirmed(agent, "undo", { undo_id: first.undo_id });
  assert.deepEqual(await world.dump(), start);
  const { undo_id } = await world.confirmed(agent, "apply_changes", reuse);
  await world.exec("INSERT INTO c VALUES (2, 1)");
  const later = await world.dump();
  await agent.refused("undo_conflict", "undo", { undo_id }, /stranger/);
  assert.deepEqual(await world.dump(), later);
});

contract("a value that a trigger filled in is later work once a person has edited it", (engine) => ({
  sql: `CREATE TABLE bill (id integer PRIMARY KEY, due date, paid timestamp);
    ${stamp(engine, "bill", "due", "coalesce(NEW.due, current_date)", "INSERT")}
    ${stamp(engine, "bill", "paid", `coalesce(NEW.paid, ${now(engine)})`, "INSERT")}`,
}), async (world) => {
  const agent = await world.agent();
  for (const [id, column, value] of [[1, "due", "'2040-01-01'"], [2, "paid", now(world.engine)]]) {
    const { undo_id } = await agent.ok("insert_row", { table: "bill", data: { id } });
    await world.exec(`UPDATE bill SET ${column} = ${value} WHERE id = ${id}`);
    const { err } = await world.unchanged(() => world.command("restore", undo_id));
    assert.match(err, new RegExp(`bill ${id} .*"${column}"`));
  }
});

contract("a parent that differs under a key that can be reused is shown, and `restore` needs --accept", (engine) => ({
  sql: ["plain", "fresh"].map((name) => `
    CREATE TABLE ${name} (id ${
    name === "plain" ? "integer PRIMARY KEY" : serial(engine) + on(engine, { sqlite: " AUTOINCREMENT", postgres: "" })
  }, email text, country text, plan text, status text);
    CREATE TABLE ${name}_card (id integer PRIMARY KEY, holder integer REFERENCES ${name} (id));
    INSERT INTO ${name} VALUES (1, 'a@x.test', 'GB', 'free', 'active'); INSERT INTO ${name}_card VALUES (1, 1);`).join(
    "",
  ),
}), async (world) => {
  const agent = await world.agent();
  const remove = async (table) => (await world.confirmed(agent, "delete_rows", { table, where: "id = 1" })).undo_id;
  const undo_id = await remove("plain_card");
  await world.exec("DELETE FROM plain; INSERT INTO plain VALUES (1, 'z@x.test', 'GB', 'free', 'active')");
  await world.unchanged(async () => {
    assert.match((await world.command("restore", undo_id)).err, /'a@x\.test' and is 'z@x\.test'[^]*--accept/);
    assert.match(await pageText((await agent.ask("undo", { undo_id })).link), /'a@x\.test' and is 'z@x\.test'/);
  });
  await world.output("restore", undo_id, "--accept");
  const again = await remove("plain_card");
  await world.exec("UPDATE plain SET plan = 'pro'");
  assert.match(await world.output("restore", again), /plan was 'free' and is 'pro'/);

  const other = await remove("fresh_card");
  await world.exec("UPDATE fresh SET email = 'z@x.test'");
  await world.output("restore", other);
  assert.deepEqual(await world.column("SELECT holder FROM plain_card UNION ALL SELECT holder FROM fresh_card"), [1, 1]);
});

contract("what triggers do to a row that comes back is put right, or the first page says so", (engine) => ({
  sql: `CREATE TABLE stock (id integer PRIMARY KEY, n integer); INSERT INTO stock VALUES (1, 100);
    ${trigger(engine, "sold", "INSERT ON o", "UPDATE stock SET n = n - 2")}
    CREATE TABLE visit (page text, created timestamp); INSERT INTO visit VALUES ('home', '2001-01-01 00:00:00');
    ${stamp(engine, "visit", "created", now(engine), "INSERT")}`,
}), async (world) => {
  const agent = await world.agent();
  for (const [table, where, cell] of [["o", "id = 10", "stock.n"], ["visit", "page = 'home'", "visit.created"]]) {
    const start = await world.dump();
    const asked = await agent.ask("delete_rows", { table, where });
    const page = await pageText(asked.link);
    await world.approve(asked);
    await world.confirmed(agent, "undo", { undo_id: (await asked.retry()).value.undo_id });
    if (!page.includes(`sets ${cell}, so an undo cannot put its old value back`)) {
      assert.deepEqual(await world.dump(), start);
    }
  }
});

contract("a trigger takes no later rows away during an undo", (engine) => ({
  sql: `CREATE TABLE draft (id integer PRIMARY KEY); ${trigger(engine, "sweep", "INSERT ON o", "DELETE FROM draft")}`,
}), async (world) => {
  const { undo_id } = await world.confirmed(await world.agent(), "delete_rows", { table: "o", where: "id = 10" });
  await world.exec("INSERT INTO draft VALUES (1)");
  const { code, err } = await world.command("restore", undo_id, "--accept");
  assert.deepEqual(await world.column("SELECT id FROM draft"), [1]);
  assert.equal((await world.column("SELECT id FROM o")).length, code === 0 ? 3 : 2);
  if (code !== 0) assert.match(err, /delete rows of "draft"/);
});

const PEOPLE = `
  CREATE TABLE p (id integer PRIMARY KEY, role text DEFAULT 'user', name text, active integer DEFAULT 1, credit integer DEFAULT 0);
  CREATE TABLE c (id integer PRIMARY KEY, p integer REFERENCES p (id));
  INSERT INTO p (id, name) VALUES (1, 'Cy'); INSERT INTO c VALUES (1, 1);`;

contract("shared defaults and a rename do not hide that a parent is another row", { sql: PEOPLE }, async (world) => {
  const args = batch("DELETE FROM c", "ALTER TABLE p RENAME TO people", "ALTER TABLE people RENAME id TO pid");
  const { undo_id } = await world.confirmed(await world.agent(WITH_SCHEMA), "apply_changes", args);
  await world.exec("DELETE FROM people; INSERT INTO people (pid, name) VALUES (1, 'Di')");
  const { err } = await world.unchanged(() => world.command("restore", undo_id));
  assert.match(err, /people 1 .*was 'Cy' and is 'Di'[^]*--accept/);
  assert.ok(!JSON.stringify(world.records()).includes("'Cy'"));
});

contract(
  "an updated row is in doubt when another with the same new value has its key",
  { sql: PEOPLE },
  async (world) => {
    const { undo_id } = await world.confirmed(await world.agent(), "apply_changes", batch("UPDATE p SET credit = 5"));
    await world.exec("DELETE FROM c; DELETE FROM p; INSERT INTO p VALUES (1, 'admin', 'Di', 1, 5)");
    const { err } = await world.unchanged(() => world.command("restore", undo_id));
    assert.match(err, /p 1 .*was 'Cy' and is 'Di'[^]*--accept/);
  },
);

contract("an undo takes no later edit with a new row, and no later child with a moved key", async (world) => {
  const agent = await world.agent();
  for (
    const [sql, later, why] of [
      ["INSERT INTO u VALUES (4, 'Di', NULL)", "UPDATE u SET email = 'd@x.test' WHERE id = 4", /u 4 .*"email"/],
      ["UPDATE u SET id = 7 WHERE id = 3", "INSERT INTO o VALUES (13, 7, 'his')", /1 later rows of "o"/],
    ]
  ) {
    const { undo_id } = await world.confirmed(agent, "apply_changes", batch(sql));
    await world.exec(later);
    await world.unchanged(() => agent.refused("undo_conflict", "undo", { undo_id }, why));
  }
});

contract("an old value beside a newer one in a foreign key must still have a parent", {
  sql: `CREATE TABLE p (a integer, b integer, PRIMARY KEY (a, b)); INSERT INTO p VALUES (1, 1), (2, 1), (2, 2);
    CREATE TABLE c (id integer PRIMARY KEY, a integer, b integer, FOREIGN KEY (a, b) REFERENCES p);
    INSERT INTO c VALUES (1, 1, 1)`,
}, async (world) => {
  const agent = await world.agent();
  const { undo_id } = await world.confirmed(agent, "apply_changes", batch("UPDATE c SET a = 2"));
  await world.exec("UPDATE c SET b = 2");
  await world.unchanged(() => agent.refused("undo_conflict", "undo", { undo_id }, /foreign key/i));
});
