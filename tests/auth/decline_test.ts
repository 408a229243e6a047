// What a decline holds against, what a correction is, and what a late or repeated retry is told.
import assert from "node:assert/strict";
import { batch, pageText } from "../support/changes.ts";
import { post } from "../support/passkey.ts";
import { ALL, test, testBoth, WITH_SCHEMA } from "../support/world.ts";

const CREDIT = { sql: "ALTER TABLE u ADD credit REAL" };
const credit = (credit) => ({ table: "u", set: { credit }, where: "id = 2" });

testBoth(
  "a decline holds in any tool or number of statements; other values are a correction, once",
  CREDIT,
  async (world) => {
    const agent = await world.agent();
    await world.unchanged(async () => {
      await world.decline(await agent.ask("update_rows", credit(1000)));
      for (
        const statements of [
          ["UPDATE u SET credit = 10 * 100 WHERE name = 'Bo'"],
          ["UPDATE u SET credit = 500 WHERE id = 2", "UPDATE u SET credit = credit * 2"],
          ["UPDATE u SET credit = 1000, name = 'Bob' WHERE id = 2", "DELETE FROM o"],
        ]
      ) await agent.refused("confirmation_declined", "apply_changes", batch(...statements));
      await world.decline(await agent.ask("update_rows", credit(100)));
      await agent.refused("confirmation_declined", "update_rows", credit(10));
      await agent.ask("update_rows", { ...credit(1000), where: "id = 3" });
    });
  },
);

testBoth("rows that appear in between do not shake a decline off", {
  sql:
    "CREATE TABLE t(id INTEGER PRIMARY KEY, up REFERENCES t ON DELETE CASCADE); INSERT INTO t VALUES (1, NULL), (2, 1)",
}, async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  await world.decline(await agent.ask("delete_rows", { table: "t", where: "id = 1" }));
  await world.decline(await agent.ask("drop_table", { table: "secret" }));
  await agent.ok("insert_row", { table: "t", data: { up: 2 } });
  await world.unchanged(async () => {
    await agent.refused("confirmation_declined", "delete_rows", { table: "t", where: "up IS NULL" });
    await agent.refused("confirmation_declined", "apply_changes", batch("DELETE FROM secret", "DROP TABLE [SECRET]"));
  });
});

testBoth(
  "a retry runs with the keys of `set` in another order, and a replay hears of its undo_id",
  CREDIT,
  async (world) => {
    const agent = await world.agent();
    const asked = await agent.ask("update_rows", { table: "u", set: { name: "Bob", credit: 1 }, where: "name = 'Bo'" });
    await world.approve(asked);
    const { undo_id } = (await asked.retry({ set: { credit: 1, name: "Bob" } })).value;
    assert.match(
      (await world.unchanged(asked.retry)).text,
      new RegExp(`the change has run, with undo_id="${undo_id}"`),
    );
  },
);

test(
  "an early retry gets the same link, and the human can withdraw an approval that is unused",
  CREDIT,
  async (world) => {
    const asked = await (await world.agent()).ask("update_rows", credit(5));
    assert.equal((await asked.retry()).link, asked.link);
    await world.approve(asked);
    assert.equal((await post(`${asked.link}/withdraw`)).status, 200);
    assert.match((await world.unchanged(asked.retry)).text, /^confirmation_required: .*took the approval back/);
    assert.match(await pageText(asked.link), /Withdrawn, and nothing ran/);
    assert.match(await world.output("audit", "verify"), /intact/);
  },
);

test("an agent cannot pile up requests without bound", async (world) => {
  const agent = await world.agent();
  const insert = (i) => batch(`INSERT INTO secret VALUES (${i})`);
  for (let i = 0; i < 20; i++) await agent.ask("apply_changes", insert(i));
  await world.unchanged(() => agent.refused("busy", "apply_changes", insert(20), /20 of your requests/));
});

test("list_changes pages, newest first, and each source has its own changes, grants and ceiling", {
  settings: {
    limits: { max_bytes: 700 },
    sources: { all: { database: "data.db" }, support: { database: "data.db", only: ["u"], scopes: ["db:read"] } },
  },
}, async (world) => {
  const agent = await world.grant(await world.connect({ source: "all" }));
  const made = [];
  for (let i = 0; i < 5; i++) made.unshift((await agent.ok("insert_row", { table: "u", data: {} })).undo_id);
  const listed = [];
  for (let offset = 0; offset !== undefined;) {
    const { changes, next_offset } = await agent.ok("list_changes", { offset });
    assert.ok(changes.length < 5);
    listed.push(...changes.map(({ undo_id }) => undo_id));
    offset = next_offset;
  }
  assert.deepEqual(listed, made);
  await world.confirmed(agent, "undo", { undo_id: made[0] });
  await agent.refused("undo_conflict", "undo", { undo_id: made[0] }, /undone already/);

  const other = await world.connect({ source: "support" });
  await other.refused("not_authorized", "list_tables", { agentadmit_token: agent.token }, /another database/);
  await assert.rejects(world.grant(other, ALL), /400/);
  await world.grant(other, ["db:read"]);
  assert.deepEqual((await other.ok("list_changes")).changes, []);
  await world.unchanged(() =>
    other.refused("insufficient_scope", "insert_row", { table: "u", data: {} }, /`scopes` does not offer/)
  );
  assert.deepEqual(Object.keys(JSON.parse(await world.output("connect", "--json")).mcpServers), [
    "demo-database-all",
    "demo-database-support",
  ]);
});

test("a call that the grant does not allow is not counted against its limit", async (world) => {
  const agent = await world.agent(["db:read"], { ceiling: 1 });
  await agent.refused("insufficient_scope", "delete_rows", { table: "u", where: "1" });
  await agent.ok("list_tables");
});

test(
  "a decline holds against REPLACE, a made-up id and a rebuild, and not against other rows",
  CREDIT,
  async (world) => {
    const agent = await world.agent(WITH_SCHEMA);
    const cases = [
      [["UPDATE u SET credit = 1000 WHERE id = 2"], ["REPLACE INTO u(id, name, credit) VALUES (2, 'Bo', 1000)"]],
      [["UPDATE u SET credit = 7 WHERE id = 3"], ["UPDATE u SET credit = 7 + 0 * random() WHERE id = 3"]],
      [["INSERT INTO u(name) VALUES ('Eve')"], ["INSERT INTO u(id, name) VALUES (40, 'Eve')"]],
      [["INSERT INTO u(name) VALUES ('Mal')"], ["INSERT INTO u(name) VALUES ('Ann'), ('Mal')"]],
      [["ALTER TABLE u DROP credit"], ["ALTER TABLE u DROP credit", "ALTER TABLE u ADD other"]],
      [["DROP TABLE o"], ["DROP TABLE o", "CREATE TABLE o(id INTEGER PRIMARY KEY)"]],
    ];
    await world.unchanged(async () => {
      for (const [declined, respelt] of cases) {
        await world.decline(await agent.ask("apply_changes", batch(...declined)));
        await agent.refused("confirmation_declined", "apply_changes", batch(...respelt));
      }
      await agent.ask("apply_changes", batch("INSERT INTO u(name) VALUES ('Zed')"));
    });
  },
);

test("a correction to a computed value replaces the request, and is not taken for a respelling", async (world) => {
  const agent = await world.agent();
  const expire = (days) => batch(`UPDATE u SET email = datetime('now', '+${days} days') WHERE id = 2`);
  const wrong = await agent.ask("apply_changes", expire(300));
  await world.approve(wrong);
  await agent.ask("apply_changes", expire(30));
  assert.ok((await world.unchanged(() => wrong.retry())).code);
});
