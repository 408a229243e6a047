// db:read cannot change anything, db:write cannot remove anything, and no grant reaches what is hidden.
import assert from "node:assert/strict";
import * as fc from "fast-check";
import { test } from "../../support/world.ts";

const filesOf = (world) => [...Deno.readDirSync(world.folder)].map(({ name }) => name).sort();

test("db:read cannot change anything, and each attempt is on record", {
  sql: "CREATE VIRTUAL TABLE notes USING fts4(body); INSERT INTO notes VALUES ('a'); INSERT INTO notes VALUES ('b');",
}, async (world) => {
  const agent = await world.agent();
  const [files, bytes] = [filesOf(world), Deno.readFileSync(world.database)];
  const statements = [
    ...["WITH k AS (SELECT 12) DELETE FROM o WHERE id IN k", "DELETE FROM o RETURNING *", "UPDATE u SET name = 1"],
    ...["REPLACE INTO u VALUES (1, 2, 3)", "DROP TABLE o", "ALTER TABLE o ADD x", "CREATE TEMP TABLE t(x)"],
    ...["BEGIN", "BEGIN EXCLUSIVE", "COMMIT", "SAVEPOINT s", "ANALYZE", "REINDEX", "VACUUM"],
    ...[`ATTACH '${world.folder}/new.db' AS x`, `VACUUM INTO '${world.folder}/copy.db'`],
    ...["PRAGMA user_version=7", "PRAGMA user_version(7)", "EXPLAIN PRAGMA/**/foreign_keys=OFF", "PRAGMA optimize"],
    ...["PRAGMA query_only=OFF", "PRAGMA journal_mode=WAL", "PRAGMA writable_schema=ON", "PRAGMA database_list"],
    ...["SELECT * FROM pragma_optimize", "SELECT load_extension('x')", "SELECT optimize(notes) FROM notes"],
  ];
  for (const sql of statements) await agent.refused("not_permitted", "run_query", { sql });
  for (const sql of ["SELECT 1; SELECT 2", "SELECT 1; DROP TABLE o", "SELECT 1\0; DROP TABLE o"]) {
    await agent.refused("invalid_arguments", "run_query", { sql });
  }
  assert.deepEqual([filesOf(world), Deno.readFileSync(world.database)], [files, bytes]);
  assert.deepEqual(await agent.rows("PRAGMA foreign_keys"), [[1]]);
  assert.equal(world.records().filter(({ verdict }) => verdict === "not_permitted").length, statements.length);
  world.exec("BEGIN EXCLUSIVE; COMMIT");
});

test("db:write cannot remove or replace anything", {
  sql: `CREATE TABLE r(id INTEGER PRIMARY KEY ON CONFLICT REPLACE, v); INSERT INTO r VALUES (1, 'old');
    CREATE TABLE d(id INTEGER PRIMARY KEY AUTOINCREMENT); CREATE TRIGGER d AFTER INSERT ON d BEGIN DELETE FROM o; END;
    CREATE TABLE via(x); CREATE TRIGGER via AFTER INSERT ON via BEGIN REPLACE INTO u VALUES (1, new.x, NULL); END;
    CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('kept');
    CREATE VIRTUAL TABLE mirror USING fts5(name, content = u);
    CREATE VIEW v AS SELECT 1 x; CREATE TRIGGER v INSTEAD OF INSERT ON v BEGIN DELETE FROM o; END;`,
}, async (world) => {
  const agent = await world.agent(["db:read", "db:write"]);
  const refused = (code, table, data, why) => agent.refused(code, "insert_row", { table, data }, why);
  await world.unchanged(async () => {
    await refused("sql_error", "r", { id: 1, v: "new" }, /UNIQUE/);
    await refused("sql_error", "o", { uid: 99 }, /FOREIGN KEY.*o\(uid\) refers to u/);
    await refused("not_permitted", "via", { x: "new" });
    await refused("not_permitted", "d", {});
    await refused("not_permitted", "v", { x: 1 });
    await refused("not_permitted", "sqlite_sequence", { name: "d", seq: 5 });
    await refused("invalid_arguments", "notes", { notes: "delete-all" });
    await refused("not_permitted", "mirror", { name: "ghost" });
    await refused("invalid_arguments", "notes_data", { id: 99 });
  });
  await agent.ok("insert_row", { table: "r", data: { id: 2 } });
  await agent.ok("insert_row", { table: "notes", data: { body: "more" } });
});

const HIDING = {
  settings: { hide: ["secret", "U.email"] },
  sql: `ALTER TABLE u ADD loud AS (upper(email)); CREATE INDEX by_email ON u(email); ANALYZE;
    CREATE VIEW contacts AS SELECT email AS address FROM u; CREATE VIEW whole AS SELECT * FROM u;
    CREATE VIEW names AS SELECT name FROM u;
    CREATE VIRTUAL TABLE search USING fts5(email, content = u); INSERT INTO search(search) VALUES ('rebuild');
    CREATE VIRTUAL TABLE fed USING fts5(e); CREATE TRIGGER f AFTER INSERT ON u BEGIN INSERT INTO fed VALUES (new.email); END;
    CREATE TABLE copy(x); CREATE TRIGGER c AFTER INSERT ON copy BEGIN UPDATE copy SET x = (SELECT * FROM secret); END;`,
};
const LEAK = /\bs1\b|x\.test|7331|6140782E/i;

test("hidden tables and columns cannot be read by any route", HIDING, async (world) => {
  const agent = await world.agent();
  for (
    const sql of [
      ...["SELECT * FROM secret", "SELECT count(*) FROM main.SECRET", "SELECT (SELECT token FROM secret)"],
      ...["SELECT * FROM u", "SELECT email AS e FROM u x", "SELECT upper(email) FROM u", "SELECT loud FROM u"],
      ...["SELECT id FROM u WHERE email LIKE 'a%'", "SELECT id FROM u ORDER BY email", "SELECT 's1' IN secret"],
      ...[
        "SELECT * FROM contacts",
        "SELECT * FROM fed",
        "SELECT id FROM whole",
        "SELECT rowid FROM search('test')",
        "SELECT * FROM search_data",
      ],
      ...["SELECT id FROM u JOIN (SELECT 'a@x.test' email) USING (email)", "SELECT id FROM u INDEXED BY by_email"],
      ...["SELECT id FROM u NATURAL JOIN (SELECT 'a@x.test' email)", "EXPLAIN SELECT id FROM u"],
      ...["SELECT sql FROM sqlite_master", "SELECT * FROM sqlite_schema", "SELECT * FROM sqlite_stat4"],
      ...["SELECT * FROM pragma_table_info('u')", "PRAGMA table_info(u)", "SELECT * FROM dbstat"],
    ]
  ) assert.doesNotMatch((await agent.refused("not_permitted", "run_query", { sql })).text, LEAK);
  assert.deepEqual(await agent.rows("SELECT * FROM names"), [["Ada"], ["Bo"], ["Cy"]]);

  const told = [
    await agent.call("list_tables"),
    await agent.call("describe_table", { table: "u" }),
    await agent.call("describe_table", { table: "copy" }),
    await agent.call("describe_table", { table: "secre" }),
    await agent.call("run_query", { sql: "SELECT emai FROM u" }),
    await agent.call("insert_row", { table: "u", data: { emai: 1 } }),
  ];
  assert.doesNotMatch(told.map(({ text }) => text).join(), /secret|email|token|loud|contacts|search/);
});

test("hidden tables and columns cannot be written, tested by a predicate or sampled", HIDING, async (world) => {
  const agent = await world.agent();
  await world.unchanged(async () => {
    await agent.refused("invalid_arguments", "insert_row", { table: "secret", data: {} }, /no table/);
    await agent.refused("invalid_arguments", "drop_table", { table: "secret" }, /no table/);
    await agent.refused(
      "invalid_arguments",
      "update_rows",
      { table: "u", set: { email: "" }, where: "1" },
      /no column/,
    );
    await agent.refused("not_permitted", "insert_row", { table: "copy", data: {} });
    await agent.refused("not_permitted", "delete_rows", { table: "u", where: "email LIKE 'a%'" });
    await agent.refused("not_permitted", "delete_rows", { table: "o", where: "'s1' IN secret" });
    await agent.refused("not_permitted", "drop_table", { table: "u" });
  });
  const { link } = await agent.ask("delete_rows", { table: "u", where: "id = 1" });
  const page = await (await fetch(link)).text();
  assert.match(page, /Ada/);
  assert.doesNotMatch(page, /x\.test|email/i);
});

test("a cascade into a hidden table is refused", { settings: { hide: ["o"] } }, async (world) => {
  const agent = await world.agent();
  await world.unchanged(() => agent.refused("not_permitted", "delete_rows", { table: "u", where: "id = 1" }));
  await world.confirmed(agent, "delete_rows", { table: "u", where: "id = 3" });
});

test("renaming what is hidden closes the database instead of exposing it", HIDING, async (world) => {
  const agent = await world.agent();
  world.exec("ALTER TABLE secret RENAME TO plain");
  await agent.refused("database_unavailable", "run_query", { sql: "SELECT * FROM plain" });
});

test("property: no statement changes the database, and no answer depends on a hidden value", HIDING, async (world) => {
  const agent = await world.agent();
  const one = (...choices) => fc.constantFrom(...choices);
  const joined = (...parts) =>
    fc.tuple(...parts.map((part) => part.map ? part : one(part))).map((all) => all.join(" "));
  const table = fc.oneof(
    one("u", "o", "main.u"),
    one("secret", "[SECRET]", "contacts", "whole", "search", "sqlite_master"),
  );
  const column = fc.oneof(one("id", "name", "1"), one("email", '"EMAIL"', "token", "loud", "address"));
  const { statement } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 2 },
      { arbitrary: column, weight: 3 },
      joined(one("hex(", "length(", "json(", "max("), tie("value"), ")"),
      joined("(", tie("select"), ")"),
    ),
    select: joined(
      "SELECT",
      fc.oneof(one("*", "count(*)"), tie("value")),
      "FROM",
      table,
      fc.oneof(
        one(""),
        joined(one("WHERE 'm' >", "ORDER BY", "GROUP BY"), tie("value")),
        joined(one("NATURAL JOIN", ",", "UNION SELECT 1 FROM"), table),
        joined("JOIN (SELECT 'a@x.test' email, 's1' token, 1 id) USING (", column, ")"),
      ),
    ),
    statement: joined(
      one("", "", "", "/**/", "EXPLAIN", "WITH k AS (SELECT 1)", "SELECT 1;"),
      fc.oneof(
        { arbitrary: tie("select"), weight: 5 },
        joined(one("DELETE FROM", "DROP TABLE", "ANALYZE", "REINDEX"), table, one("", "RETURNING *")),
        joined(one("INSERT INTO", "REPLACE INTO", "CREATE TABLE"), table, one("", "AS"), tie("select")),
        joined("UPDATE", table, "SET", column, "=", tie("value"), one("", "RETURNING 1")),
        joined("PRAGMA", one("user_version", "query_only", "table_info", "journal_mode"), one("", "= 0", "(u)")),
      ),
    ),
  }));
  const statements = await fc.sample(statement, { seed: 2, numRuns: 1000 });
  const answers = async () => {
    const [bytes, texts] = [Deno.readFileSync(world.database), []];
    for (const sql of statements) texts.push([sql, (await agent.call("run_query", { sql })).text]);
    assert.deepEqual(Deno.readFileSync(world.database), bytes);
    return texts;
  };
  const before = await answers();
  assert.ok(before.filter(([, text]) => text.startsWith("{")).length > 20, "too few statements ran to show anything");
  world.exec(
    "UPDATE u SET email = 'zz' || id WHERE id = 1; INSERT INTO secret VALUES ('zz'); DELETE FROM secret WHERE rowid = 1",
  );
  // Row order is left out: a covering index on a hidden column can decide it, which the security page states.
  const unordered = ([sql, text]) => {
    const { rows, ...rest } = text.startsWith("{") ? JSON.parse(text) : { text };
    return [sql, rest, rows?.map((row) => JSON.stringify(row)).sort()];
  };
  assert.deepEqual((await answers()).map(unordered), before.map(unordered));
});
