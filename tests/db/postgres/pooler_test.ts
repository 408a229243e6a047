// What the contract tests cannot see from outside: the sessions behind a pooler.
import assert from "node:assert/strict";
import { openPostgres } from "../../../db/postgres/database.ts";
import { cluster, freshDatabase, LooselyPooled, noPooler, postgresTest } from "../../support/postgres.ts";
import { ALL, drive, eventually, LIMITS, refused, SHOP, value } from "./engine.ts";

const access = { scopes: ALL, hide: [] };

function test(name, schema, body, limits = {}) {
  postgresTest(name, async () => {
    await using db = await freshDatabase(SHOP + schema);
    const url = await LooselyPooled.urlOf(db);
    await using database = await openPostgres({ url, limits: { ...LIMITS, ...limits }, access });
    await body({ ...db, ...drive(database, access), url });
  }, noPooler);
}

test("an undo is exact though the role's own settings round", "UPDATE u SET credit = 51.50735091234568;", async (e) => {
  const start = await e.dump();
  assert.deepEqual(await e.rows("SELECT credit FROM u LIMIT 1"), [[51.50735091234568]]);
  await e.change((await e.change("DELETE FROM u")).copy);
  assert.deepEqual(await e.dump(), start);
});

test("a migration that gives up leaves the lock's queue, and a cancelled query stops", "", async (e) => {
  const sessions = (where) => e.sql(`SELECT FROM pg_stat_activity WHERE usename = '$role' AND ${where}`);
  await using application = await e.connect();
  await application.sql("BEGIN; SELECT FROM u");
  refused(await e.rehearse("ALTER TABLE u ADD vip boolean"), "busy");
  assert.deepEqual(await sessions("wait_event_type = 'Lock'"), []);

  const abort = new AbortController();
  const call = e.database.query(
    { sql: "SELECT pg_sleep(600)", params: [], offset: 0 },
    e.context({ signal: abort.signal }),
  );
  await eventually(async () => (await sessions("wait_event = 'PgSleep'")).length > 0);
  abort.abort();
  refused(await call, "cancelled");
  await eventually(async () => (await sessions("state = 'active'")).length === 0);
}, { seconds: 3 });

const LITTER = `CREATE FUNCTION litter() RETURNS int LANGUAGE plpgsql AS $$ BEGIN
  PERFORM set_config('work_mem', '77MB', false), pg_advisory_lock_shared(7); RETURN 0; END $$;`;

test("no session keeps a setting or a lock, however the call ends", LITTER, async (e) => {
  const calls = [
    () => e.query("SELECT litter()"),
    () => e.query("SELECT 1 / litter()"),
    () => e.rehearse("UPDATE u SET credit = 1 / litter()"),
    // This one is rolled back and run again, with its table copied first.
    () => e.change("ALTER TABLE u ALTER credit TYPE int USING litter()"),
    () => e.change("UPDATE u SET credit = 1 + litter()"),
  ];
  await using other = await cluster().connect(e.name, e.url);
  for (const call of calls) {
    await call();
    assert.deepEqual(await e.sql("SELECT FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE usename = '$role'"), []);
    // The pooler hands out its sessions in turn.
    for (const _ of await e.sql("SELECT FROM pg_stat_activity WHERE usename = '$role'")) {
      const settings = "SELECT current_setting('work_mem'), current_setting('statement_timeout')";
      assert.deepEqual(await other.sql(settings), [["4MB", "0"]]);
    }
  }
});

test("a wrong password stops the start, and a session that is killed is replaced", "", async (e) => {
  const url = e.url.replace(e.password, "wrong");
  await assert.rejects(openPostgres({ url, limits: LIMITS, access }), /Give the password/);
  await e.sql("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = '$role'");
  assert.equal(value(await e.insert("u", ["id"], [[4]])).inserted, 1);
});
