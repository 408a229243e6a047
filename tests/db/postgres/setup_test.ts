// `role` and `doctor` on a server like a hosted one: its administrator is no superuser, and some schemas are not theirs.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { cluster, Postgres, useOwnCluster } from "../../support/postgres.ts";
import { test } from "../../support/world.ts";

useOwnCluster("shared_preload_libraries = pg_stat_statements");

const options = { engine: Postgres, base: "" };

/** The world's role is the provider's. It makes the application's role, and has none of that role's rights. */
async function host(world) {
  const { db } = world.engine;
  const [app, gate] = [`${db.role}_app`, `${db.role}_agents`];
  await db.sql(`ALTER ROLE $role CREATEROLE BYPASSRLS; CREATE SCHEMA auth; CREATE TABLE auth.users (id int);
    CREATE SCHEMA extensions AUTHORIZATION $role; CREATE EXTENSION pg_stat_statements SCHEMA extensions;
    CREATE SCHEMA far; CREATE EXTENSION dblink SCHEMA far`);
  await db.asRole(`CREATE ROLE ${app}; GRANT CREATE ON SCHEMA public TO ${app}`);
  const asApp = (sql) => db.sql(`SET LOCAL ROLE ${app}; ${sql}`);
  await asApp(`${Postgres.SHOP} CREATE TABLE "Odd ""$$
name" (id serial PRIMARY KEY)`);
  const configure = (settings) =>
    world.configure({ database: cluster().urlOf(gate, "", db.name), password_file: "password", ...settings });
  const apply = (settings) => (configure(settings), world.output("role", "--admin", db.url, "--apply"));
  return { db, app, gate, asApp, configure, apply };
}

const sqlIn = (text) => text.match(/^(ALTER|CREATE|GRANT|REVOKE|DO) .*;$/gm).join("\n");
const listed = async (agent) => (await agent.ok("list_tables")).tables.map(({ name }) => name);

test("`role` prints its SQL, and with --apply makes a role that can do that and no more", options, async (world) => {
  const { db, app, gate, asApp, configure } = await host(world);
  await asApp("ALTER TABLE o ENABLE ROW LEVEL SECURITY");
  configure({ hide: ["u.email", "secret"], statistics: true });
  const before = db.schema();
  const printed = await world.output("role", "--admin", db.url);
  assert.match(printed, /Schemas left out: auth\./);
  assert.deepEqual([db.schema(), existsSync(`${world.folder}/password`)], [before, false]);

  const { code, out, err } = await world.command("role", "--admin", db.url, "--apply");
  assert.deepEqual([code, out], [0, printed], err);
  const password = Deno.readTextFileSync(`${world.folder}/password`).trim();
  assert.equal(Deno.statSync(`${world.folder}/password`).mode & 0o077, 0);
  const recorded = await world.column("SELECT query FROM extensions.pg_stat_statements");
  for (const secret of [password, db.password]) assert.ok(!`${out}${err}`.includes(secret));
  assert.ok(recorded.length > 0 && !recorded.join().includes(password));
  assert.deepEqual(await db.sql(`SELECT pg_has_role('$role', '${app}', 'USAGE')`), [[false]]);
  assert.doesNotMatch(await world.output("doctor"), /WARN/);

  const agent = await world.agent();
  await asApp("CREATE TABLE later (id serial PRIMARY KEY)");
  assert.equal((await agent.ok("insert_row", { table: "later", data: {} })).id, 1);
  assert.equal((await agent.ok("insert_row", { table: 'Odd "$$\nname', data: {} })).id, 1);
  assert.equal((await world.confirmed(agent, "delete_rows", { table: "o", where: "1" })).deleted, 3);
  assert.equal((await agent.ok("list_tables")).note, undefined);
  for (const view of ["extensions.pg_stat_statements", "pg_stat_activity"]) {
    assert.ok((await agent.rows(`SELECT count(query) FROM ${view}`))[0][0] > 0);
  }
  for (const sql of ["SELECT email FROM u", "TABLE secret", "TABLE auth.users", "TRUNCATE o", "CREATE TABLE t ()"]) {
    await assert.rejects(db.sql(`SET LOCAL ROLE ${gate}; ${sql}`), /permission denied/);
  }
});

test("`role` narrows its role when the settings do, and the printed SQL works by hand", options, async (world) => {
  const { db, gate, asApp, configure, apply } = await host(world);
  await apply({});
  configure({ only: ["u"], scopes: ["db:read"] });
  cluster().psql(db.name, await world.output("role", "--admin", db.url), db.url);
  await asApp("CREATE TABLE later (id int)");
  const agent = await world.agent(["db:read"]);
  assert.deepEqual(await listed(agent), ["u"]);
  await agent.refused("not_permitted", "run_query", { sql: "SELECT 1 FROM pg_stat_activity" }, /statistics: true/);
  await assert.rejects(db.sql(`SET LOCAL ROLE ${gate}; DELETE FROM u`), /permission denied/);
});

test("with only the provider's URL in the settings, `role` says what to put there", options, async (world) => {
  const { db } = await host(world);
  const { code, err } = await world.command("role", "--apply");
  assert.equal(code, 0, err);
  Deno.writeTextFileSync(world.configFile, err.match(/^(database|password_file): .*/gm).join("\n"));
  assert.deepEqual(await (await world.agent()).rows("SELECT current_user, count(*) FROM u"), [[
    "demo_database_mcp",
    3,
  ]]);
  assert.match((await world.command("role", "--apply")).err, /cannot create roles.*--admin/);
  assert.match((await world.command("role", "--admin", `${db.url}_other`)).err, /Give the same one/);
});

test("SQL that fails changes nothing, and is named", options, async (world) => {
  const { db, gate, asApp, configure } = await host(world);
  await asApp(`ALTER TABLE o ENABLE ROW LEVEL SECURITY; CREATE POLICY ${gate} ON o TO CURRENT_USER USING (false)`);
  configure({});
  const { code, err } = await world.command("role", "--admin", db.url, "--apply");
  assert.deepEqual([code, await db.sql("SELECT to_regrole($1)", gate)], [1, [[null]]]);
  assert.match(err, /already exists.*\nCREATE POLICY/);
});

test("the listing, a read and `doctor` say when a policy may hide rows", options, async (world) => {
  const { db, asApp, apply } = await host(world);
  await asApp("ALTER TABLE u ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON u USING (id = 1)");
  assert.match(await apply({}), /^-- CREATE POLICY .* ON public.u /m);
  const agent = await world.agent();
  await asApp("ALTER TABLE o ENABLE ROW LEVEL SECURITY");
  const { tables, note } = await agent.ok("list_tables");
  assert.match(note, /policy may hide rows/);
  assert.deepEqual(tables.filter(({ row_security }) => row_security).map(({ name, rows }) => [name, rows]), [
    ["o", 0],
    ["u", 1],
  ]);
  const noteOf = async (sql) => (await agent.ok("run_query", { sql })).note;
  for (const sql of ["SELECT * FROM o", 'SELECT count(*) FROM public."o"']) assert.equal(await noteOf(sql), note);
  assert.equal(await noteOf("SELECT extract(year FROM auth.at) FROM (SELECT now() AS at WHERE false) auth"), undefined);
  await db.sql(sqlIn(await world.output("doctor")));
  assert.deepEqual(await agent.rows("SELECT count(*), (SELECT count(*) FROM u) FROM o"), [[3, 3]]);
  assert.doesNotMatch(await world.output("doctor"), /WARN/);
});

test(
  "a column beside a hidden one is listed once it is granted, and the SQL for that is given",
  options,
  async (world) => {
    const { db, asApp, apply } = await host(world);
    await apply({ hide: ["u.email"] });
    const agent = await world.agent();
    await asApp("ALTER TABLE u ADD vip boolean");
    const columns = async () => (await agent.ok("describe_table", { table: "u" })).columns.map(({ name }) => name);
    assert.deepEqual([await columns(), (await agent.ok("list_tables", { search: "vip" })).total], [["id", "name"], 0]);
    const { text } = await agent.refused("not_permitted", "run_query", { sql: "SELECT vip FROM u" }, /^(?!.*email)/s);
    assert.equal(sqlIn(text), sqlIn(await world.output("doctor")));
    await db.sql(sqlIn(text));
    assert.deepEqual(await columns(), ["id", "name", "vip"]);
    await world.confirmed(agent, "update_rows", { table: "u", set: { vip: true }, where: "id = 1" });
  },
);

test("`only` starts beside extensions, and gives the SQL when a new table is granted", options, async (world) => {
  const { db, app, gate, asApp, apply } = await host(world);
  await db.sql("ALTER EXTENSION pg_stat_statements SET SCHEMA public; GRANT SELECT ON auth.users TO PUBLIC");
  await apply({ only: ["u"] });
  const agent = await world.agent();
  const fixes = [
    async () => (await agent.refused("database_unavailable", "list_tables", {}, /^(?!.*payroll)/s)).text,
    async () => (await world.command("doctor")).out,
  ];
  for (const [i, fix] of fixes.entries()) {
    await asApp(
      `ALTER DEFAULT PRIVILEGES FOR ROLE ${app} GRANT SELECT ON TABLES TO ${gate}; CREATE TABLE payroll${i} (x int)`,
    );
    await db.sql(sqlIn(await fix()));
    await asApp(`CREATE TABLE later${i} (x int)`);
    assert.deepEqual(await listed(agent), ["u"]);
  }
  await agent.refused("not_permitted", "run_query", { sql: "SELECT query FROM pg_stat_statements" });
});
