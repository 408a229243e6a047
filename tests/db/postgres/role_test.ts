import assert from "node:assert/strict";
import { openPostgres } from "../../../db/postgres/database.ts";
import { cluster, freshDatabase, postgresTest as test } from "../../support/postgres.ts";
import { ALL, counts, drive, GRANT_ALL, LIMITS, openEngine, refused, SHOP, trigger, value } from "./engine.ts";

const open = (url, access) => openPostgres({ url, limits: LIMITS, access: { scopes: ALL, hide: [], ...access } });
const complaint = (url, access) => open(url, access).then(() => assert.fail("it started"), ({ message }) => message);
const sqlIn = (message) => message.slice(message.indexOf("\n\n"));

test("a role that can reach files, programs, other roles or replication settings is refused", async () => {
  await using db = await freshDatabase(SHOP + GRANT_ALL, { owner: false });
  await db.sql("CREATE ROLE $role_boss SUPERUSER");
  await using database = await open(db.url);
  const e = drive(database, { scopes: ALL, hide: [] });
  for (
    const [give, take, pattern] of [
      ["ALTER ROLE $role SUPERUSER", "ALTER ROLE $role NOSUPERUSER", /it is a superuser/],
      ["ALTER ROLE $role CREATEROLE", "ALTER ROLE $role NOCREATEROLE", /create roles/],
      ["ALTER ROLE $role REPLICATION", "ALTER ROLE $role NOREPLICATION", /replication/],
      ["ALTER ROLE $role BYPASSRLS", "ALTER ROLE $role NOBYPASSRLS", /row-level security/],
      ["GRANT $role_boss TO $role", "REVOKE $role_boss FROM $role", /_boss, which is a superuser/],
      ["GRANT pg_read_server_files TO $role", "REVOKE pg_read_server_files FROM $role", /files/],
      ["GRANT pg_execute_server_program TO $role", "REVOKE pg_execute_server_program FROM $role", /programs/],
      ["ALTER ROLE $role SET track_counts = off", "ALTER ROLE $role RESET ALL", /track_counts/],
      ["CREATE EXTENSION dblink", "DROP EXTENSION dblink", /dblink/],
      ["GRANT SET ON PARAMETER session_replication_role TO $role", undefined, /session_replication_role/],
      ["GRANT EXECUTE ON FUNCTION pg_read_file(text) TO $role", undefined, /pg_read_file/],
    ]
  ) {
    await db.sql(give);
    const message = await complaint(db.url);
    assert.match(message, pattern);
    assert.ok(!message.includes(db.password));
    // A server that is running already refuses too. A role's own settings take effect in its next session.
    const endSessions = () =>
      db.sql("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = '$role'");
    if (give.includes("track_counts")) await endSessions();
    const calls = [e.query("SELECT 1"), database.list(0, e.context()), e.insert("u", ["id"], [[4]])];
    for (const answer of await Promise.all(calls)) refused(answer, "database_unavailable", /settings no longer fit/);
    await db.sql(take ?? sqlIn(message));
    if (give.includes("track_counts")) await endSessions();
    assert.deepEqual(await e.rows("SELECT count(*) FROM u"), [[3]]);
  }
});

test("a strong login is refused even if its session starts as a weak role", async () => {
  await using db = await freshDatabase(SHOP);
  const url = `${cluster().urlOf("admin", cluster().password, db.name)}?options=-c%20role%3D${db.role}`;
  assert.match(await complaint(url), /admin, which may do too much: it is a superuser/);
});

test("pg_read_all_data reads the tables, and no password", async () => {
  await using e = await openEngine(`${SHOP} CREATE EXTENSION tablefunc; ANALYZE u`, { owner: false });
  assert.ok((await e.query("SELECT count(*) FROM pg_stats")).ok);
  await e.sql("GRANT pg_read_all_data TO $role; ANALYZE pg_authid");
  assert.deepEqual(await e.rows("SELECT count(*) FROM u, pg_roles WHERE rolname = current_user"), [[3]]);
  for (
    const from of [
      "pg_authid",
      'pg_catalog."pg_shadow"',
      "pg_user_mapping",
      "pg_user_mappings",
      "information_schema.user_mapping_options",
      "pg_subscription",
      "pg_statistic",
      "pg_stats",
      "pg_toast.pg_toast_1418",
      "crosstab('SELECT rolname, 1, rolpassword FROM pg_' || 'authid') AS t(a name, b text)",
    ]
  ) refused({ from, ...await e.query(`SELECT * FROM ${from}`) }, "not_permitted");
});

test("the SQL printed for a superuser makes a role that serves the source, and can do no more", async () => {
  await using db = await freshDatabase(`${SHOP} CREATE TABLE secret (x int); CREATE TABLE n (id serial PRIMARY KEY)`, {
    owner: false,
  });
  const server = cluster();
  const access = { scopes: ["db:read", "db:write"], only: ["u", "n"], hide: ["u.email"] };
  const role = `${db.role}_made`;
  const printed = sqlIn(await complaint(server.urlOf("admin", server.password, db.name), access));
  server.psql(db.name, `${printed.replaceAll("demo_database_mcp", role)}\nALTER ROLE ${role} PASSWORD 'pw'`);
  await using database = await open(server.urlOf(role, "pw", db.name), access);
  const e = drive(database, access);
  assert.deepEqual(await e.rows("SELECT name FROM u WHERE id = 1"), [["Ada"]]);
  assert.deepEqual(value(await e.insert("u", ["id", "name"], [[4, "Di"]])).rows("u"), [{
    after: ["4", '"Di"', "null"],
  }]);
  assert.deepEqual(value(await e.insert("n", [], [[], []])).keys, [{ id: 1 }, { id: 2 }]);
  for (const sql of ["SELECT email FROM u", "SELECT FROM o", "DELETE FROM n", "UPDATE u SET name = ''"]) {
    await assert.rejects(db.sql(`SET LOCAL ROLE ${role}; ${sql}`), /permission denied/);
  }
});

const HIDING = `${SHOP} ALTER TABLE u ADD domain text GENERATED ALWAYS AS (split_part(email, '@', 2)) STORED;
  CREATE TABLE secret (x int) PARTITION BY LIST (x); CREATE TABLE secret1 PARTITION OF secret DEFAULT;
  CREATE VIEW mails AS SELECT email AS m FROM u; CREATE VIEW deeper AS SELECT * FROM mails;
  CREATE VIEW whole AS SELECT id, to_json(u) AS j FROM u; CREATE VIEW names AS SELECT name FROM u;
  CREATE TABLE inbox (x int); ${
  trigger("file", "AFTER INSERT ON inbox", "INSERT INTO secret VALUES (1); RETURN NULL;", "SECURITY DEFINER")
}
  ${GRANT_ALL}`;

test("a role that can read what is hidden is refused with the REVOKE, at the start and on any later call", async () => {
  await using db = await freshDatabase(HIDING, { owner: false });
  const access = { scopes: ALL, hide: ["u.email", "secret"] };
  await db.sql(sqlIn(await complaint(db.url, access)));
  await using database = await open(db.url, access);
  const e = drive(database, access);
  assert.deepEqual(value(await database.list(0, e.context())).tables.map(({ name }) => name), [
    "inbox",
    "names",
    "o",
    "u",
  ]);
  assert.doesNotMatch(JSON.stringify(await database.describe("u", e.context())), /email|domain/);
  for (
    const from of [
      "email FROM u",
      "* FROM u",
      "u FROM u",
      "domain FROM u",
      "* FROM secret1",
      "* FROM deeper",
      "* FROM whole",
      "* FROM pg_stats",
    ]
  ) {
    refused(await e.query(`SELECT ${from}`), "not_permitted");
  }
  refused(await e.insert("inbox", ["x"], [[1]]), "not_permitted", /keeps from agents/);
  assert.deepEqual(
    (await e.change((await e.change("UPDATE u SET name = 'Al' WHERE id = 1")).copy)).rows("u")[0].after,
    ["1", '"Ada"', "10"],
  );
  assert.match(value(await e.rehearse("DELETE FROM u WHERE id = 1")).irreversible, /cannot read/);
  assert.deepEqual(await db.sql("SELECT email, (SELECT count(*) FROM secret) FROM u WHERE id = 1"), [["a@x.test", 0]]);

  await db.sql("GRANT pg_read_all_data TO $role");
  refused(await e.query("SELECT email FROM u"), "database_unavailable", /doctor/);
  await db.sql(sqlIn(await complaint(db.url, access)));
  assert.deepEqual(await e.rows("SELECT count(*) FROM names"), [[3]]);
  assert.match(await complaint(db.url, { hide: ["u.emial"] }), /Did you mean "u.email"/);
});

test("row-level security gives one tenant's rows, to reads, changes and undo alike", async () => {
  await using e = await openEngine(
    `${SHOP} ${GRANT_ALL} ALTER TABLE o ADD tenant name DEFAULT current_user;
    UPDATE o SET tenant = '$role' WHERE id <> 11; ALTER TABLE o ENABLE ROW LEVEL SECURITY;
    CREATE POLICY tenant ON o USING (tenant = current_user)`,
    { owner: false },
  );
  const start = await e.dump();
  assert.deepEqual(await e.rows("SELECT id FROM o ORDER BY id"), [[10], [12]]);
  assert.equal(value(await e.database.list(0, e.context())).tables[0].rows, 2);
  assert.deepEqual(counts(await e.roundTrip("DELETE FROM o")), { o: [2, 0, 0] });
  refused(await e.rehearse("DELETE FROM o WHERE id = 11"), "nothing_matched");
  refused(await e.rehearse("UPDATE o SET tenant = 'admin'"), "not_permitted", /Row-level security/);
  refused(await e.insert("o", ["id", "tenant"], [[13, "admin"]]), "not_permitted", /Row-level security/);
  // A cascade takes no notice of policies.
  const cascade = value(await e.rehearse("DELETE FROM u WHERE id = 1"));
  assert.deepEqual([cascade.effect.uncounted, cascade.rows("o").length], [["o"], 1]);
  assert.match(`${cascade.irreversible} ${cascade.warnings}`, /row-level security.*at most 2 deleted/);
  assert.deepEqual(await e.dump(), start);

  const { copy } = value(await e.insert("u", ["id"], [[4]]));
  await e.sql("INSERT INTO o VALUES (14, 4, 'of another tenant')");
  refused(await e.restore(copy), "undo_conflict");
  assert.deepEqual(await e.sql("SELECT count(*) FROM o WHERE id = 14"), [[1]]);
});

test("no trigger or cascade copies, quotes or overwrites a hidden column", async () => {
  await using db = await freshDatabase(
    `${SHOP} ALTER TABLE o ADD buyer int REFERENCES u ON DELETE SET NULL; UPDATE o SET buyer = 2;
    ${
      trigger(
        "tell",
        "BEFORE UPDATE ON u",
        "IF NEW.credit < 0 THEN RAISE '%', OLD.email; END IF; NEW.name := OLD.email; RETURN NEW;",
      )
    }
    ${GRANT_ALL}`,
    { owner: false },
  );
  const access = { scopes: ALL, hide: ["u.email", "o.buyer"] };
  await db.sql(sqlIn(await complaint(db.url, access)));
  await using database = await open(db.url, access);
  const e = drive(database, access);
  refused(await e.rehearse("UPDATE u SET credit = 1 WHERE id = 1"), "not_permitted");
  refused(await e.rehearse("UPDATE u SET credit = -1 WHERE id = 1"), "sql_error", /^[^@]*$/);
  refused(await e.rehearse("DELETE FROM u WHERE id = 2"), "not_permitted");
});
