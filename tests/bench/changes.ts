// What a change costs, beside the bare statement on the same file.
import { median, peak, prepare, pssOf, round, rowsSql, start, timed } from "./subject.ts";

/** Another thread plays the owner's application, and tries for the write lock every millisecond. */
const WATCHER = `import { DatabaseSync } from "node:sqlite";
  onmessage = ({ data: { path, shared } }) => {
    const db = new DatabaseSync(path);
    postMessage("ready");
    let longest = 0;
    for (let since; Atomics.wait(shared, 0, 0, 1) === "timed-out" || since;) {
      try {
        db.exec("BEGIN IMMEDIATE; ROLLBACK");
        [longest, since] = [Math.max(longest, since ? performance.now() - since : 0), undefined];
      } catch {
        since ??= performance.now();
      }
    }
    db.close();
    postMessage(longest);
  };`;

/** The longest time for which `work` kept the application from writing. */
async function locked(world, work) {
  const watcher = new Worker(`data:text/javascript,${encodeURIComponent(WATCHER)}`, { type: "module" });
  const message = () => new Promise((resolve) => watcher.onmessage = ({ data }) => resolve(data));
  const shared = new Int32Array(new SharedArrayBuffer(4));
  watcher.postMessage({ path: world.database, shared });
  await message();
  const result = await work();
  Atomics.store(shared, 0, 1);
  return [await message().finally(() => watcher.terminate()), result];
}

async function confirm(world, server, tool, args, measure = timed) {
  const [rehearsal, asked] = await measure(() => server.call(tool, args));
  await world.approve({ link: /http\S+/.exec(asked.text)[0] });
  const [, action_attestation_id] = /id="(.+)"/.exec(asked.text);
  const [commit, { text }] = await measure(() => server.call(tool, { ...args, action_attestation_id }));
  return { rehearsal, commit, undo_id: JSON.parse(text).undo_id };
}

const rounded = (row) => Object.fromEntries(Object.entries(row).map(([name, value]) => [name, round(value)]));

export async function changesAtScale() {
  const table = {};
  for (
    const [size, count, turns] of [[10_000, 1, 5], [1_000_000, 1, 5], [100_000, 100_000, 3], [1_000_000, 1_000_000, 1]]
  ) {
    await using world = await prepare(rowsSql(size), { limits: { query_seconds: 120 }, undo: { max_bytes: 1e9 } });
    await using server = await start(world.asTask);
    await server.call("list_tables", {});
    const pids = await server.pids();
    for (const verb of ["DELETE FROM t", "UPDATE t SET city = city || 'x'"]) {
      const sql = `${verb} WHERE id <= ${count}`;
      const runs = [];
      const megabytes = await peak(() => pssOf(pids), async () => {
        for (let turn = 0; turn < turns; turn++) {
          const measure = count > 1 ? (work) => locked(world, work) : timed;
          const run = await confirm(
            world,
            server,
            "apply_changes",
            { statements: [{ sql }], reason: "Measure" },
            measure,
          );
          [run.restore] = await timed(() => world.output("restore", run.undo_id));
          if (world.column("SELECT count(*) FROM t WHERE city NOT LIKE '%x'")[0] !== size) {
            throw new Error("The rows did not come back.");
          }
          const file = Deno.readFileSync(world.database);
          [run.bare] = await timed(() => world.exec(sql));
          Deno.writeFileSync(world.database, file);
          using written = Deno.openSync(world.database, { write: true });
          written.syncSync();
          runs.push(run);
        }
      });
      const of = (name) => median(runs.map((run) => run[name]));
      table[`${verb.slice(0, 6)} ${count} of ${size}`] = rounded({
        "rehearsal ms": of("rehearsal"),
        "commit ms": of("commit"),
        "bare ms": of("bare"),
        "commit / bare": of("commit") / of("bare"),
        "restore ms": of("restore"),
        "peak MB": megabytes,
      });
    }
  }
  console.log("For one row the times are those of the call. For more, they are how long the write lock was held.");
  console.table(table);
}

export async function insertAtScale() {
  await using world = await prepare(rowsSql(1000));
  await using server = await start(world.asTask);
  const rows = Array.from({ length: 10_000 }, (_, i) => [`name ${i}`, `city ${i % 100}`]);
  const times = [];
  for (let turn = 0; turn < 7; turn++) {
    const [ours, { text }] = await timed(() =>
      server.call("insert_rows", { table: "t", columns: ["name", "city"], rows })
    );
    if (!JSON.parse(text).undo_id) throw new Error(text);
    using db = world.open();
    const [bare] = await timed(() => {
      const insert = db.prepare("INSERT INTO t(name, city) VALUES (?, ?)");
      db.exec("BEGIN");
      for (const row of rows) insert.run(...row);
      db.exec("COMMIT");
    });
    times.push([ours, bare]);
  }
  const [ours, bare] = [0, 1].map((i) => median(times.map((pair) => pair[i])));
  console.log(
    `insert_rows with 10,000 rows: ${round(ours)} ms, ${round(ours / bare)}x a bare transaction of ${round(bare)} ms`,
  );
}

export async function manyTables() {
  for (const count of [500, 5000]) {
    const others = Array.from(
      { length: count - 1 },
      (_, i) => `CREATE TABLE c${i}(p ${i < 499 ? "REFERENCES t ON DELETE CASCADE" : ""});`,
    );
    await using world = await prepare(
      `BEGIN; ${rowsSql(2)} CREATE TABLE small AS SELECT * FROM t; ${others.join("")} COMMIT`,
    );
    await using server = await start(world.asTask);
    await server.call("list_tables", {});
    const deleted = await confirm(world, server, "delete_rows", { table: "t", where: "id = 1" });
    const dropped = await confirm(world, server, "drop_table", { table: "small" });
    console.log(
      `Among ${count} tables, to rehearse: a delete with 499 empty children ${round(deleted.rehearsal)} ms, a drop ${
        round(dropped.rehearsal)
      } ms`,
    );
  }
}
