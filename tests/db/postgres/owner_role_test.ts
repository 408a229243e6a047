import assert from "node:assert/strict";
import { Connection } from "../../../db/postgres/connection.ts";
import { openPostgres } from "../../../db/postgres/database.ts";
import { Login } from "../../../db/postgres/login.ts";
import { asOwner } from "../../../db/postgres/owner_role.ts";
import { planRole } from "../../../db/postgres/setup.ts";
import { VisibleSchema } from "../../../db/postgres/visible_schema.ts";
import { cluster, freshDatabase, noPooler, postgresTest } from "../../support/postgres.ts";
import { ALL, drive, LIMITS, refused, SHOP, value } from "./engine.ts";

/** The database's role is a hosted server's administrator. With `isApp` it is the application's role too. */
function test(name, { isApp, ...more }, body) {
  postgresTest(name, async () => {
    await using db = await freshDatabase();
    const [owner, gate] = [`${db.role}_owner`, `${db.role}_agents`];
    await db.sql("ALTER ROLE $role CREATEROLE BYPASSRLS");
    if (!isApp) await db.asRole(`CREATE ROLE ${owner}; GRANT CREATE ON SCHEMA public TO ${owner}`);
    const asApp = (sql) => db.sql(`SET LOCAL ROLE ${isApp ? db.role : owner}; ${sql}`);
    await asApp(
      `${SHOP} CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE secret (token text); INSERT INTO secret VALUES ('s1')`,
    );
    const access = { scopes: ALL, hide: [], ownerRole: owner, ...more };
    const url = cluster().urlOf(gate, "pw", db.name, cluster().pooler("strict"));
    const plan = (given) =>
      planRole({ administrator: { url: db.url }, url, source: "", access: { ...access, ...given } });
    await (await plan()).apply("pw");
    const open = (given) => openPostgres({ url, limits: LIMITS, access: { ...access, ...given } });
    async function migrate(statements, given) {
      const connection = await Connection.open(new Login({ url }), []);
      try {
        await connection.run(connection.begin("ISOLATION LEVEL REPEATABLE READ"));
        const visible = await VisibleSchema.load(connection, { ...access, ...given });
        for (const sql of [statements].flat()) await connection.run(await asOwner(visible, { sql }));
        await connection.execute("COMMIT");
      } finally {
        await connection.end();
      }
    }
    await using database = await open();
    const writer = drive(database, { ...access, scopes: ["db:read", "db:write", "db:delete"] });
    await body({ migrator: drive(database, access), db, owner, gate, url, asApp, plan, open, migrate, writer });
  }, noPooler);
}

for (const isApp of [false, true]) {
  const whose = isApp ? "a new role that the administrator's tables go to" : "the application's role";
  test(`as ${whose}, a migration makes what both the application and agents can use`, { isApp }, async (it) => {
    const { db, owner, gate, asApp, plan, migrate, writer } = it;
    await migrate([
      "ALTER TABLE u ADD vip boolean",
      "ALTER TYPE mood ADD VALUE 'glad'",
      "CREATE TABLE notes (id serial PRIMARY KEY, uid int REFERENCES u)",
      ...isApp ? ["CREATE SCHEMA more", "CREATE TABLE more.t (id int)"] : [],
    ]);
    await assert.rejects(migrate(["DROP TABLE notes", "SELECT 1 / 0"]), /division/);
    assert.deepEqual(await db.sql("SELECT DISTINCT tableowner FROM pg_tables WHERE schemaname = 'public'"), [[owner]]);
    await asApp("INSERT INTO notes (uid) VALUES (1); ALTER TABLE u DROP vip");
    await (await plan()).apply();
    assert.equal(value(await writer.insert("notes", ["uid"], [[2]])).id, 2);
    if (isApp) assert.deepEqual(await writer.rows("SELECT count(*) FROM more.t"), [[0]]);
    assert.deepEqual(await db.sql("SELECT pg_has_role($1, $2, 'MEMBER')", gate, owner), [[false]]);
  });
}

test("no other call becomes the owner, whatever functions a migration has left", {}, async (it) => {
  const { db, owner, gate, url, migrate, writer } = it;
  const call = `CALL demo_database_mcp_owner."${owner}"`;
  const bodies = [
    `SET LOCAL ROLE ${owner}`,
    `PERFORM set_config('ro' || 'le', '${owner}', true)`,
    `${call}(true)`,
    `EXECUTE '${call}($1)' USING true`,
  ];
  await migrate(bodies.flatMap((body, i) => [
    `CREATE FUNCTION f${i}() RETURNS text LANGUAGE plpgsql AS $$ BEGIN ${body}; RETURN (TABLE secret); END $$`,
    `CREATE VIEW v${i} AS SELECT f${i}()`,
  ]));
  await db.sql(`REVOKE ALL ON secret FROM ${gate}`);
  const start = await db.dump();
  for (const i of bodies.keys()) {
    const answers = [await writer.query(`TABLE v${i}`), await writer.rehearse(`UPDATE u SET name = f${i}()`)];
    for (const answer of answers) refused(answer, "not_permitted", /may not do that \((?!.*secret)/);
  }
  for (const sql of [`SET ROLE ${owner}`, `${call}($1)`, `SELECT set_config('role', $1, true)`]) {
    const params = sql.includes("$1") ? ["true"] : [];
    refused(await writer.query(sql, params), "not_permitted");
    refused(await writer.rehearse({ kind: "sql", sql, params }), "not_permitted");
  }
  await assert.rejects(migrate("DROP TABLE o", { scopes: ["db:read", "db:write", "db:delete"] }), /db:schema/);
  assert.deepEqual(await db.dump(), start);

  // Nor does a call that runs beside a migration.
  await using other = await cluster().connect(db.name, url);
  await other.sql("BEGIN");
  await other.sql(`${call}($1)`, "true");
  assert.deepEqual(await other.sql("SELECT f0()"), [["s1"]]);
  refused(await writer.query("SELECT f0()"), "not_permitted");
});

test("any other way to the owner is refused, as is an owner with too much power", {}, async (it) => {
  const { db, owner, gate, plan, open, writer } = it;
  const procedure = `PROCEDURE demo_database_mcp_owner.${owner}`;
  await db.sql(`ALTER ROLE ${gate} NOINHERIT; GRANT ${owner} TO ${gate}`);
  refused(await writer.query("SELECT 1"), "database_unavailable");
  refused(await writer.insert("u", ["id"], [[4]]), "database_unavailable");
  await db.sql((await open().catch(({ message }) => message)).split("\n\n")[1]);
  for (
    const [spoil, why, mend] of [
      [`ALTER ${procedure} RESET search_path`, /not set up/],
      [`CREATE OR REPLACE ${procedure}(enter boolean) LANGUAGE sql SECURITY DEFINER AS ''`, /not set up/],
      [`ALTER ${procedure} OWNER TO ${owner}`, /not set up/, `ALTER ${procedure} OWNER TO $role`],
      [`ALTER ROLE ${owner} CREATEROLE`, /can create roles.*new name/, `ALTER ROLE ${owner} NOCREATEROLE`],
    ]
  ) {
    await (await open())[Symbol.asyncDispose]();
    await db.sql(spoil);
    await assert.rejects(open(), why);
    await (mend ? db.sql(mend) : (await plan()).apply());
  }
  await assert.rejects(open({ ownerRole: "nobody_at_all" }), /does not exist/);
  await assert.rejects(plan({ ownerRole: db.role }), /may do too much/);
});

test("as the owner, a migration still cannot name what is hidden", { hide: ["u.email", "secret"] }, async (it) => {
  const { db, asApp, migrate, migrator } = it;
  await asApp("CREATE FUNCTION peek() RETURNS text LANGUAGE sql AS 'SELECT max(email) FROM u'");
  const start = db.schema();
  for (
    const sql of [
      "CREATE TABLE t AS TABLE secret",
      "CREATE TABLE t AS SELECT * FROM public.u",
      "ALTER TABLE u ALTER name TYPE text USING email",
      "ALTER TABLE u ALTER name TYPE text USING u::text",
      "ALTER TABLE u RENAME TO open",
      "ALTER TABLE o ADD copy text DEFAULT peek()",
      "CREATE TABLE t AS SELECT E'a'\n'\\'' AS a, * FROM u --'",
    ]
  ) await assert.rejects(migrate(sql), { code: "not_permitted" }, sql);
  assert.deepEqual(db.schema(), start);
  const { copy } = await migrator.change(["CREATE INDEX ON u (name)", "CREATE TABLE t (uid int REFERENCES u)"]);
  await migrator.change(copy);
  assert.deepEqual(db.schema(), start);
  const { irreversible } = await migrator.change("ALTER TABLE u ADD vip boolean");
  assert.match(irreversible, /u has columns that this server's role cannot read/);
});

test("migrations and their undos run as the owner, also under row-level security", {}, async (it) => {
  const { db, owner, gate, asApp, plan, migrator, writer } = it;
  await asApp(`ALTER TABLE u ENABLE ROW LEVEL SECURITY; ALTER TABLE o ADD mood mood DEFAULT 'sad'`);
  await db.sql(`GRANT CREATE ON DATABASE ${db.name} TO ${owner}`);
  await (await plan()).apply();
  const start = [await db.dump(), db.schema()];
  const owners = `SELECT DISTINCT relowner::regrole::text FROM pg_class WHERE oid >= 16384`;
  for (
    const script of [
      "ALTER TABLE u ADD vip boolean; UPDATE u SET vip = id = 1; CREATE INDEX ON u (vip)",
      "ALTER TABLE u DROP email, ALTER credit TYPE int",
      "CREATE SCHEMA more; CREATE TABLE more.t (id serial PRIMARY KEY, n text); INSERT INTO more.t (n) SELECT name FROM u",
      "ALTER TYPE mood ADD VALUE 'glad'",
      "CREATE MATERIALIZED VIEW names AS SELECT name FROM u; CREATE SEQUENCE n",
      "TRUNCATE o",
      "DROP TABLE u, o",
    ]
  ) {
    const statements = migrator.database.split(script);
    refused(await writer.rehearse(statements), "insufficient_scope");
    const { copy, irreversible } = await migrator.change(statements);
    assert.equal(irreversible, undefined, script);
    assert.deepEqual(await db.sql(owners), [[owner]]);
    if (!script.startsWith("TRUNCATE")) refused(await writer.rehearse(copy), "insufficient_scope");
    await migrator.change(copy);
    assert.deepEqual([await db.dump(), db.schema()], start, script);
  }
  assert.deepEqual(await db.sql("SELECT pg_has_role($1, $2, 'MEMBER')", gate, owner), [[false]]);

  // The rows of a migration are written as the server's role, like any others.
  const rows = value(await migrator.rehearse(["ALTER TABLE o ADD x int", "UPDATE o SET name = current_user"])).rows(
    "o",
  );
  assert.match(`${rows[0].after}`, new RegExp(gate));

  await asApp(`ALTER POLICY ${gate} ON u USING (id = 1)`);
  refused(await migrator.rehearse("ALTER TABLE u DROP email"), "not_permitted", /may hide rows of u/);
  assert.match(value(await migrator.rehearse("ALTER TABLE u ADD x int")).irreversible, /may hide rows of u/);
  assert.deepEqual(await db.dump(), start[0]);
});

test("a migration's backfill warns of the rows that policies keep from it", {}, async (it) => {
  const { gate, asApp, plan, migrator } = it;
  await asApp("ALTER TABLE u ENABLE ROW LEVEL SECURITY");
  await (await plan()).apply();
  const warningsOf = async (script) =>
    value(await migrator.rehearse(migrator.database.split(script))).warnings.filter((text) =>
      /policy|Row-level/.test(text)
    );
  const backfills = ["UPDATE u SET name = 'x'", "CREATE TABLE t (n text); INSERT INTO t SELECT name FROM u"];
  for (const script of backfills) assert.deepEqual(await warningsOf(script), []);
  await asApp(`ALTER POLICY ${gate} ON u USING (id = 1)`);
  for (const script of backfills) {
    assert.match(`${await warningsOf(script)}`, /may hide rows of u.*neither reads nor writes/);
  }
});

test("a table that another role has made is out of reach until the role is set up again", {}, async (it) => {
  const { db, plan, writer } = it;
  await db.sql("CREATE TABLE later (id int PRIMARY KEY); ALTER TABLE later OWNER TO $role");
  await db.sql("INSERT INTO later VALUES (1)");
  refused(await writer.rehearse("DELETE FROM later"), "not_permitted", /role --apply/);
  assert.deepEqual(await db.sql("TABLE later"), [[1]]);
  await (await plan()).apply();
  await writer.change("DELETE FROM later");
  assert.deepEqual(await db.sql("TABLE later"), []);
});

test("what a setting needed is taken back when the setting goes", {}, async (it) => {
  const { db, owner, gate, plan } = it;
  const powers = () =>
    db.sql(
      "SELECT has_function_privilege($1, $2, 'EXECUTE'), pg_has_role($1, 'pg_read_all_stats', 'MEMBER')",
      gate,
      `demo_database_mcp_owner.${owner}(boolean)`,
    );
  await db.sql("GRANT pg_read_all_stats TO $role WITH ADMIN OPTION");
  await (await plan({ statistics: true })).apply();
  assert.deepEqual(await powers(), [[true, true]]);
  await (await plan({ ownerRole: undefined })).apply();
  assert.deepEqual(await powers(), [[false, false]]);
});
