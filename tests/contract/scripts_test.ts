import assert from "node:assert/strict";
import { roundTrip } from "../support/changes.ts";
import { ROOT } from "../support/process.ts";
import { ALL, contract, WITH_SCHEMA } from "../support/world.ts";
import { batch, counts, on } from "./dialect.ts";

const file = (script, more) => ({ script, reason: "The next migration", ...more });

contract("a migration file runs as it is, and is undone", async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  const script = [
    "\uFEFF-- It's a comment; with a semicolon",
    on(world.engine, {
      sqlite: "PRAGMA foreign_keys = ON; PRAGMA journal_mode = WAL; BEGIN IMMEDIATE;",
      postgres: `\\restrict Ab12\nSET statement_timeout = 0; SET client_encoding = 'UTF8'; SET default_tablespace = '';
        SET search_path TO public; BEGIN ISOLATION LEVEL READ COMMITTED;`,
    }),
    `/* one; two */ CREATE TABLE "a;b" (id integer PRIMARY KEY, "end" text DEFAULT ';');;`,
    `INSERT INTO "a;b" VALUES (1, 'it''s; -- text?')--> statement-breakpoint`,
    on(world.engine, {
      sqlite: `CREATE TRIGGER t AFTER UPDATE ON u BEGIN
        UPDATE "a;b" SET "end" = CASE WHEN 1 THEN 'Cy;' END; SELECT 1; END;`,
      postgres: `UPDATE "a;b" SET "end" = $x$Cy;$x$;`,
    }),
    "COMMIT;",
    "\uFEFF-- The next file",
    "\uFEFFSAVEPOINT s; \uFEFFWITH q AS (SELECT 1) SELECT * FROM q; UPDATE u SET name = 'Bob' WHERE id = 2; RELEASE s;",
    "-- +goose Down",
    "DROP TABLE o",
  ].join("\r\n");
  await world.unchanged(async () => {
    const result = await world.confirmed(agent, "apply_changes", file(script));
    assert.deepEqual(counts(result), { "a;b": [0, 0, 1], u: [0, 1, 0] });
    assert.deepEqual(await world.column(`SELECT "end" FROM "a;b"`), ["Cy;"]);
    await world.confirmed(agent, "undo", { undo_id: result.undo_id });
  });
});

contract("a script that fails names its statement and line, and one with nothing to do succeeds", async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  const start = "BEGIN;\r\nDELETE FROM o;\nCOMMIT;\n\n-- Next\n";
  await world.unchanged(async () => {
    for (
      const [args, code, pattern] of [
        [file(`${start}UPDATE u\nSET nam = 1;`), "sql_error", /Statement 2 of 2, line 6: .*nam/],
        [file(`${start}SELECT * FROM nope;`), "sql_error", /line 6: .*nope/],
        [file(`${start}ROLLBACK;`), "not_permitted", /line 6: ROLLBACK is not allowed/],
        [file(`${start}BEGIN; DELETE FROM u;`), "not_permitted", /line 6: BEGIN is not allowed/],
        [file(`${start}UPDATE u SET name = 'open;`), "sql_error", /line 6/],
        [file(`${start}DELETE FROM u\0 WHERE id = 1;`), "invalid_arguments", /line 6: .*NUL/],
        [file(`-- ${"é".repeat(600_000)}`), "invalid_arguments", /over 1 MB/],
        [file("DELETE FROM o", batch("DELETE FROM u")), "invalid_arguments", /not both/],
        [file(null, { statements: [] }), "invalid_arguments", /missing/],
        [file("", { batch_rows: 10 }), "invalid_arguments", /one UPDATE or DELETE/],
      ]
    ) await agent.refused(code, "apply_changes", args, pattern);
    for (const script of ["", "-- Empty.\n", "BEGIN; COMMIT;", "DELETE FROM o WHERE id = 0; DROP TABLE IF EXISTS x"]) {
      const { effect, undo_id } = await agent.ok("apply_changes", file(script));
      assert.deepEqual([effect, undo_id], [{ tables: [] }, null]);
    }
    await world.grant(agent, ALL);
    await agent.refused("insufficient_scope", "apply_changes", file(`${start}DROP TABLE o`), /line 6: .*db:schema/);
  });
  await world.output("audit", "verify");
});

contract("the guide's entry in Prisma's history table is committed and undone with its file", (engine) => ({
  sql: `CREATE TABLE _prisma_migrations (id varchar(36) PRIMARY KEY, checksum varchar(64) NOT NULL,
    finished_at ${on(engine, { sqlite: "datetime", postgres: "timestamptz" })}, migration_name varchar(255) NOT NULL,
    started_at timestamptz NOT NULL DEFAULT current_timestamp, applied_steps_count integer NOT NULL DEFAULT 0);`,
}), async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  const [, entry] = /```sql\n(.*?)```/s.exec(Deno.readTextFileSync(`${ROOT}docs/migrations.md`));
  const id = on(world.engine, { sqlite: "lower(hex(randomblob(16)))", postgres: "gen_random_uuid()" });
  const script = `${entry.replace("gen_random_uuid()", id)}ALTER TABLE o ADD paid boolean;`;
  await roundTrip(world, agent, file(script), async () => {
    assert.deepEqual(await world.column("SELECT migration_name FROM _prisma_migrations"), ["20260301120000_add_paid"]);
  });
});
