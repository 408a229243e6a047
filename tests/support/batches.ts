// A table to change in batches, and an application that holds such a change half-way.
import { setTimeout as sleep } from "node:timers/promises";
import { Sqlite } from "./engines.ts";
import { Postgres } from "./postgres.ts";
import { until } from "./process.ts";
import { test } from "./world.ts";

/** A contract test without the poolers. */
export function onBoth(name, options, body) {
  for (const engine of [Sqlite, Postgres]) {
    test(`${engine.engine}: ${name}`, { ...typeof options === "function" ? options(engine) : options, engine }, body);
  }
}

/** A SELECT of `columns` for each `i` from 1 to `count`. */
export const series = (columns, count) =>
  `WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < ${count}) SELECT ${columns} FROM s`;

export const items = (count) => `
  CREATE TABLE item(id integer PRIMARY KEY, n integer, note text, views integer);
  INSERT INTO item ${series("i, i, 'old', 0", count)};`;

export const inBatches = (sql, rows, ...params) => ({
  statements: [{ sql, params }],
  reason: "Backfill",
  batch_rows: rows,
});

export async function countOf(world, from) {
  return Number((await world.column(`SELECT count(*) FROM ${from}`))[0]);
}

/**
 * Calls `start`, and resolves once some rows of `item` match `done` and a lock keeps the change from the row `last`.
 * The lock lasts until `release`.
 */
export async function holdMidway(world, start, done, last) {
  if (world.engine instanceof Sqlite) {
    const app = world.use(world.open());
    app.exec("PRAGMA busy_timeout = 0");
    const reply = start();
    for (;; await sleep(1)) {
      try {
        app.exec("BEGIN IMMEDIATE");
      } catch {
        continue;
      }
      if (app.prepare(`SELECT 1 FROM item WHERE ${done}`).get()) break;
      app.exec("ROLLBACK");
    }
    return { reply, release: () => app.exec("ROLLBACK") };
  }
  const app = world.use(await world.engine.db.connect());
  await app.sql(`BEGIN; SELECT FROM item WHERE id = ${last} FOR UPDATE`);
  const reply = start();
  await until(async () => await countOf(world, `item WHERE ${done}`) > 0);
  return { reply, release: () => app.sql("ROLLBACK") };
}
