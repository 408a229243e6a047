// A throwaway folder with a real database, a config, an authority and a human, for one test.
import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { Client } from "@modelcontextprotocol/sdk/client";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { InMemoryTransport } from "@modelcontextprotocol/sdk/inMemory.js";
import { registerScopes } from "../../auth/hosted/management.ts";
import { Service } from "../../auth/hosted/service.ts";
import { Enrolment } from "../../auth/web/pages/enrol.ts";
import { Store } from "../../auth/store/store.ts";
import { Site } from "../../auth/web/site.ts";
import { loadConfig } from "../../config.ts";
import { SupervisorClient } from "../../db/sqlite/process/client.ts";
import { assemble, openDatabase } from "../../tools/cli/assemble.ts";
import { launchArguments, needsOf } from "../../tools/cli/launch.ts";
import { createServer } from "../../tools/mcp/server.ts";
import { Agent } from "./agent.ts";
import { FakeService } from "./fake_service.ts";
import { Passkey } from "./passkey.ts";
import { ENV, PROGRAM, task } from "./process.ts";

export const ALL = ["db:read", "db:write", "db:delete"];
export const ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n";
export const SHOP = `
  CREATE TABLE u(id INTEGER PRIMARY KEY, name TEXT, email TEXT);
  INSERT INTO u VALUES (1,'Ada','a@x.test'),(2,'Bo',NULL),(3,'Cy',NULL);
  CREATE TABLE o(id INTEGER PRIMARY KEY, uid INTEGER REFERENCES u(id) ON DELETE CASCADE, name TEXT);
  INSERT INTO o VALUES (10,1,'kettle'),(11,1,'lamp'),(12,2,'mug');
  CREATE TABLE secret(token TEXT); INSERT INTO secret VALUES ('s1');`;

export class World extends AsyncDisposableStack {
  passkey = new Passkey();
  /** What the servers wrote to stderr. */
  log = "";

  constructor(within) {
    super();
    this.folder = Deno.realPathSync(Deno.makeTempDirSync({ dir: within, prefix: "my shop " }));
    this.database = `${this.folder}/data.db`;
    this.configFile = `${this.folder}/agentadmit.yaml`;
    this.stateDir = `${this.folder}/state`;
    this.defer(() => Deno.removeSync(this.folder, { recursive: true }));
  }

  /** `sql` is added to the `base` schema, and `settings` to the config. */
  static async create({ authority = "local", base = SHOP, sql = "", settings = {}, prepared = true, within } = {}) {
    const world = new World(within);
    world.exec(base + sql);
    if (authority === "hosted") world.service = world.adopt(new FakeService(), (service) => service.close());
    world.configure(settings);
    if (prepared && world.service) await registerScopes(new Service((await world.config()).account));
    else if (prepared) await world.#enrol();
    return world;
  }

  configure(settings) {
    const { service } = this;
    const account = service && { app_id: service.appId, api_key: service.apiKey, agentadmit_api_url: service.url };
    Deno.writeTextFileSync(this.configFile, JSON.stringify({ database: "data.db", ...account, ...settings }));
  }

  config() {
    return loadConfig({ folder: this.folder });
  }

  async #enrol() {
    using store = new Store(this.stateDir);
    const enrolment = new Enrolment(store, store.state.setting("user"));
    const site = new Site(enrolment.routes, { port: 0, warn: assert.fail });
    await this.passkey.enrol(site.link(enrolment.path));
    await site.close();
  }

  /** A server in this process, with its real keeper and engine, and an agent that has no token yet. */
  async connect({ name = "test agent", capabilities = {} } = {}) {
    const config = await this.config();
    const database = this.adopt(new SupervisorClient(PROGRAM), (database) => database.close());
    const { realPath } = await openDatabase(database, config, {});
    const store = this.use(new Store(config.stateDir));
    const service = this.use(
      await assemble(database, store, { ...config, database: realPath }, (line) => this.log += line),
    );
    const [near, far] = InMemoryTransport.createLinkedPair();
    await createServer(service).connect(far);
    return await this.#agentOn(near, name, capabilities);
  }

  /** The command line that `connect` prints. */
  async launch() {
    const words = ["serve", "--config", this.configFile];
    return [PROGRAM.executable, ...launchArguments(PROGRAM, needsOf(await this.config()), words)];
  }

  /** A server in a process of its own. */
  async spawn({ name = "test agent", command, args, env, cwd = "/" } = {}) {
    if (!command) [command, ...args] = await this.launch();
    const transport = new StdioClientTransport({
      command,
      args,
      cwd,
      env: { ...Deno.env.toObject(), ...ENV, ...env },
      stderr: "pipe",
    });
    transport.stderr.on("data", (chunk) => this.log += chunk);
    const agent = await this.#agentOn(transport, name, {}).catch((error) =>
      assert.fail(`${error.message}\n${this.log}`)
    );
    return Object.assign(agent, { pid: transport.pid });
  }

  async #agentOn(transport, name, capabilities) {
    const client = this.adopt(new Client({ name, version: "1" }, { capabilities }), (client) => client.close());
    await client.connect(transport);
    // From here on the client checks each result against its tool's output schema.
    await client.listTools();
    return new Agent(client);
  }

  /** The agent asks for access and the human gives it. */
  async grant(agent, scopes = ALL, terms = {}) {
    agent.token = undefined;
    const { link, token } = await agent.refused("authorization_required", "list_tables");
    if (!this.service) await this.passkey.approve(link, { scopes, duration: "1h", ...terms });
    agent.token = this.service ? this.service.grant(link, { scopes, ...terms }) : token;
    return agent;
  }

  async agent(scopes, terms) {
    return await this.grant(await this.connect(), scopes, terms);
  }

  approve({ link }) {
    return (this.service ?? this.passkey).approve(link);
  }

  decline({ link }) {
    return (this.service ?? this.passkey).decline(link);
  }

  /** Asks, approves and retries. The call must succeed. */
  async confirmed(agent, tool, args) {
    const asked = await agent.ask(tool, args);
    await this.approve(asked);
    const { value, text } = await asked.retry();
    assert.ok(value, text);
    return { ...value, summary: asked.summary };
  }

  command(...args) {
    return task([...args, "--config", this.configFile]);
  }

  /** The output of a command that must succeed. */
  async output(...args) {
    const { code, out, err } = await this.command(...args);
    assert.equal(code, 0, err);
    return out;
  }

  records() {
    using store = new Store(this.stateDir);
    return [...store.audit.lines()].map((line) => JSON.parse(line));
  }

  /** The owner's own application. */
  open() {
    return new DatabaseSync(this.database, { timeout: 5000, enableDoubleQuotedStringLiterals: true });
  }

  exec(sql) {
    using db = this.open();
    db.exec(sql);
  }

  column(sql) {
    using db = this.open();
    return db.prepare(sql).all().map((row) => Object.values(row)[0]);
  }

  /** Every definition, and every row with its row id, types and bytes. */
  dump() {
    using db = this.open();
    const all = (sql, ...params) => db.prepare(sql).all(...params);
    const quote = (name) => `"${name.replaceAll('"', '""')}"`;
    const tables = all("SELECT name, wr FROM pragma_table_list WHERE schema = 'main' AND type IN ('table', 'virtual')")
      .filter(({ name }) => !name.endsWith("_schema"));
    const rows = tables.map(({ name, wr }) => {
      const cells = all("SELECT name FROM pragma_table_info(?)", name).map((column) => quote(column.name))
        .map((cell) => `iif(typeof(${cell}) = 'text', 'T' || hex(${cell}), quote(${cell}))`);
      const key = wr || name === "sqlite_sequence" ? "''" : "_rowid_";
      return [
        name,
        all(`SELECT concat_ws('|', ${key}, ${cells}) AS row FROM ${quote(name)}`).map(({ row }) => row).sort(),
      ];
    });
    return {
      schema: all("SELECT sql FROM sqlite_schema").map(({ sql }) => sql).sort(),
      rows: Object.fromEntries(rows),
    };
  }

  /** Fails if `work` leaves the database different. */
  async unchanged(work) {
    const before = this.dump();
    const result = await work();
    assert.deepEqual(this.dump(), before);
    return result;
  }
}

/** One test with a world of its own. */
export function test(name, options, body) {
  Deno.test(name, async (context) => {
    await using world = await World.create(body ? options : {});
    await (body ?? options)(world, context);
  });
}

export function testBoth(name, options, body) {
  for (const authority of ["local", "hosted"]) {
    test(`${authority}: ${name}`, { ...body && options, authority }, body ?? options);
  }
}
