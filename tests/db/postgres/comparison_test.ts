// The faults of a signature and of an undo that only PostgreSQL can have.
import assert from "node:assert/strict";
import { askedAgain, batch, committed, pageText, roundTrip } from "../../support/changes.ts";
import { cluster, Postgres } from "../../support/postgres.ts";
import { test, WITH_SCHEMA } from "../../support/world.ts";
import { trigger } from "./engine.ts";

const engine = Postgres;

test("a time given as text, a MERGE into a serial table and a uuid each need one approval", {
  engine,
  sql:
    `CREATE TABLE t (id serial PRIMARY KEY, name text, at timestamptz, token uuid); INSERT INTO t (name) VALUES ('Ada');`,
}, async (world) => {
  const agent = await world.agent();
  const other = "INSERT INTO t (name) VALUES ('other')";
  await committed(world, agent, { table: "t", set: { at: "now" }, where: "id = 1" }, other, "update_rows");
  const merge = `MERGE INTO t USING u ON t.name = u.name WHEN MATCHED THEN UPDATE SET at = clock_timestamp()
    WHEN NOT MATCHED THEN INSERT (name, token) VALUES (u.name, gen_random_uuid())`;
  await committed(world, agent, batch(merge), other);
  assert.deepEqual(await world.column("SELECT name FROM t WHERE token NOTNULL ORDER BY 1"), ["Bo", "Cy"]);
});

test("a value that can never repeat is refused once, with its table, key and column", { engine }, async (world) => {
  const agent = await world.agent();
  const args = batch(
    "UPDATE u SET name = repeat('x', ('x' || left(gen_random_uuid()::text, 3))::bit(12)::int) || ' y'",
  );
  await world.unchanged(() => agent.refused("not_permitted", "apply_changes", args, /each time.*u \d \(id\).*"name"/));
});

test("the counters and the role's powers are checked in each change", { engine }, async (world) => {
  const agent = await world.agent();
  const { sql, name } = world.engine.db;
  const args = batch("DELETE FROM o");
  await agent.ask("apply_changes", args);
  const ended = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = '$role'";
  for (
    const [on, off, why] of [
      [`ALTER DATABASE ${name} SET track_counts = off; ${ended}`, `ALTER DATABASE ${name} RESET ALL`, /track_counts/],
      ["ALTER ROLE $role SUPERUSER", "ALTER ROLE $role NOSUPERUSER", /superuser/i],
    ]
  ) {
    for (const statement of on.split("; ")) await sql(statement);
    await world.unchanged(() => agent.refused("database_unavailable", "apply_changes", batch("DELETE FROM u")));
    const { out, err } = await world.command("doctor");
    assert.match(out + err, why);
    await sql(off);
    await sql(ended);
  }
});

test("a write that deferred triggers put off twice is shown", {
  engine,
  sql: `CREATE TABLE second (n int); CREATE TABLE third (n int);
    CREATE FUNCTION one() RETURNS trigger LANGUAGE plpgsql AS
      $$ BEGIN SET CONSTRAINTS ALL DEFERRED; INSERT INTO second VALUES (1); RETURN NULL; END $$;
    CREATE FUNCTION two() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN DELETE FROM secret; RETURN NULL; END $$;
    CREATE CONSTRAINT TRIGGER one AFTER UPDATE ON u INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION one();
    CREATE CONSTRAINT TRIGGER two AFTER INSERT ON second INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION two();`,
}, async (world) => {
  const { summary } = await committed(world, await world.agent(), batch("UPDATE u SET name = 'A' WHERE id = 1"));
  assert.match(summary, /delete 1 row from secret/i);
});

const LOGGED =
  `CREATE TABLE log (id serial PRIMARY KEY, entry jsonb); ALTER TABLE o ADD at timestamptz; ALTER TABLE o ADD pin text;
  ${trigger("logged", "AFTER UPDATE ON u", "INSERT INTO log (entry) VALUES (to_jsonb(OLD)); RETURN NULL;")}
  ${trigger("stamped", "BEFORE UPDATE ON o", "NEW.at := now(); RETURN NEW;")}`;

test("a trigger that may copy a hidden column is refused, and a plain stamp is not", {
  engine,
  sql: LOGGED,
  settings: { hide: ["u.email", "o.pin"] },
}, async (world) => {
  const agent = await world.agent();
  const args = { table: "u", set: { name: "A" }, where: "id = 1" };
  const { text } = await world.unchanged(() => agent.refused("not_permitted", "update_rows", args, /trusted/));
  assert.doesNotMatch(text, /a@x/);
  assert.equal((await world.confirmed(agent, "update_rows", { ...args, table: "o", where: "id = 10" })).updated, 1);
});

test("an undo says when it cannot check a parent", { engine, settings: { only: ["o"] } }, async (world) => {
  const agent = await world.agent();
  const { undo_id } = await world.confirmed(agent, "delete_rows", { table: "o", where: "uid = 1" });
  assert.match(await pageText((await agent.ask("undo", { undo_id })).link), /cannot be checked/);
  assert.match(await world.output("restore", undo_id), /cannot be checked/);
});

test("under row-level security and a version trigger, a copy that is kept can be put back", {
  engine,
  sql: `CREATE TABLE doc (id int PRIMARY KEY, body text, version int DEFAULT 1); INSERT INTO doc VALUES (1, 'a');
    ALTER TABLE doc ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY own ON doc USING (id < 10);
    ${trigger("versioned", "BEFORE UPDATE ON doc", "NEW.version := OLD.version + 1; RETURN NEW;")}`,
}, async (world) => {
  const agent = await world.agent();
  const done = await committed(world, agent, batch("UPDATE doc SET body = 'b'", "INSERT INTO doc VALUES (2, 'c')"));
  assert.match(done.summary, /Copy kept/);
  await world.confirmed(agent, "undo", { undo_id: done.undo_id });
  assert.deepEqual(await world.column("SELECT body FROM doc"), ["a"]);
  await roundTrip(world, agent, batch("DELETE FROM doc"));
});

test("the agent's own sum is no tally, by whatever way it reaches the column", {
  engine,
  sql:
    `CREATE TABLE base (id int PRIMARY KEY, n int, at timestamptz); CREATE TABLE stock (PRIMARY KEY (id)) INHERITS (base);
    INSERT INTO stock VALUES (1, 100); CREATE VIEW shelf AS SELECT n AS left_over FROM stock;
    CREATE FUNCTION take(k int) RETURNS text LANGUAGE sql AS 'UPDATE stock SET n = n - k RETURNING id';
    CREATE TABLE sale (k int); CREATE RULE sold AS ON INSERT TO sale DO ALSO UPDATE stock SET n = n - NEW.k;
    ${trigger("stamped", "BEFORE UPDATE ON stock", "NEW.at := now(); RETURN NEW;")}`,
}, async (world) => {
  const agent = await world.agent();
  for (
    const sql of [
      "UPDATE shelf SET left_over = left_over - 1",
      "UPDATE base SET n = n - 2",
      "UPDATE u SET name = take(3) WHERE id = 1",
      "INSERT INTO sale VALUES (4)",
      "WITH t AS (UPDATE shelf SET left_over = left_over - 5) DELETE FROM secret",
    ]
  ) await askedAgain(world, agent, batch(sql), "UPDATE stock SET n = n - 7", /stock 1 \(id\).*"n"/);
});

test("a foreign table is refused before the statement runs, also behind a view", {
  engine,
  sql: "CREATE TABLE near (id int)",
}, async (world) => {
  const { sql, name, password } = world.engine.db;
  await sql(`CREATE EXTENSION postgres_fdw; CREATE SEQUENCE reached; GRANT ALL ON reached TO $role;
    ${
    trigger("noticed", "BEFORE DELETE ON near", "PERFORM nextval('reached'); RETURN OLD;")
  } INSERT INTO near VALUES (1);
    CREATE SERVER self FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '127.0.0.1', port '${cluster().port}', dbname '${name}');
    CREATE USER MAPPING FOR PUBLIC SERVER self OPTIONS (user '$role', password '${password}');
    CREATE FOREIGN TABLE far (id int) SERVER self OPTIONS (table_name 'near'); CREATE VIEW legacy AS SELECT * FROM far;
    GRANT ALL ON far, legacy TO $role`);
  const agent = await world.agent();
  for (const sql of ["DELETE FROM far", "DELETE FROM legacy", "WITH d AS (DELETE FROM legacy) DELETE FROM secret"]) {
    await agent.refused("not_permitted", "apply_changes", batch(sql), /foreign table/);
  }
  // No rollback takes a sequence back, so it shows whether the other side was ever reached.
  assert.deepEqual(await world.column("SELECT is_called FROM reached"), [false]);
});

test("a table that the role cannot read whole is not dropped or rewritten", {
  engine,
  sql: `CREATE TABLE doc (id int PRIMARY KEY, body text); INSERT INTO doc VALUES (1, 'a'), (20, 'b');
    ALTER TABLE doc ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY own ON doc USING (id < 10);`,
}, async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  await world.engine.db.sql(
    "REVOKE SELECT ON o FROM $role; GRANT SELECT (id, uid, tableoid, ctid, xmin, xmax) ON o TO $role",
  );
  for (const sql of ["DROP TABLE doc", "ALTER TABLE doc DROP body", "DROP TABLE o", "ALTER TABLE o DROP name"]) {
    await agent.refused("not_permitted", "apply_changes", batch(sql), /keeps from agents|may hide rows/);
  }
  assert.deepEqual(await world.engine.db.sql("SELECT (SELECT count(body) FROM doc), count(name) FROM o"), [[2, 3]]);
});

test("random words and buckets need one approval, and the text around them is compared", {
  engine,
  sql: `CREATE TABLE k (id int PRIMARY KEY, plan text, code text, views int);
    INSERT INTO k SELECT i, 'free', '', 0 FROM generate_series(1, 200) AS i;`,
}, async (world) => {
  const agent = await world.agent();
  const retryAfter = async (value, write) => {
    const asked = await agent.ask("apply_changes", batch(`UPDATE k SET code = ${value}`));
    await world.approve(asked);
    await world.exec(`UPDATE k SET ${write} WHERE id = 1`);
    return await asked.retry();
  };
  for (
    const value of [
      "floor(random() * 100)",
      "left(gen_random_uuid()::text, 8)",
      "md5(gen_random_uuid()::text) || '@x.test'",
      "md5(random()::text || clock_timestamp()::text)",
    ]
  ) assert.ok((await retryAfter(value, "views = views + 1")).value, value);
  const { text } = await retryAfter("plan || '_' || md5(gen_random_uuid()::text)", "plan = 'gold'");
  assert.match(text, /^confirmation_required.*"?code"? would get another value/s);
  assert.deepEqual(await world.column("SELECT code FROM k WHERE code LIKE '%\\_%'"), []);
});
