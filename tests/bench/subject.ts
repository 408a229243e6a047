// A server under measurement. The client is bare, so that its own cost does not hide the differences.
import { readLines } from "../../db/runtime/lines.ts";
import { descendants, ENV, ROOT, taskArguments } from "../support/process.ts";
import { World } from "../support/world.ts";

export const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
export const round = (value) => Number(value.toPrecision(3));

export async function timed(work) {
  const start = performance.now();
  const result = await work();
  return [performance.now() - start, result];
}

/** Each subject's median. They take turns, so that a busy moment slows all alike. A first round warms them up. */
export async function inTurns(subjects, measure, rounds) {
  const figures = Object.keys(subjects).map((name) => [name, []]);
  for (let turn = 0; turn <= rounds; turn++) {
    for (const [name, list] of figures) list.push(await measure(subjects[name]));
  }
  return Object.fromEntries(figures.map(([name, list]) => [name, round(median(list.slice(1)))]));
}

/** Calls `sample` while `work` runs, and returns the highest value. */
export async function peak(sample, work) {
  let highest = 0;
  const timer = setInterval(() => highest = Math.max(highest, sample()), 50);
  await work().finally(() => clearInterval(timer));
  return Math.max(highest, sample());
}

/** In MB. PSS divides shared pages between the processes that share them. */
export function pssOf(pids) {
  const kilobytes = (pid) => {
    try {
      return Number(/^Pss:\s+(\d+)/m.exec(Deno.readTextFileSync(`/proc/${pid}/smaps_rollup`))[1]);
    } catch {
      return 0;
    }
  };
  return pids.reduce((sum, pid) => sum + kilobytes(pid), 0) / 1024;
}

export function rowsSql(count) {
  return `CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT, city TEXT);
    INSERT INTO t WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT ${count})
    SELECT i, 'name ' || i, 'city ' || (i % 100) FROM n;`;
}

/** A database with a local grant, inside the checkout because `deno task serve` reaches no config elsewhere. */
export async function prepare(base, settings) {
  Deno.mkdirSync(`${ROOT}dist`, { recursive: true });
  const world = await World.create({ base, settings, within: `${ROOT}dist` });
  const [command, ...args] = await world.launch();
  const agent = await world.grant(await world.spawn({ command, args }));
  await agent.client.close();
  const ours = { tool: "run_query", credentials: { agentadmit_token: agent.token }, command };
  return Object.assign(world, {
    asTask: { ...ours, args: taskArguments("serve", "--config", world.configFile) },
    asConnected: { ...ours, args },
  });
}

export async function start({ command, args, env, tool, credentials }) {
  const pipes = { stdin: "piped", stdout: "piped", stderr: "null" };
  const child = new Deno.Command(command, { args, env: { ...ENV, ...env }, ...pipes }).spawn();
  const [input, encoder] = [child.stdin.getWriter(), new TextEncoder()];
  let waiting, id = 0;
  readLines(child.stdout, (line) => {
    const message = JSON.parse(line);
    if (message.id === id) message.result ? waiting.resolve(message.result) : waiting.reject(new Error(line));
  }).then(() => waiting.reject(new Error(`${command} stopped`)));
  const send = (message) => input.write(encoder.encode(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n"));
  const request = (
    method,
    params,
  ) => (waiting = Promise.withResolvers(), send({ id: ++id, method, params }), waiting.promise);

  await request("initialize", {
    protocolVersion: "2025-06-18",
    capabilities: {},
    clientInfo: { name: "bench", version: "1" },
  });
  send({ method: "notifications/initialized" });
  const call = async (name, args) => {
    const { content, isError } = await request("tools/call", { name, arguments: { ...args, ...credentials } });
    return { text: content.map(({ text }) => text).join(""), isError };
  };
  return {
    call,
    async query(sql) {
      const { text, isError } = await call(tool, { sql });
      if (isError) throw new Error(text);
      return text;
    },
    pids: async () => [child.pid, ...(await descendants(child.pid)).map(({ pid }) => pid)],
    async [Symbol.asyncDispose]() {
      await input.close();
      const timer = setTimeout(() => child.kill(), 2000);
      await child.status.finally(() => clearTimeout(timer));
    },
  };
}

/** The median time of `count` different point queries, each checked. */
export async function pointQuery(server, count) {
  const times = [];
  for (let i = 0; i < count; i++) {
    const id = 1 + i % 1000;
    const [time, text] = await timed(() => server.query(`SELECT * FROM t WHERE id = ${id}`));
    if (!text.includes(`name ${id}"`)) throw new Error(`A wrong answer: ${text}`);
    times.push(time);
  }
  return median(times);
}
