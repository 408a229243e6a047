import assert from "node:assert/strict";
import { contract, WITH_SCHEMA } from "../support/world.ts";
import { batch } from "./dialect.ts";

const HIDE = ["u.email", "secret"];
const VIEWS = `
  CREATE VIEW mails AS SELECT id, email FROM u;
  CREATE VIEW masked AS SELECT id, substr(email, 1, 1) || '…' AS email FROM u;
  CREATE VIEW layered AS WITH inside AS (SELECT id, email FROM mails) SELECT id, length(email) AS size FROM inside;
  CREATE VIEW tokens AS SELECT 1 AS one FROM secret;
  CREATE VIEW above AS SELECT size FROM layered;`;

contract("a trusted view masks a hidden column, and an agent can neither redefine it nor borrow its name", {
  sql: VIEWS,
  settings: { hide: HIDE, trusted: ["Masked", "layered", "tokens"] },
}, async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  const { tables } = await agent.ok("list_tables");
  assert.deepEqual(tables.map(({ name }) => name), ["above", "layered", "masked", "o", "tokens", "u"]);
  assert.equal((await agent.ok("describe_table", { table: "masked" })).sql, undefined);
  assert.deepEqual(await agent.rows("SELECT masked.email, name FROM masked JOIN u ON u.id = masked.id AND u.id = 1"), [
    ["a…", "Ada"],
  ]);
  assert.deepEqual(await agent.rows("SELECT max(size), (SELECT count(*) FROM tokens) FROM above"), [[8, 1]]);
  await world.unchanged(async () => {
    for (
      const sql of [
        "WITH masked AS (SELECT email FROM u) SELECT * FROM masked",
        'WITH a AS (SELECT 1), "MASKED"(")") AS MATERIALIZED (SELECT email FROM u) SELECT * FROM "MASKED"',
        "SELECT * FROM (WITH RECURSIVE masked(m) AS (SELECT email FROM u) SELECT * FROM masked) AS s",
        "WITH inside AS (SELECT email FROM u) SELECT * FROM inside, layered",
        "SELECT * FROM (SELECT email FROM u) AS masked",
        "SELECT masked.email FROM u AS masked",
        "SELECT u.* FROM u, masked",
        "SELECT count(*) FROM mails, layered",
        "SELECT count(*) FROM secret, tokens",
      ]
    ) await agent.refused("not_permitted", "run_query", { sql });
    for (
      const statements of [
        ["DROP VIEW masked", "CREATE VIEW masked AS SELECT name FROM u"],
        ['CREATE OR REPLACE VIEW "masked" AS SELECT 1 AS id'],
        ["ALTER TABLE o RENAME TO masked"],
        ["DELETE FROM masked"],
        ["WITH masked AS (SELECT email FROM u) INSERT INTO o (name) SELECT email FROM masked"],
      ]
    ) await agent.refused("not_permitted", "apply_changes", batch(...statements), /can only be read/);
  });
  await world.confirmed(agent, "apply_changes", batch("UPDATE o SET name = (SELECT email FROM masked WHERE id = 1)"));
  assert.deepEqual(await world.column("SELECT DISTINCT name FROM o"), ["a…"]);

  world.configure({ hide: HIDE, trusted: ["maskd"] });
  await assert.rejects(world.connect(), /trusted names "maskd".*Did you mean "masked"/);
});

contract("a trusted view that `only` leaves out is read only through one that it names", {
  sql: VIEWS,
  settings: { hide: HIDE, only: ["above"], trusted: ["masked", "layered"] },
}, async (world) => {
  const agent = await world.agent(["db:read"]);
  assert.deepEqual(await agent.rows("SELECT max(size) FROM above"), [[8]]);
  for (const from of ["masked", "layered", "above, masked"]) {
    await agent.refused("not_permitted", "run_query", { sql: `SELECT count(*) FROM ${from}` });
  }
});
