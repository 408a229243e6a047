// The faults of a signature and of an undo that only PostgreSQL can have.
import assert from "node:assert/strict";
import { batch, committed, pageText, roundTrip } from "../../support/changes.ts";
import { Postgres } from "../../support/postgres.ts";
import { test } from "../../support/world.ts";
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
