// The service as its owner starts, checks and stops it.
import assert from "node:assert/strict";
import { endpointOf } from "../../../tools/server/endpoint.ts";
import { descendants, isAlive, ROOT, run, task, taskArguments, until } from "../../support/process.ts";
import { freePort, Service } from "../../support/service.ts";
import { ENDLESS, test } from "../../support/world.ts";

const SLOW_INSERT = `CREATE TRIGGER slow AFTER INSERT ON secret BEGIN SELECT (${ENDLESS}); END;`;

test(
  "SIGTERM finishes what it can, rolls back the rest, and links and tokens outlive it",
  { sql: SLOW_INSERT },
  async (world) => {
    const service = await Service.start(world, { limits: { query_seconds: 600 } });
    const tokens = await service.grant({ ceiling: "100" });
    const started = (count) =>
      until(() => service.sql("SELECT calls FROM grants WHERE id = ?", tokens.id)[0].calls === count);
    const waiting = await service.authorize();
    const asked = await (await service.agent(tokens)).ask("delete_rows", { table: "o", where: "id = 10" });

    using db = world.open();
    db.exec("BEGIN IMMEDIATE");
    const blocked = service.call(tokens, "insert_row", { table: "u", data: { id: 4 } });
    await started(2);
    const children = await descendants(service.child.pid);
    const stopped = service.stop();
    await until(async () => (await service.get("/healthz")).status === 503);
    db.exec("ROLLBACK");
    assert.equal((await blocked).body.result.structuredContent.inserted, 1);
    assert.equal(await stopped, 0);
    for (const { pid } of children) assert.ok(!await isAlive(pid));

    await service.launch();
    await world.unchanged(async () => {
      const endless = service.call(tokens, "insert_row", { table: "secret", data: { token: "x" } });
      await started(3);
      assert.equal(await service.stop(), 0);
      assert.match((await endless).text, /cancelled/);
    });
    assert.deepEqual(world.records().filter(({ event }) => event === "call").slice(-2).map(({ verdict }) => verdict), [
      "allowed",
      "cancelled",
    ]);

    await service.launch();
    assert.ok((await service.consent(waiting)).answer.code);
    await (await service.signIn()).approve(asked);
    assert.equal((await asked.retry()).value.deleted, 1);
    assert.equal((await service.refresh(tokens)).status, 200);
    await world.output("audit", "verify");
  },
);

test("`deno task serve --http` starts from any config, and `doctor` and `connect` know the service", async (world) => {
  const port = freePort();
  const sources = { shop: { database: "data.db" }, help: { database: "data.db", only: ["o"] } };
  world.configure({ sources, http: { listen: `127.0.0.1:${port}` } });
  const service = new Service(world, `http://localhost:${port}`);
  assert.match((await world.command("doctor")).out, /FAIL +service .* does not answer/);
  await service.launch(taskArguments("serve", "--http", "--config", world.configFile));
  const [doctor, connect, second] = await Promise.all(
    [["doctor"], ["connect", "--json"], ["serve", "--http"]].map((words) => world.command(...words)),
  );
  assert.match(doctor.out, /ok +service .*\/mcp\/shop, .*\/mcp\/help/);
  assert.deepEqual(JSON.parse(connect.out).mcpServers, {
    "demo-database-shop": { type: "http", url: `${service.origin}/mcp/shop` },
    "demo-database-help": { type: "http", url: `${service.origin}/mcp/help` },
  });
  assert.deepEqual([second.code, /Cannot listen on/.test(second.err)], [1, true]);
  const agent = await service.agent(await service.grant({ source: "help" }));
  assert.equal((await agent.rows("SELECT * FROM o")).length, 3);
  assert.ok((await agent.call("run_query", { sql: "SELECT * FROM u" })).code);
  const children = await descendants(service.child.pid);
  await service.stop();
  for (const { pid } of children) assert.ok(!await isAlive(pid));
});

test("the service keeps no permission but the hosts that it calls", { prepared: false }, async (world) => {
  const held = async (...words) => JSON.parse((await task(["serve", "--http", "--permissions", ...words])).out);
  assert.deepEqual(await held("--config", world.configFile), {
    gate: [],
    keeper: ["run deno"],
    engine: ["read database", "write database"],
  });
  world.configure({ notify: { url: "https://chat.test/hook" }, http: { client_hosts: ["app.test"] } });
  assert.deepEqual((await held("--config", world.configFile)).gate, ["net chat.test:443", "net app.test"]);
});

test(
  "with no config it is localhost:8080, and plain http off loopback is refused",
  { prepared: false },
  async (world) => {
    const endpoint = (http) => endpointOf({ http });
    assert.deepEqual(endpoint({}), {
      origin: "http://localhost:8080",
      hosts: ["127.0.0.1", "[::1]"],
      port: 8080,
      tls: undefined,
    });
    assert.deepEqual(endpoint({ url: "https://db.test", listen: "0.0.0.0:443", tls: {} }).hosts, ["0.0.0.0"]);
    assert.throws(() => endpoint({ url: "https://db.test", listen: "[::]:8080" }), /off loopback/);
    assert.throws(() => endpoint({ url: "http://localhost", tls: {} }), /must start with https/);
    assert.throws(() => endpoint({ url: "http://127.0.0.1:8080" }), /IP address/);
    assert.throws(() => endpoint({ listen: "127.0.0.1:70000" }), /port/);
    for (
      const [http, why] of [[{ listen: "0.0.0.0:8080" }, /off loopback/], [
        { url: "http://db.test" },
        /must be an https URL/,
      ]]
    ) {
      world.configure({ http });
      // With no leave to listen or to start again, so that a lost guard opens no port.
      const { code, err } = await run(Deno.execPath(), [
        "run",
        "-RE",
        `${ROOT}main.ts`,
        "serve",
        "--http",
        "--dir",
        world.folder,
      ]);
      assert.equal(code, 1);
      assert.match(err, why);
    }
    Deno.removeSync(world.configFile);
    const { out } = await task(["connect", "--http", "--dir", world.folder]);
    assert.match(out, /--transport http http:\/\/localhost:8080\/mcp\n/);
    assert.deepEqual(JSON.parse(/^Claude Desktop.*?\n(\{.*?\n\})/ms.exec(out)[1]).mcpServers, {
      "demo-database": { command: "npx", args: ["-y", "mcp-remote", "http://localhost:8080/mcp"] },
    });
  },
);

test("the config in docs/service.md loads", { prepared: false }, async (world) => {
  const examples = [...Deno.readTextFileSync(`${ROOT}docs/service.md`).matchAll(/```yaml\n([^]*?)```/g)];
  assert.ok(examples.length > 1);
  for (const [, example] of examples) {
    Deno.writeTextFileSync(world.configFile, example);
    assert.equal(endpointOf(await world.config()).origin, "https://db.example.com");
  }
});

const notRoot = (Deno.build.os === "windows" || Deno.uid() !== 0) && "only root can run a client as another user";

test(
  "a client under another OS user works through the gate, and cannot open the files",
  { skip: notRoot },
  async (world) => {
    // As docs/service.md leaves things: the database is its owner's alone, and the state is so by itself.
    Deno.chmodSync(world.folder, 0o755);
    Deno.chmodSync(world.database, 0o600);
    const service = await Service.start(world);
    const { access_token } = await service.grant();
    const script = `
    const [url, token, ...paths] = Deno.args;
    const params = { name: "run_query", arguments: { sql: "SELECT name FROM u WHERE id = 1" } };
    const { result } = await (await fetch(url, {
      method: "POST",
      headers: { authorization: "Bearer " + token, "content-type": "application/json", accept: "application/json, text/event-stream" },
      body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params }),
    })).json();
    const reads = await Promise.all(paths.map((path) => Deno.readFile(path).then(() => "read", (error) => error.name)));
    console.log(JSON.stringify([result.structuredContent.rows, ...reads]));`;
    const paths = [
      world.configFile,
      world.database,
      ...["state.db", "state.db-wal"].map((name) => `${world.stateDir}/${name}`),
    ];
    const home = `${world.folder}/home`;
    const [uid, gid] = await Promise.all(
      ["-u", "-g"].map(async (flag) => Number((await run("id", [flag, "nobody"])).out)),
    );
    Deno.mkdirSync(home);
    Deno.chownSync(home, uid, gid);
    // Deno itself may be installed where only root can reach it.
    Deno.copyFileSync(Deno.execPath(), `${home}/deno`);
    const args = ["eval", "--no-config", script, `${service.origin}/mcp`, access_token, ...paths];
    const { out, err } = await run(`${home}/deno`, args, { uid, gid, cwd: home, env: { HOME: home, DENO_DIR: home } });
    assert.deepEqual(JSON.parse(out || JSON.stringify(err)), [[["Ada"]], "read", ...Array(3).fill("PermissionDenied")]);
  },
);
