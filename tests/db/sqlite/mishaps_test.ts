// The databases that applications really have, and what happens to files and disks while they are served.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { DatabaseSync } from "node:sqlite";
import { batch } from "../../support/changes.ts";
import { descendants, isAlive, run, until } from "../../support/process.ts";
import { ENDLESS, test, WITH_SCHEMA } from "../../support/world.ts";

const ADA = { table: "u", where: "id = 1" };

function rewriteSchema(world, sql) {
  using app = world.open();
  app.enableDefensive(false);
  app.exec(`PRAGMA writable_schema = ON; ${sql}`);
}

for (const mode of ["wal", "delete"]) {
  for (
    const [how, replace] of Object.entries({
      "moved over": (from, to) => Deno.renameSync(from, to),
      "swapped": (from, to) => (Deno.renameSync(to, `${to}.old`), Deno.renameSync(from, to)),
      "deleted and made again": (from, to) => (Deno.removeSync(to), Deno.copyFileSync(from, to)),
    })
  ) {
    test(`a ${mode} database that is ${how} is the one that the next call uses`, {
      sql: `PRAGMA journal_mode = ${mode}`,
    }, async (world) => {
      const agent = await world.agent();
      const fresh = `${world.folder}/fresh.db`;
      Deno.copyFileSync(world.database, fresh);
      {
        using db = new DatabaseSync(fresh);
        db.exec("UPDATE secret SET token = 'fresh'");
      }
      await agent.ok("insert_row", { table: "secret", data: { token: "old" } });
      const asked = await agent.ask("delete_rows", ADA);
      await world.approve(asked);
      await agent.rows("SELECT * FROM secret");
      replace(fresh, world.database);
      assert.deepEqual(await agent.rows("SELECT * FROM secret"), [["fresh"]]);
      assert.equal((await world.unchanged(asked.retry)).code, "confirmation_required");
      await agent.ok("insert_row", { table: "secret", data: { token: "new" } });
      assert.deepEqual(world.column("SELECT * FROM secret"), ["fresh", "new"]);
      assert.deepEqual(world.column("PRAGMA journal_mode = DELETE"), ["delete"]);
    });
  }
}

test("a database that is gone is named, and not made anew", async (world) => {
  const agent = await world.agent();
  Deno.removeSync(world.database);
  await agent.refused("database_unavailable", "insert_row", { table: "u", data: {} }, /data\.db.*no such file/);
  assert.throws(() => Deno.statSync(world.database));
});

test("with the state folder gone, nothing is changed or returned", async (world) => {
  const agent = await world.grant(await world.spawn());
  const asked = await agent.ask("delete_rows", ADA);
  await world.approve(asked);
  Deno.removeSync(world.stateDir, { recursive: true });
  await world.unchanged(async () => {
    assert.match((await asked.retry()).text, /^audit_unavailable: .*state folder was removed/);
    await agent.refused("audit_unavailable", "insert_row", { table: "u", data: {} });
    await agent.refused("audit_unavailable", "list_tables");
  });
});

test("a module or collation that is not here breaks nothing else, and is the owner's to mend", {
  sql: `CREATE TABLE emb_rowids(id); CREATE TABLE ch(name TEXT COLLATE NOCASE PRIMARY KEY) WITHOUT ROWID;
    CREATE TRIGGER t AFTER INSERT ON o BEGIN INSERT INTO gone VALUES (1); END;
    CREATE TRIGGER r BEFORE INSERT ON secret BEGIN SELECT RAISE(ABORT, 'closed'); END;`,
}, async (world) => {
  rewriteSchema(
    world,
    `UPDATE sqlite_schema SET sql = replace(sql, 'NOCASE', 'LOCALIZED');
    INSERT INTO sqlite_schema VALUES ('table', 'emb', 'emb', 0, 'CREATE VIRTUAL TABLE emb USING vec0(v float[4])')`,
  );
  const agent = await world.agent(WITH_SCHEMA);
  const { tables } = await agent.ok("list_tables");
  assert.deepEqual(tables.filter(({ rows }) => rows === null).map(({ name }) => name), ["ch", "emb"]);
  await agent.refused("not_permitted", "insert_row", { table: "emb_rowids", data: { id: 1 } }, /storage/);
  for (const sql of ["INSERT INTO emb_rowids VALUES (1)", "DROP TABLE emb_rowids"]) {
    await agent.refused("not_permitted", "apply_changes", batch(sql), /storage/);
  }
  assert.deepEqual(world.column("SELECT count(*) FROM emb_rowids"), [0]);
  const owners = /^(?!.*Correct the call).*owner/;
  await agent.refused("sql_error", "run_query", { sql: "SELECT * FROM emb" }, owners);
  for (const table of ["o", "secret", "ch"]) {
    await agent.refused("sql_error", "insert_row", { table, data: {} }, owners);
  }
  await world.confirmed(
    agent,
    "apply_changes",
    batch("DELETE FROM u WHERE id = 3", "ALTER TABLE u ADD age", "DROP TABLE secret"),
  );
});

test("REGEXP knows every script, and loose patterns still work", async (world) => {
  const agent = await world.agent();
  const cases = [
    ["привет", "^\\p{L}+$"],
    ["é-x", "^\\p{L}\\-x$"],
    ["a{b", "a{b"],
    ["a-b", "^[\\w-.]+$"],
    ["😀", "^.$"],
    ["a\nb", "a.b"],
  ];
  for (const pair of cases) assert.deepEqual(await agent.rows("SELECT ? REGEXP ?", pair), [[1]], String(pair));
});

test("limit and cell_bytes make a reply smaller, and mark what they leave out", async (world) => {
  const agent = await world.agent();
  assert.deepEqual(await agent.ok("run_query", { sql: "SELECT id, 'éé' || name FROM u", limit: 1, cell_bytes: 3 }), {
    columns: ["id", "'éé' || name"],
    rows: [[1, { text: "é", bytes: 7, cut: true }]],
    truncated: true,
    next_offset: 1,
  });
});

test(
  "a sort, a refusal and a slow query each stop at a stated limit",
  { settings: { limits: { query_seconds: 60 } } },
  async (world) => {
    const agent = await world.agent();
    const sort =
      "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT zeroblob(1000000) || i FROM n ORDER BY -i";
    await agent.refused("sql_error", "run_query", { sql: sort }, /memory limit/);
    const long = "x".repeat(3_000_000);
    for (
      const [tool, args] of [["insert_row", { table: "u", data: { [long]: 1 } }], ["run_query", {
        sql: "SELECT 1",
        [long]: 1,
      }]]
    ) {
      assert.ok(Buffer.byteLength((await agent.refused("invalid_arguments", tool, args)).text) < 1000);
    }
    world.configure({ limits: { query_seconds: 0.2 } });
    await (await world.agent()).refused("timeout", "run_query", { sql: ENDLESS }, /limits\.query_seconds/);
  },
);

test("damaged pages are named as such, by a call, by `restore` and by `doctor`", async (world) => {
  const agent = await world.agent();
  const { undo_id } = await world.confirmed(agent, "delete_rows", { table: "o", where: "id = 10" });
  const [page] = world.column("SELECT rootpage FROM sqlite_schema WHERE name = 'o'");
  Deno.writeFileSync(world.database, Deno.readFileSync(world.database).fill(255, (page - 1) * 4096, page * 4096));
  const damaged = /data\.db.*damaged/;
  await agent.refused("database_unavailable", "run_query", { sql: "SELECT * FROM o" }, damaged);
  assert.match((await world.command("restore", undo_id)).err, damaged);
  assert.match((await world.command("doctor")).out, /FAIL +database .*data\.db.*damaged/);
});

test(
  "a full disk is named, and loses nothing",
  { sql: "INSERT INTO secret VALUES (zeroblob(3000000))" },
  async (world) => {
    const { token } = await world.agent();
    const full = await world.spawn({
      command: "bash",
      args: ["-c", `trap '' XFSZ; ulimit -f 3000; exec "$@"`, "-", ...await world.launch()],
    });
    const row = { agentadmit_token: token, table: "secret", data: { token: "x".repeat(200_000) } };
    await world.unchanged(() => full.refused("database_unavailable", "insert_row", row, /data\.db.*disk is full/));
  },
);

test(
  "a worker whose supervisor is killed lets go of its lock",
  { settings: { limits: { query_seconds: 600 } } },
  async (world) => {
    const agent = await world.grant(await world.spawn());
    const [supervisor, worker] = await descendants(agent.pid);
    const lost = agent.refused("database_unavailable", "delete_rows", { table: "u", where: `id = (${ENDLESS})` });
    using app = world.open();
    app.exec("PRAGMA busy_timeout = 0");
    await until(() => {
      try {
        app.exec("BEGIN IMMEDIATE; COMMIT");
      } catch {
        return true;
      }
    });
    Deno.kill(supervisor.pid, "SIGKILL");
    await lost;
    await until(async () => !await isAlive(worker.pid));
    app.exec("BEGIN EXCLUSIVE; COMMIT");
  },
);

test("`restore all --purge` erases a copy that a crash left half written", async (world) => {
  const asked = await (await world.agent()).ask("delete_rows", ADA);
  using state = new DatabaseSync(`${world.stateDir}/state.db`);
  state.exec("UPDATE copies SET status = 'writing'");
  assert.match(await world.output("restore", "all", "--purge"), /Erased 1 copy/);
  assert.equal((await run("grep", ["-rl", "kettle", world.stateDir])).out, "");
  await assert.rejects(world.approve(asked), /409/);
});

test("local time and a loader path reach the processes that need them", async (world) => {
  const env = { TZ: "Asia/Tokyo", LD_LIBRARY_PATH: "/opt/lib", DYLD_FALLBACK_LIBRARY_PATH: "/opt/lib" };
  const agent = await world.grant(await world.spawn({ env }));
  assert.deepEqual(await agent.rows("SELECT time('2026-01-01 00:00', 'localtime')"), [["09:00:00"]]);
});
