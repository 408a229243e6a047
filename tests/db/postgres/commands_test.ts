// The program as its users run it, on PostgreSQL.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { cluster, noPostgres, Postgres } from "../../support/postgres.ts";
import { descendants, ROOT, run, task, until } from "../../support/process.ts";
import { Service } from "../../support/service.ts";
import { test, WITH_SCHEMA } from "../../support/world.ts";

const engine = Postgres;

test(
  "seed, doctor, connect, serve and restore work, and the password shows nowhere",
  { engine, base: "" },
  async (world) => {
    const { db } = world.engine;
    const url = cluster().urlOf(db.role, "", db.name);
    const said = [await world.output("seed"), (await world.command("seed")).err, await world.output("connect")];
    assert.deepEqual(await world.column("SELECT count(*) FROM orders"), [7]);
    Deno.writeTextFileSync(`${world.folder}/password`, `${db.password}\n`);
    world.configure({ database: url, password_file: "password" });
    said.push(await world.output("doctor"));
    assert.ok(said.at(-1).includes(`ok    database   ${url}`));

    const agent = await world.grant(await world.spawn());
    assert.deepEqual(await descendants(agent.pid), []);
    await world.unchanged(async () => {
      const { undo_id } = await world.confirmed(agent, "delete_rows", { table: "customers", where: "id = 4" });
      said.push(await world.output("restore"), await world.output("restore", undo_id, "--sql"));
      assert.match(said.at(-1), /INSERT INTO public.customers .*'Test Account'/);
      said.push(await world.output("restore", undo_id));
    });
    said.push(world.log, JSON.stringify(world.records()), (await run("ps", ["-A", "-ww", "-o", "args="])).out);
    for (const text of said) assert.ok(!text.includes(db.password), text);
  },
);

test("the server keeps no permission but the database's port and its own pages", { engine }, async (world) => {
  const [command, ...args] = await world.launch();
  const { code, out, err } = await run(command, [...args, "--permissions"]);
  assert.equal(code, 0, err);
  const held = Object.values(JSON.parse(out)).flat();
  assert.ok(held.includes(`net 127.0.0.1:${cluster().port}`), out);
  assert.deepEqual(held.filter((permission) => !/^net (127\.0\.0\.1|\[::1\])/.test(permission)), []);
});

test("doctor refuses a superuser with the SQL for a role, and takes PGPASSWORD", { engine }, async (world) => {
  world.configure({ database: cluster().urlOf("admin", "", world.engine.db.name), hide: ["secret"] });
  const { code, out, err } = await task(["doctor", "--config", world.configFile], {
    env: { PGPASSWORD: cluster().password },
  });
  assert.equal(code, 1);
  assert.match(out, /is a superuser[^]*CREATE ROLE[^]*GRANT SELECT, INSERT, UPDATE, DELETE ON public.u TO/);
  assert.doesNotMatch(out + err, new RegExp(`secret|${cluster().password}`));
});

test("the SQL of docs/postgres.md makes the role that it describes", { engine, base: "" }, async (world) => {
  const { db } = world.engine;
  await db.sql(`CREATE TABLE customers (id serial PRIMARY KEY, name text, email text, city text);
    CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1), (2); CREATE TABLE notes (id int PRIMARY KEY)`);
  for (const [, sql] of Deno.readTextFileSync(`${ROOT}docs/postgres.md`).matchAll(/```sql\n([^]*?)```/g)) {
    await db.sql(sql);
  }
  await db.sql("UPDATE orders SET tenant = 'gate' WHERE id = 2");
  world.configure({ database: cluster().urlOf("gate", "choose one", db.name), hide: ["customers.email"] });
  const agent = await world.agent(WITH_SCHEMA);
  assert.deepEqual(await agent.rows("SELECT id FROM orders"), [[2]]);
  await agent.refused("not_permitted", "run_query", { sql: "SELECT email FROM customers" });
  assert.equal((await agent.ok("insert_row", { table: "customers", data: { name: "Ada" } })).id, 1);
  await world.confirmed(agent, "apply_changes", {
    statements: [{ sql: "ALTER TABLE notes ADD body text" }],
    reason: "r",
  });
  const { summary, undo_id } = await world.confirmed(agent, "delete_rows", { table: "customers", where: "id = 1" });
  assert.equal(undo_id, null, summary);
});

test("over HTTP each source is one tenant's role, and the console restores through it", { engine }, async (world) => {
  const { db } = world.engine;
  await db.sql(`ALTER TABLE o ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON o USING (current_user = 'tenant' || uid);
    CREATE ROLE tenant1 LOGIN PASSWORD 'first-secret'; CREATE ROLE tenant2 LOGIN PASSWORD 'second-secret';
    GRANT SELECT, INSERT, UPDATE, DELETE ON o TO tenant1, tenant2`);
  const service = await Service.start(world, {
    sources: {
      ada: { database: cluster().urlOf("tenant1", "first-secret", db.name) },
      bo: { database: cluster().urlOf("tenant2", "second-secret", db.name), only: ["o"] },
    },
  });
  const agentOf = async (source) => service.agent(await service.grant({ source }));
  const [ada, bo, owner] = [await agentOf("ada"), await agentOf("bo"), await service.signIn()];
  assert.deepEqual(await bo.rows("SELECT name FROM o"), [["mug"]]);
  await world.unchanged(async () => {
    const asked = await ada.ask("delete_rows", { table: "o", where: "1" });
    const page = await owner.sees(asked);
    assert.match(page, /kettle/);
    await owner.approve(asked);
    const { undo_id } = (await asked.retry()).value;
    assert.deepEqual([await world.column("SELECT name FROM o"), (await bo.ok("list_changes")).changes], [["mug"], []]);
    const restored = await owner.console("restore", { id: undo_id });
    assert.equal(restored.status, 200, restored.text);
    assert.doesNotMatch(page + (await owner.console("view")).text + service.log, /-secret/);
  });
});

test("a server that is killed in the middle of a change leaves no lock and no row", {
  engine,
  settings: { limits: { query_seconds: 600 } },
}, async (world) => {
  const agent = await world.grant(await world.spawn());
  const sessions = (where) => world.column(`SELECT pid FROM pg_stat_activity WHERE usename = '$role' AND ${where}`);
  await world.unchanged(async () => {
    const statements = [{ sql: "DELETE FROM o" }, { sql: "DELETE FROM u WHERE pg_sleep(600) IS NULL" }];
    const lost = assert.rejects(agent.call("apply_changes", { statements, reason: "Slowly" }));
    await until(async () => (await sessions("wait_event = 'PgSleep'")).length > 0);
    Deno.kill(agent.pid, "SIGKILL");
    await lost;
    await until(async () => (await sessions("true")).length === 0);
  });
});

/** The Chinook sample database by Luis Rocha (github.com/lerocha/chinook-database, MIT). */
const CHINOOK = Deno.env.get("CHINOOK_POSTGRES") ?? `${ROOT}../shared/data/chinook/chinook.postgres.sql`;
const skip = noPostgres ?? (!existsSync(CHINOOK) && "set CHINOOK_POSTGRES to the Chinook sample's PostgreSQL script");

test("on Chinook an agent explores, reprices, erases a customer, migrates, and all is undone", {
  engine,
  skip,
  base: "",
}, async (world) => {
  const { db } = world.engine;
  const script = Deno.readTextFileSync(CHINOOK);
  cluster().psql(db.name, `SET ROLE ${db.role};\n${script.slice(script.search(/^CREATE TABLE/m))}`);
  const agent = await world.grant(await world.spawn({ name: "analyst" }), WITH_SCHEMA);
  assert.equal((await agent.ok("list_tables")).total, 11);
  assert.equal((await agent.ok("describe_table", { table: "track" })).foreign_keys.length, 3);
  const best = "SELECT billing_country, sum(total) FROM invoice GROUP BY 1 ORDER BY 2 DESC LIMIT 1";
  assert.deepEqual(await agent.rows(best), [["USA", "523.06"]]);

  const apply = (...all) =>
    world.confirmed(agent, "apply_changes", { statements: all.map((sql) => ({ sql })), reason: "Asked for" });
  await world.unchanged(async () => {
    await agent.refused("sql_error", "delete_rows", { table: "artist", where: "name = 'AC/DC'" }, /FOREIGN KEY/);
    const done = [
      await apply("UPDATE track SET unit_price = unit_price * 1.1 WHERE genre_id = 1"),
      await apply(
        "DELETE FROM invoice_line WHERE invoice_id IN (SELECT invoice_id FROM invoice WHERE customer_id = 1)",
        "DELETE FROM invoice WHERE customer_id = 1",
        "DELETE FROM customer WHERE customer_id = 1",
      ),
      await apply("ALTER TABLE customer DROP fax", "ALTER TABLE customer ADD vip boolean NOT NULL DEFAULT false"),
      await world.confirmed(agent, "drop_table", { table: "playlist_track" }),
    ];
    assert.deepEqual(done.map(({ effect }) => effect.tables.map(({ deleted, updated }) => deleted + updated)), [
      [1297],
      [38, 7, 1],
      [11],
      [8715],
    ]);
    await world.output("restore", done.pop().undo_id);
    for (const { undo_id } of done.reverse()) await world.confirmed(agent, "undo", { undo_id });
  });
  await world.output("revoke", world.records().find(({ event }) => event === "grant").connection);
  await agent.refused("not_authorized", "list_tables");
  assert.match(await world.output("audit", "verify"), /8 passkey signatures/);
});
