// The audit trail: complete, free of secrets, and evident when it is tampered with.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Store } from "../../../auth/store/store.ts";
import { erased, linesOf, rechain, stateOf, verify } from "../../support/chain.ts";
import { ROOT, run, until } from "../../support/process.ts";
import { ALL, test, testBoth } from "../../support/world.ts";

async function history(world) {
  const agent = await world.agent(ALL, { agent: "analyst" });
  await agent.rows("SELECT email FROM u WHERE name = ?", ["Ada"]);
  await agent.ok("insert_row", { table: "u", data: { name: "Zebediah" } });
  await world.decline(await agent.ask("drop_table", { table: "o" }));
  await agent.refused("confirmation_declined", "drop_table", { table: "o" });
  await world.confirmed(agent, "update_rows", { table: "u", set: { name: "Quentin" }, where: "id = 1" });
  return agent;
}

testBoth("every step is one link of a chain that a stranger can check, and it holds no secret", async (world) => {
  const agent = await history(world);
  assert.match(agent.token, /^(ddm_token|ag_at)_/);
  await agent.call("run_query", { sql: `SELECT '${agent.token}' -- ${"long ".repeat(50)}` });
  await agent.call("run_query", { sql: "SELECT '\ud800'" });
  const exported = await world.output("audit", "export");
  const records = exported.trim().split("\n").map((line) => JSON.parse(line));
  assert.deepEqual(rechain(records), records);
  assert.ok(records.at(-1).sql.isWellFormed());
  assert.deepEqual(
    records.filter(({ event }) => event !== "enrolment").map(({ event, verdict }) =>
      event === "call" ? verdict : event
    ),
    [
      ...["authorization_required", "grant", "allowed", "intent", "allowed"],
      ...["confirmation_required", "decline", "confirmation_declined"],
      ...["confirmation_required", "confirmation", "intent", "allowed", "allowed", "invalid_arguments"],
    ],
  );
  const { time, user, connection, digest, effect, outcome, authority } = records.at(-3);
  assert.ok(Date.parse(time) && user && connection && digest && authority);
  assert.deepEqual([effect.tables[0].updated, outcome], [1, "executed"]);
  assert.match(
    (await verify(world, `\uFEFF${exported.replaceAll("\n", "\r\n")}\r\n`)).out,
    new RegExp(records.at(-1).hash),
  );

  const secrets = [agent.token, world.service?.apiKey ?? agent.token];
  for (const secret of [...secrets, "Ada", "x.test", "Zebediah", "Quentin"]) {
    assert.ok(!(exported + world.log).includes(secret), secret);
  }
  const files = [...Deno.readDirSync(world.stateDir)];
  assert.ok(
    files.some(({ name }) => Deno.readTextFileSync(`${world.stateDir}/${name}`).includes(digest)),
    "nothing was searched",
  );
  for (const { name } of files) {
    assert.ok(!secrets.some((secret) => Deno.readTextFileSync(`${world.stateDir}/${name}`).includes(secret)));
    assert.equal(Deno.statSync(`${world.stateDir}/${name}`).mode & 0o077, 0);
  }
});

test("each kind of tampering is found, at its first bad record", async (world) => {
  await history(world);
  const records = world.records();
  const at = (event) => records.findLastIndex((record) => record.event === event);
  const edit = (i, change) => records.with(i, { ...records[i], ...change });
  const [grant, confirmation] = [at("grant"), at("confirmation")];
  const { proof } = records[confirmation];
  const read = records.find(({ tool }) => tool === "run_query");
  for (
    const [index, why, forged] of [
      [3, /edited/, edit(3, { agent: "someone else" })],
      [3, /edited/, edit(3, { extra: 1 })],
      [3, /removed or moved/, records.toSpliced(3, 1)],
      [3, /removed or moved/, records.toSpliced(3, 2, records[4], records[3])],
      [0, /removed or moved/, records.slice(1)],
      [3, /newer release/, edit(3, { v: 4 })],
      [confirmation, /different history/, rechain(edit(3, { summary: "Nothing much" }))],
      [grant, /signature does not match/, rechain(edit(grant, { scope: "db:read" }))],
      [confirmation, /signature does not match/, rechain(edit(confirmation, { summary: "Nothing much" }))],
      [
        confirmation,
        /signature does not match/,
        rechain(edit(confirmation, { proof: { ...proof, signature: records[grant].proof.signature } })),
      ],
      [confirmation, /no signature/, rechain(edit(confirmation, { proof: undefined }))],
      [confirmation, /no unspent confirmation/, rechain(records.toSpliced(confirmation, 1))],
      [records.length, /no open intent/, rechain([...records, records.at(-1)])],
      [confirmation, /no signature/, rechain(edit(confirmation, { proof: undefined, authority: "hosted" }))],
      [records.length, /scope is not the one/, rechain([...records, { ...read, tool: "insert_row" }])],
      [records.length, /scope is not the one/, rechain([...records, { ...read, tool: "no_such_tool" }])],
      [
        records.length + 1,
        /after its grant was revoked/,
        rechain([...records, { ...read, event: "revocation" }, { ...read, v: 1 }]),
      ],
      [3, /edited/, edit(3, { summary: undefined })],
      [3, /edited/, edit(3, { ...erased(records[3]), salts: undefined })],
      [3, /no `forget` record/, records.with(3, erased(records[3]))],
      [grant, /signature does not match/, rechain(edit(grant, { for: "mallory" }))],
      [confirmation, /signature does not match/, rechain(edit(confirmation, { run: true }))],
      [records.length, /whom its grant is for/, rechain([...records, { ...read, for: "mallory" }])],
      [grant, /another person/, rechain(edit(grant, { by: "mallory" }))],
      [records.length, /used before/, rechain([...records, records[confirmation]])],
    ]
  ) {
    const { code, err } = await verify(world, linesOf(forged));
    assert.equal(code, 1, String(why));
    assert.match(err, new RegExp(`^Record ${index + 1} is bad.*${why.source}`));
  }
  assert.match((await verify(world, linesOf(records).replace('"agent":', '"agent":"x","agent":'))).err, /twice/);
  assert.match((await verify(world, linesOf(records).slice(0, -20))).err, /not JSON/);
});

test("an intent can be settled long after, once its grant has ended and an outcome was unknown", async (world) => {
  await history(world);
  const intent = world.records().findLast(({ event }) => event === "intent");
  using state = stateOf(world);
  state.prepare("DELETE FROM audit WHERE seq > ?").run(intent.seq);
  using store = new Store(world.stateDir);
  const settle = (outcome) => store.audit.append({ ...intent, event: "call", intent: intent.seq, outcome });
  settle("unknown");
  store.audit.append({ event: "stop", connection: intent.connection, confirmation: intent.confirmation, by: "owner" });
  store.grants.revoke(store.grants.byId(intent.connection), "Revoked");
  await world.output("audit", "archive", "--before", "0s", `${world.folder}/old.jsonl`);
  settle("executed");
  assert.match(await world.output("audit", "verify"), /intact/);
  settle("executed");
  assert.match((await world.command("audit", "verify")).err, /settles no open intent/);
});

test("a saved head catches truncation, and a pinned key catches a whole new chain", async (world) => {
  await history(world);
  const records = world.records();
  const [head, key] = [records.at(-2).hash, records[0].passkey];
  assert.equal((await verify(world, linesOf(records), "--head", head, "--key", key)).code, 0);
  assert.match((await verify(world, linesOf(records.slice(0, -2)), "--head", head)).err, /truncated/);
  assert.match((await verify(world, linesOf(records), "--key", "0".repeat(32))).err, /not one of those pinned/);
  const unsigned = rechain([...records, { v: 1, event: "grant", authority: "hosted", connection: "conn_1" }]);
  assert.match((await verify(world, linesOf(unsigned), "--key", key)).err, /no pinned passkey has signed/);
  using state = stateOf(world);
  state.exec("UPDATE audit SET record = replace(record, 'analyst', 'another') WHERE seq = 4");
  assert.match((await world.command("audit", "verify")).err, /Record 4 is bad/);
});

test("`audit` filters by agent, tool, verdict and time, and prints hostile names as text", async (world) => {
  await history(world);
  await (await world.connect({ name: "\u001b[2Jevil\nline\u202e" })).call("list_tables");
  const count = async (...flags) => (await world.output("audit", ...flags)).match(/^\d+ /gm)?.length ?? 0;
  assert.equal(await count("--tool", "insert_row"), 1);
  assert.equal(await count("--agent", "Analyst", "--verdict", "refused"), 3);
  assert.equal(await count("--verdict", "allowed", "--since", "1h"), 3);
  assert.equal(await count("--until", "2020-01-01"), 0);
  assert.equal(await count("--table", "O", "--verdict", "refused"), 2);
  assert.match(await world.output("audit", "--limit", "1"), /\\u\{1b\}\[2Jevil\\nline\\u\{202e\}/);
  assert.match((await world.command("audit", "--since", "teatime")).err, /is not a time/);
});

testBoth("callers with no grant cannot grow the log without bound", async (world) => {
  const stranger = await world.connect();
  for (let i = 0; i < 300; i++) await stranger.call("list_tables", { agentadmit_token: i % 2 ? `made up ${i}` : null });
  assert.equal(world.records().filter(({ event }) => event === "call").length, 100);
  assert.match((await world.command("audit")).err, /200 calls with no grant/);
  await (await world.grant(stranger)).ok("list_tables");
  assert.equal(world.records().find(({ event }) => event === "grant").skipped, 201);
});

test("four processes that write at once make one valid chain, and outlive each other", async (world) => {
  const agents = await Promise.all([1, 2, 3, 4].map(async () => world.grant(await world.spawn())));
  await Promise.all(agents.map(async (agent) => {
    for (let i = 0; i < 15; i++) await agent.ok("insert_row", { table: "u", data: {} });
  }));
  await agents[0].client.close();
  await world.confirmed(agents[1], "delete_rows", { table: "u", where: "id = 3" });
  assert.equal(world.records().filter(({ event, tool }) => event === "call" && tool === "insert_row").length, 60);
  assert.match(await world.output("audit", "verify"), /intact.*5 passkey signatures/);
});

test("while the state file is locked, nothing is changed or returned", async (world) => {
  const agent = await world.agent();
  using state = stateOf(world);
  state.exec("BEGIN IMMEDIATE");
  await world.unchanged(() => agent.refused("audit_unavailable", "insert_row", { table: "u", data: {} }, /locked/));
  state.exec("ROLLBACK");
  await agent.ok("insert_row", { table: "u", data: {} });
});

test("when the disk is full, each call either is on record or does not run", async (world) => {
  const { token } = await world.agent();
  // A limit on file size fails writes as a full disk does, and takes no privilege to set up.
  const full = await world.spawn({
    command: "bash",
    args: ["-c", `trap '' XFSZ; ulimit -f 200; exec "$@"`, "-", ...await world.launch()],
  });
  full.token = token;
  let inserted = 0, reply;
  while ((reply = await full.call("insert_row", { table: "u", data: {} })).value) inserted++;
  assert.equal(reply.code, "audit_unavailable");
  // A read's record is smaller, so a few more may fit.
  let read = 0;
  while ((reply = await full.call("run_query", { sql: "SELECT name FROM u" })).value) read++;
  assert.match(reply.text, /^audit_unavailable(?!.*Ada)/);
  assert.equal(
    world.records().filter(({ tool, verdict }) => tool === "run_query" && verdict === "allowed").length,
    read,
  );
  assert.deepEqual(world.column("SELECT count(*) - 3 FROM u"), [inserted]);
  assert.equal(world.records().filter(({ event }) => event === "intent").length, inserted);
  assert.match(await world.output("audit", "verify"), /intact/);
});

test("a state file from a newer release is refused, and left as it is", async (world) => {
  stateOf(world).exec("PRAGMA user_version = 99; PRAGMA journal_mode = DELETE");
  const bytes = Deno.readFileSync(`${world.stateDir}/state.db`);
  assert.match((await world.command("audit")).err, /format version 99, from a newer release/);
  assert.deepEqual(Deno.readFileSync(`${world.stateDir}/state.db`), bytes);
});

test("a call that fits no scope of its grant fails the check", async (world) => {
  await (await world.agent(["db:read"])).ok("list_tables");
  const records = world.records();
  const forged = rechain([...records, { ...records.at(-1), tool: "insert_row", scope: "db:write" }]);
  assert.match((await verify(world, linesOf(forged))).err, /no grant covers/);
});

test(
  "a call that is revoked while it runs returns nothing, so the chain stays true",
  { authority: "hosted" },
  async (world) => {
    for (const [tool, args] of [["list_tables", {}], ["insert_row", { table: "u", data: {} }]]) {
      const agent = await world.agent();
      await agent.ok("list_tables");
      const { grants } = agent.gate.setup.store;
      using app = world.open();
      app.exec("BEGIN EXCLUSIVE");
      const verifies = world.service.sent("verify").length;
      const reply = agent.refused("not_authorized", tool, args, /revoked/);
      await until(() => world.service.sent("verify").length > verifies);
      await sleep(200);
      grants.revoke(grants.live()[0], "Revoked");
      app.exec("ROLLBACK");
      await reply;
    }
    assert.deepEqual(world.column("SELECT count(*) FROM u"), [3]);
    assert.match(await world.output("audit", "verify"), /intact/);
  },
);

test("a damaged record is named, and the rest is shown and goes on", async (world) => {
  const agent = await history(world);
  using state = stateOf(world);
  state.exec(
    `UPDATE audit SET record = '{"v":' WHERE seq IN (4, (SELECT max(seq) FROM audit)); UPDATE audit SET record = 'null' WHERE seq = 5`,
  );
  await agent.ok("list_tables");
  assert.match(await world.output("audit"), /grant.*Record 4 is damaged.*Record 5 is damaged.*List the tables/s);
  assert.match((await world.command("audit", "verify")).err, /Record 4 is bad/);
});

test("a state folder that cannot be written still verifies", {
  skip: Deno.uid() !== 0 && "it changes user, which takes root",
}, async (world) => {
  await history(world);
  await run("chmod", ["-R", "a=rX", world.folder]);
  const bundle = `${world.folder}/main.js`;
  await run(Deno.execPath(), ["bundle", "--config", `${ROOT}deno.json`, "--output", bundle, `${ROOT}main.ts`]);
  const args = ["run", "--allow-all", "--no-config", bundle, "audit", "verify", "--dir", world.folder];
  Deno.copyFileSync(Deno.execPath(), `${world.folder}/deno`);
  const { out, err } = await run(`${world.folder}/deno`, args, {
    uid: 65534,
    gid: 65534,
    cwd: "/",
    env: { DENO_DIR: "/nonexistent", TMPDIR: "/tmp" },
  });
  assert.match(out, /intact/, err);
});
