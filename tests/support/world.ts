// A throwaway folder with a real database, a config, an authority and a human, for one test.
import assert from "node:assert/strict";
import { Client as ModernClient } from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { InMemoryTransport } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { registerScopes } from "../../auth/hosted/management.ts";
import { Service } from "../../auth/hosted/service.ts";
import { scopesInUse } from "../../auth/scopes.ts";
import { Store } from "../../auth/store/store.ts";
import { loadConfig, onlySource } from "../../config.ts";
import { SupervisorClient } from "../../db/open.ts";
import { childEnvironment } from "../../db/runtime/program.ts";
import { assemble, loopbackPages, openSource } from "../../tools/server/assemble.ts";
import { launchArguments, needsOf } from "../../tools/server/launch.ts";
import { createServer } from "../../tools/mcp/server.ts";
import { Agent } from "./agent.ts";
import { ENGINES, Sqlite } from "./engines.ts";
import { FakeService } from "./fake_service.ts";
import { Passkey } from "./passkey.ts";
import { ENV, PROGRAM, task } from "./process.ts";

export const ALL = ["db:read", "db:write", "db:delete"];
export const WITH_SCHEMA = [...ALL, "db:schema"];
export const WITH_ADMIN = [...WITH_SCHEMA, "db:admin"];
export const ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n";

export class World extends AsyncDisposableStack {
  passkey = new Passkey();
  /** What the servers wrote to stderr. */
  log = "";

  constructor(within) {
    super();
    this.folder = Deno.realPathSync(Deno.makeTempDirSync({ dir: within, prefix: "my shop " }));
    this.configFile = `${this.folder}/agentadmit.yaml`;
    this.stateDir = `${this.folder}/state`;
    this.defer(() => Deno.removeSync(this.folder, { recursive: true }));
  }

  /** `sql` is added to the `base` schema, and `settings` to the config. */
  static async create(options = {}) {
    const { engine = Sqlite, authority = "local", settings = {}, prepared = true, within } = options;
    const world = new World(within);
    world.engine = await engine.create(world, options);
    world.database = world.engine.database;
    if (authority === "hosted") world.service = world.adopt(new FakeService(), (service) => service.close());
    world.configure(settings);
    if (prepared && world.service) await world.registerScopes();
    else if (prepared) await world.enrol(world.passkey);
    return world;
  }

  configure(settings) {
    const { service } = this;
    const account = service && { app_id: service.appId, api_key: service.apiKey, agentadmit_api_url: service.url };
    Deno.writeTextFileSync(
      this.configFile,
      JSON.stringify({ ...!settings.sources && this.engine.settings, ...account, ...settings }),
    );
  }

  async registerScopes() {
    const { account, sources } = await this.config();
    await registerScopes(new Service(account), scopesInUse(sources));
  }

  config(source) {
    return loadConfig({ folder: this.folder, source });
  }

  /** After the first, the world's own passkey vouches for each. */
  async enrol(passkey, person = "owner") {
    using store = new Store(this.stateDir);
    await using site = loopbackPages({ port: 0 }, store, assert.fail);
    const link = await site.link(`/enroll/${store.enrolments.open(person, store.state.setting("user"))}`);
    if (/One more step/.test(await passkey.enrol(link))) await this.passkey.approve(link);
    return passkey;
  }

  /**
   * A server in this process, with its real supervisor and workers, and an agent that has no token yet.
   * With `modern` the client is of the second generation, and speaks 2026-07-28.
   */
  async connect({ name = "test agent", capabilities = {}, source: which, modern } = {}) {
    const config = await this.config(which);
    const source = onlySource(config);
    const warn = (line) => this.log += line;
    const supervisor = this.use(new SupervisorClient(PROGRAM, childEnvironment()));
    const { database } = this.use(await openSource(config, source, { supervisor, warn }));
    const store = this.use(new Store(config.stateDir));
    const pages = this.use(loopbackPages(config, store, warn, [source, database]));
    const { gate } = this.use(await assemble({ config, source, database, store, pages, warn }));
    const [near, far] = InMemoryTransport.createLinkedPair();
    serveStdio(({ era }) => createServer(gate, era), { transport: far });
    return Object.assign(await this.#agentOn(near, name, capabilities, modern), { gate });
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

  async #agentOn(transport, name, capabilities, modern) {
    const client = modern
      ? new ModernClient({ name, version: "1" }, { capabilities, versionNegotiation: { mode: { pin: "2026-07-28" } } })
      : new Client({ name, version: "1" }, { capabilities });
    this.defer(() => client.close());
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
    return [...store.audit.pages()].flat().map((line) => JSON.parse(line));
  }

  /** The owner's own application. */
  open() {
    return this.engine.open();
  }

  exec(sql) {
    return this.engine.exec(sql);
  }

  column(sql) {
    return this.engine.column(sql);
  }

  dump() {
    return this.engine.dump();
  }

  /** Fails if `work` leaves the database different. */
  async unchanged(work) {
    const before = await this.dump();
    const result = await work();
    assert.deepEqual(await this.dump(), before);
    return result;
  }
}

/** One test with a world of its own. */
export function test(name, options, body) {
  const skip = body && (options.skip || options.engine?.skip);
  Deno.test(skip ? `${name} (skipped: ${skip})` : name, { ignore: Boolean(skip) }, async (context) => {
    await using world = await World.create(body ? options : {});
    await (body ?? options)(world, context);
  });
}

export function testBoth(name, options, body) {
  for (const authority of ["local", "hosted"]) {
    test(`${authority}: ${name}`, { ...body && options, authority }, body ?? options);
  }
}

/** One test for each engine. `options` may be a function of the engine, and the body may await all that the world does. */
export function contract(name, options, body) {
  for (const engine of ENGINES) {
    const own = body ? typeof options === "function" ? options(engine) : options : {};
    test(`${engine.engine}: ${name}`, { ...own, engine }, body ?? options);
  }
}
