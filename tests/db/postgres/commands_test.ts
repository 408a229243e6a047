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

test("through a socket, new connections use the password that is in the file now", { engine }, async (world) => {
  const { db } = world.engine;
  const [file, socket] = [`${world.folder}/password`, `${cluster().dir}/.s.PGSQL.${cluster().port}`];
  Deno.writeTextFileSync(file, `\uFEFF${db.password}\r\n`);
  const database = `postgresql://${db.role}@/${db.name}?host=${cluster().dir}&port=${cluster().port}`;
  world.configure({ database, password_file: "password" });
  assert.match(await world.output("doctor"), /ok +database +postgres:\/\/gate\w+@%2F/);
  const [command, ...args] = await world.launch();
  const { gate } = JSON.parse((await run(command, [...args, "--permissions"])).out);
  assert.deepEqual(gate.filter((held) => !/^net (127\.0\.0\.1|\[::1\])/.test(held)), [`net unix:${socket}`]);

  const agent = await world.grant(await world.spawn());
  const afterReconnecting = async () => {
    await db.sql("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = '$role'");
    return await agent.call("run_query", { sql: "SELECT inet_client_addr()" });
  };
  await db.sql("ALTER ROLE $role PASSWORD 'the next one'");
  assert.equal((await afterReconnecting()).code, "database_unavailable");
  Deno.writeTextFileSync(`${file}.new`, "the next one\n");
  Deno.renameSync(`${file}.new`, file);
  assert.deepEqual((await afterReconnecting()).value.rows, [[null]]);
  Deno.removeSync(file);
  assert.deepEqual((await afterReconnecting()).value.rows, [[null]]);
});

test("a database with a new host name keeps its grants and history once same_as says so", { engine }, async (world) => {
  const { db } = world.engine;
  const agent = await world.agent();
  const moved = async (more) => {
    world.configure({ database: db.url.replace("127.0.0.1", "localhost"), ...more });
    return Object.assign(await world.connect(), { token: agent.token });
  };
  await world.unchanged(async () => {
    const { undo_id } = await world.confirmed(agent, "delete_rows", { table: "o", where: "1" });
    await (await moved()).refused("not_authorized", "list_changes", {}, /another database/);
    const same = await moved({ same_as: db.url });
    assert.equal((await same.ok("list_changes")).changes[0].undo_id, undo_id);
    await world.confirmed(same, "undo", { undo_id });
  });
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

test("over HTTP each source is one tenant's role, and the console restores through it", { engine }, async (world) => {
  const { db } = world.engine;
  await db.sql(`ALTER TABLE o ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON o USING (current_user = '$role_' || uid);
    CREATE ROLE $role_1 LOGIN PASSWORD 'first-secret'; CREATE ROLE $role_2 LOGIN PASSWORD 'second-secret';
    GRANT SELECT, INSERT, UPDATE, DELETE ON o TO $role_1, $role_2`);
  const service = await Service.start(world, {
    sources: {
      ada: { database: cluster().urlOf(`${db.role}_1`, "first-secret", db.name) },
      bo: { database: cluster().urlOf(`${db.role}_2`, "second-secret", db.name), only: ["o"] },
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
