import assert from "node:assert/strict";
import { contract } from "../support/world.ts";

const WIDE = Array.from({ length: 200 }, (_, i) => `measure_${i} integer`);

contract("list_tables finds text in the names of tables and columns, and never in a hidden one", {
  sql: `CREATE TABLE mailbox (id integer, "Größe%" text); CREATE VIEW names AS SELECT name FROM o;
    CREATE TABLE wide (${WIDE}); CREATE TABLE wider (${WIDE});`,
  settings: { hide: ["u.email", "secret"], limits: { max_bytes: 1000 } },
}, async (world) => {
  const agent = await world.agent(["db:read"]);
  const found = async (search) => (await agent.ok("list_tables", { search })).tables.map(({ name }) => name);
  assert.deepEqual(await agent.ok("list_tables", { search: "NAME" }), {
    tables: [
      { name: "names", kind: "view", rows: null, columns: ["name"] },
      { name: "o", kind: "table", rows: 3, columns: ["id", "uid", "name"] },
      { name: "u", kind: "table", rows: 3, columns: ["id", "name"] },
    ],
    total: 3,
  });
  for (const search of ["mail", "GRO\u0308ß", "%"]) assert.deepEqual(await found(search), ["mailbox"]);
  for (const search of ["email", "token", "secret", "' OR 1 --", "\0"]) assert.deepEqual(await found(search), []);
  assert.equal((await found("")).length, 6);

  const { value, text } = await agent.call("list_tables", { search: "measure_199" });
  assert.ok(text.length <= 1000);
  assert.deepEqual([value.tables[0].columns_truncated, value.total, value.next_offset], [true, 2, 1]);
  assert.equal((await agent.ok("list_tables", { search: "measure_199", offset: 1 })).tables[0].name, "wider");
});
