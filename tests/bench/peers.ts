// This server beside DBHub and Toolbox, in turns, each on its own copy of one database.
import { existsSync } from "node:fs";
import { tmpdir } from "node:os";
import { ROOT, run } from "../support/process.ts";
import { inTurns, median, peak, pointQuery, prepare, pssOf, round, rowsSql, start, timed } from "./subject.ts";

const PACKAGES = ["@bytebase/dbhub@2.1.0", "@toolbox-sdk/server@1.12.0"];
const ROUNDS = 7;

async function peersFor(world) {
  const folder = Deno.env.get("BENCH_PEERS") ?? `${tmpdir()}/demo-database-peers`;
  const node = Deno.env.get("BENCH_NODE") ?? "node";
  if ((await run(node, ["-e", "require('node:sqlite')"])).code !== 0) {
    throw new Error("DBHub needs Node 22.5 or later. Set BENCH_NODE to one.");
  }
  if (!existsSync(`${folder}/node_modules/@bytebase/dbhub`)) {
    const { code, err } = await run("npm", ["install", "--ignore-scripts", "--prefix", folder, ...PACKAGES]);
    if (code !== 0) throw new Error(err);
  }
  const copies = Deno.makeTempDirSync();
  world.defer(() => Deno.removeSync(copies, { recursive: true }));
  const copy = (name) => (Deno.copyFileSync(world.database, `${copies}/${name}.db`), `${copies}/${name}.db`);
  return {
    DBHub: {
      command: node,
      args: [
        `${folder}/node_modules/@bytebase/dbhub/dist/index.js`,
        "--transport",
        "stdio",
        "--dsn",
        `sqlite://${copy("dbhub")}`,
      ],
      tool: "execute_sql",
    },
    Toolbox: {
      command: `${folder}/node_modules/@toolbox-sdk/server-linux-x64/bin/toolbox`,
      args: ["--prebuilt", "sqlite", "--stdio", "--disable-version-check", "--disable-reload"],
      env: { SQLITE_DATABASE: copy("toolbox") },
      tool: "execute_sql",
    },
  };
}

/** The bundle that `install` makes, started as its `connect` entry does. */
async function asInstalled({ folder, asConnected: { command, args, ...rest } }) {
  const { code, err } = await run(command, ["run", "--allow-all", `${ROOT}main.ts`, "install", "--root", folder]);
  if (code !== 0) throw new Error(err);
  const bundle = `${folder}/lib/demo-database-mcp.js`;
  const flags = args.slice(1, args.indexOf(`${ROOT}main.ts`));
  return { ...rest, command, args: ["run", "--no-config", ...flags, bundle, ...args.slice(flags.length + 2)] };
}

async function measure(subject, withMillion) {
  const [startMs, opened] = await timed(async () => {
    const server = await start(subject);
    await pointQuery(server, 1);
    return server;
  });
  await using server = opened;
  const pointMs = await pointQuery(server, 1000);
  const pids = await server.pids();
  const figures = {
    "Start to first result, ms": startMs,
    "Point query p50, ms": pointMs,
    "Memory, MB": pssOf(pids),
    "100 rows, bytes": (await server.query("SELECT * FROM t LIMIT 100")).length,
  };
  if (!withMillion) return figures;
  figures["A million rows, peak MB"] = await peak(() => pssOf(pids), async () => {
    [figures["A million rows, ms"]] = await timed(() => server.query("SELECT * FROM t"));
  });
  return figures;
}

export async function comparePeers() {
  await using world = await prepare(rowsSql(1_000_000));
  const ours = { "task serve": world.asTask, "connect": world.asConnected, "installed": await asInstalled(world) };
  const subjects = { ...ours, ...await peersFor(world) };
  const results = Object.fromEntries(Object.keys(subjects).map((name) => [name, []]));
  // Round 0 warms the caches and is dropped.
  for (let turn = 0; turn <= ROUNDS; turn++) {
    for (const [name, subject] of Object.entries(subjects)) {
      const figures = await measure(subject, turn === ROUNDS);
      if (turn > 0) results[name].push(figures);
    }
  }
  const table = Object.keys(results.DBHub.at(-1)).map((figure) => {
    const of = (name) => median(results[name].flatMap((figures) => figures[figure] ?? []));
    const ratios = Object.keys(ours).map((name) => [`${name} / DBHub`, round(of(name) / of("DBHub"))]);
    return [figure, Object.fromEntries([...Object.keys(subjects).map((name) => [name, round(of(name))]), ...ratios])];
  });
  console.table(Object.fromEntries(table));
}

/** What an application has: many tables with keys, defaults and indexes. */
function applicationSql(tables) {
  return Array.from({ length: tables }, (_, i) => `
    CREATE TABLE part${i}(
      id INTEGER PRIMARY KEY, t_id INTEGER NOT NULL REFERENCES t(id), name TEXT NOT NULL, note TEXT,
      status TEXT NOT NULL DEFAULT 'new', amount REAL, created_at TEXT DEFAULT CURRENT_TIMESTAMP, updated_at TEXT);
    CREATE INDEX part${i}_t ON part${i}(t_id);`).join("");
}

export async function compareWal() {
  await using world = await prepare(`${rowsSql(100_000)} ${applicationSql(149)} PRAGMA journal_mode = WAL`);
  const { DBHub } = await peersFor(world);
  await using ours = await start(world.asConnected);
  await using theirs = await start(DBHub);
  const compare = async () => {
    const times = await inTurns({ "This server": ours, DBHub: theirs }, (server) => pointQuery(server, 200), 25);
    return { ...times, ratio: round(times["This server"] / times.DBHub) };
  };
  const alone = await compare();
  using application = world.open();
  application.exec("UPDATE t SET city = 'elsewhere' WHERE id = 1");
  console.table({ "Point query p50, ms": alone, "While an application has the file open": await compare() });
}
