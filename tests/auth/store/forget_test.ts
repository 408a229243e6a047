// `forget` leaves no byte of a text in the state folder, and the chain still verifies.
import assert from "node:assert/strict";
import { Store } from "../../../auth/store/store.ts";
import { erased, linesOf, rechain, recordsOf, stateOf, verify } from "../../support/chain.ts";
import { holdMidway, inBatches, items } from "../../support/batches.ts";
import { Passkey, post } from "../../support/passkey.ts";
import { ROOT } from "../../support/process.ts";
import { approveAndRun, reaches } from "../../support/requests.ts";
import { ALL, contract, test, WITH_SCHEMA } from "../../support/world.ts";

const ADDRESS = "maria.lopez@x.test";

/** Read by another process: closing the file here would drop the locks of this one's server. */
async function stored(world) {
  const files = [...Deno.readDirSync(world.stateDir)].map(({ name }) => `${world.stateDir}/${name}`);
  return new TextDecoder().decode((await new Deno.Command("cat", { args: files }).output()).stdout);
}

contract("`forget` erases a text wherever an agent or a change has put it", {
  sql: `INSERT INTO u VALUES (4, 'Maria', '${ADDRESS}'), (5, 'Eve', NULL); INSERT INTO o VALUES (13, 4, 'pen');`,
}, async (world) => {
  const agent = await world.agent(ALL, { agent: "analyst" });
  const named = await world.grant(await world.connect({ name: `bot of ${ADDRESS}` }));
  await named.ok("insert_row", { table: "o", data: { id: 14 } });
  await assert.rejects(agent.call(ADDRESS));
  await agent.rows(`SELECT id FROM u WHERE email = '${ADDRESS.toUpperCase()}'`);
  await agent.rows(`SELECT id /* ${"long ".repeat(60)} */ FROM u WHERE email = '${ADDRESS}'`);
  const unrelated = await world.confirmed(agent, "delete_rows", { table: "o", where: "id = 10" });
  const quoted = await world.confirmed(agent, "delete_rows", { table: "o", where: `id = 11 AND name <> '${ADDRESS}'` });
  // Its summary is cut in the middle of the address.
  const padded = (id, length) => ({ table: "o", where: `id = ${id} AND name <> '${"x".repeat(length)}${ADDRESS}'` });
  const room = /x+(?=…$)/.exec((await agent.ask("delete_rows", padded(13, 500))).summary)[0].length;
  const cut = await world.confirmed(agent, "delete_rows", padded(12, room - 9));
  assert.match(cut.summary, /maria\.lop…$/);
  const declined = { table: "u", where: `id = 5 OR name = '${ADDRESS}'` };
  await world.decline(await agent.ask("delete_rows", declined));
  const held = await world.confirmed(agent, "delete_rows", { table: "u", where: "id = 4" });
  const waiting = await agent.ask("update_rows", { table: "u", set: { name: ADDRESS }, where: "id = 2" });
  const [before, key] = [world.records(), world.records()[0].passkey];

  assert.match(await world.output("forget", ADDRESS, "--dry-run"), new RegExp(`^Would erase.*${held.undo_id}`, "s"));
  assert.deepEqual(world.records(), before);
  assert.match(await stored(world), /maria\.l/);
  assert.match(
    await world.unchanged(() => world.output("forget", ADDRESS)),
    new RegExp(`^Erased.*${held.undo_id}`, "s"),
  );
  assert.doesNotMatch(await stored(world), /maria/i);

  const after = world.records();
  assert.deepEqual(rechain(after), after);
  assert.deepEqual(after.slice(before.length).map(({ event }) => event), ["purge", "forget", "forget"]);
  assert.match(
    await world.output("audit", "verify", "--head", before.at(-1).hash, "--key", key),
    /intact.*Text was erased/s,
  );
  assert.match(await world.output("audit", "--agent", "analyst"), /delete_rows.*\(erased\) +\[o: 1 row deleted/);
  const listed = after.findIndex((record) => record.erased && record.salts);
  assert.match((await verify(world, linesOf(after.with(listed, erased(after[listed]))))).err, /no `forget` record/);
  assert.match((await verify(world, linesOf(after.slice(0, -1)))).err, /no `forget` record/);

  await assert.rejects(world.approve(waiting), /409/);
  await world.unchanged(() => agent.refused("confirmation_declined", "delete_rows", { table: "u", where: "id = 5" }));
  assert.match((await world.command("restore", held.undo_id)).err, /no copy/);
  for (const { undo_id } of [unrelated, quoted, cut]) await world.output("restore", undo_id);
  assert.deepEqual(await world.column("SELECT id FROM o ORDER BY id"), [10, 11, 12, 14]);
  await named.ok("list_tables");
});

contract("`forget` reaches notes, results, batches and row history", {
  sql: `${items(30)} UPDATE item SET note = '${ADDRESS}' WHERE id = 25;
    CREATE TABLE mail(address text PRIMARY KEY, n integer); INSERT INTO mail VALUES ('${ADDRESS}', 1), ('b@x.test', 1);`,
}, async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  const history = async (address) => (await agent.ok("list_changes", { table: "mail", key: { address } })).changes;
  const declined = await agent.ask("delete_rows", { table: "o", where: "id = 10" });
  await post(`${declined.link}/decline`, { note: `Ask ${ADDRESS} first` });
  await world.confirmed(agent, "apply_changes", inBatches("UPDATE item SET note = 'new'", 10));
  await world.confirmed(agent, "update_rows", { table: "mail", set: { n: 2 }, where: "address LIKE 'm%'" });
  await world.confirmed(agent, "update_rows", { table: "mail", set: { n: 2 }, where: "address LIKE 'b%'" });
  // Its result, which names the table, waits for the agent's retry.
  const unattended = await agent.ask("apply_changes", {
    script: `CREATE TABLE "${ADDRESS}"(x integer)`,
    reason: "New",
  });
  await approveAndRun(world, unattended);
  await reaches(world, unattended, "done");
  // Only its stored call holds the text.
  const reasoned = await world.confirmed(agent, "apply_changes", {
    statements: [{ sql: "DELETE FROM o WHERE id = 11" }],
    reason: `${"Long ago, ".repeat(25)}${ADDRESS} asked for it`,
  });
  assert.equal((await history(ADDRESS)).length, 1);

  assert.match(await world.unchanged(() => world.output("forget", ADDRESS)), /3 copies/);
  assert.doesNotMatch(await stored(world), /maria/i);
  assert.match(await world.output("audit", "verify"), /intact/);
  assert.deepEqual([(await history(ADDRESS)).length, (await history("b@x.test")).length], [0, 1]);
  assert.match((await declined.retry()).text, /^confirmation_declined.*\(erased\)/s);
  assert.equal((await world.unchanged(() => unattended.retry())).value.effect.schema[0].name, "(erased)");
  assert.equal((await agent.ok("list_changes", { requests: true })).requests.length, 6);
  for (const { link } of [declined, unattended]) assert.ok((await fetch(link, { method: "HEAD" })).ok);
  await world.confirmed(agent, "undo", { undo_id: reasoned.undo_id });
});

test("`forget` waits for a change that holds the text to end", { base: items(300) }, async (world) => {
  const agent = await world.agent();
  const asked = await agent.ask("apply_changes", inBatches(`UPDATE item SET note = '${ADDRESS}'`, 10));
  await world.approve(asked);
  const { reply, release } = await holdMidway(world, asked.retry, "note <> 'old'", 300);
  assert.match((await world.command("forget", ADDRESS)).err, /is running. Nothing was erased/);
  const file = `${world.folder}/old.jsonl`;
  assert.match((await world.command("audit", "archive", "--before", "0s", file)).err, /stopped at record.*running/);
  release();
  assert.equal((await reply).value.effect.tables[0].updated, 300);
  assert.match((await world.command("forget", ADDRESS)).out, /1 copy/);
  Deno.removeSync(file);
  assert.doesNotMatch(await stored(world), /maria/i);
  assert.match(await world.output("audit", "verify"), /intact/);
});

test("an approver who has left can be forgotten, once removed and archived", async (world) => {
  const maria = await world.enrol(new Passkey(), ADDRESS);
  const [own, other] = [await world.connect(), await world.agent()];
  const { link, token } = await own.refused("authorization_required", "list_tables");
  await maria.approve(link, { scopes: ALL, duration: "1h" });
  own.token = token;
  await own.ok("list_tables");
  const asked = await other.ask("delete_rows", { table: "o", where: "id = 10" });
  await maria.approve(asked.link);
  const { undo_id } = (await asked.retry()).value;

  assert.match(await world.output("forget", ADDRESS), /has a passkey or a live grant.*passkeys remove/);
  await own.ok("list_tables");
  await world.output("passkeys", "remove", ADDRESS);
  const [, wayOut] = /`(audit archive .*) FILE`/.exec(await world.output("forget", ADDRESS));
  await world.output(...wayOut.split(" "), `${world.folder}/old.jsonl`);
  assert.doesNotMatch(await world.output("forget", ADDRESS), /cannot|stays|checkpoint/);
  assert.doesNotMatch(await stored(world), /maria/i);
  await world.confirmed(other, "undo", { undo_id });
  const whole = Deno.readTextFileSync(`${world.folder}/old.jsonl`) + await world.output("audit", "export");
  assert.match((await verify(world, whole)).out, /intact/);
});

test("`forget` overwrites the old copies of rows that SQLite has moved", async (world) => {
  using store = new Store(world.stateDir);
  const { state } = store;
  state.quickTransaction(() => {
    for (let i = 1; i <= 3000; i++) {
      const agent = `${i % 3 ? "other" : ADDRESS} ${"x".repeat(300 + i * 37 % 400)}`;
      const grant = { id: `grant_${i}`, authority: "local", status: "revoked", scopes: "", expiresAt: 0, offer: null };
      store.grants.add(`${i}`, { ...grant, agent, database: "", source: "", user: "" });
      state.run("UPDATE grants SET user = ? WHERE rowid = ?", "y".repeat(i * 7919 % 900), i - i * i % 11);
    }
  });
  const others = () => state.all("SELECT * FROM grants WHERE agent LIKE 'other%'");
  const before = others();
  state.scrub();
  assert.ok((await stored(world)).split(ADDRESS).length - 1 > 1000, "some are there twice");
  await world.output("forget", ADDRESS);
  assert.doesNotMatch(await stored(world), /maria|lopez/);
  assert.deepEqual(others(), before);
  assert.equal(state.get("PRAGMA integrity_check").integrity_check, "ok");
});

test("`forget` finds a text however it is spelt, and refuses one that is too short", async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  const insert = async (token) => (await agent.ok("insert_row", { table: "secret", data: { token } })).undo_id;
  const change = async (sql) =>
    (await world.confirmed(agent, "apply_changes", { statements: [{ sql }], reason: "Tidy" })).undo_id;
  const kept = await insert("someone else");
  for (
    const [text, make] of [
      ["são paulo", () => insert("SA\u0303O\nPAULO")],
      ["Zoë Adler", () => insert('{"name":"Zo\\u00eb Adler"}')],
      ['"Slim" $HOME', () => insert('Jo "Slim" $HOME')],
      ["in a blob", () => insert({ blob: btoa("text in a blob") })],
      ["9007199254740993", () => insert({ integer: "9007199254740993" })],
      ["O'Brien", () => change("INSERT INTO secret VALUES ('O''Brien')")],
      ["lovelace", () => change("CREATE TABLE notes_on_lovelace AS SELECT 1 AS x")],
    ]
  ) {
    const id = await make();
    assert.match(await world.output("forget", text), new RegExp(`undone: ${id}\\.`), text);
  }
  assert.doesNotMatch(await stored(world), /paulo|adler|slim|brien|lovelace/i);
  const before = world.records();
  for (const words of [[], [""], ["ada"], [" e  "], ["...."]]) {
    assert.match((await world.command("forget", ...words)).err, /at least 4 letters/);
  }
  assert.deepEqual(world.records(), before);
  assert.match(await world.output("forget", "count"), /from 0 audit records, 0 copies/);
  await world.output("restore", kept);
  await world.output("audit", "verify");
});

test("`forget` leaves no old byte behind among thousands of records, and hides no edit", async (world) => {
  using store = new Store(world.stateDir);
  store.state.quickTransaction(() => {
    for (let i = 0; i < 5000; i++) {
      const sql = `SELECT '${i % 3 ? "other" : ADDRESS}' -- ${"x".repeat(i * 37 % 5000)}`;
      store.audit.append({ event: "call", summary: sql.slice(0, 200), sql });
    }
  });
  assert.match(await world.output("forget", ADDRESS), /from 1,667 audit records/);
  assert.doesNotMatch(await stored(world), /maria/);
  await world.output("audit", "verify");
  store.state.run("UPDATE audit SET record = replace(record, 'other', 'edited') WHERE seq = 3");
  assert.match(await world.output("forget", "edited"), /cannot be erased from 1 audit record.*: 3\./);
  assert.match((await world.command("audit", "verify")).err, /Record 3 is bad/);
});

for (const file of ["copies_1.sql", "state_2.sql"]) {
  test(
    `\`forget\` lists the records of ${file} that it cannot erase, and its way out works`,
    { prepared: false },
    async (world) => {
      Deno.mkdirSync(world.stateDir);
      using state = stateOf(world);
      // As each release has set it.
      state.exec("PRAGMA secure_delete = ON");
      state.exec(Deno.readTextFileSync(`${ROOT}tests/formats/${file}`) + "UPDATE copies SET expiresAt = 9e12");
      assert.match(await world.output("forget", "a@x.test"), /1 copy of rows/);
      const told = await world.output("forget", "Where id = 2");
      assert.match(told, /cannot be erased from 4 audit records without breaking the chain: 4 to 7\./);
      const archive = `${world.folder}/old.jsonl`;
      await world.output(.../`(audit archive .*) FILE`/.exec(told)[1].split(" "), archive);
      assert.doesNotMatch(await world.output("forget", "Where id = 2"), /cannot/);
      assert.doesNotMatch(await stored(world), /Where id = 2|a@x\.test/);
      assert.match(await world.output("audit", "verify"), /intact/);
      const [old, rest] = [Deno.readTextFileSync(archive), await world.output("audit", "export")];
      assert.equal(recordsOf(old).length, 7);
      assert.match((await verify(world, old + rest)).out, /intact/);
    },
  );
}

test("a blob is searched in any letter case, and a column's name is no value", {
  sql:
    "CREATE TABLE p (id INTEGER PRIMARY KEY, price, body); INSERT INTO p VALUES (1, 5, NULL), (2, 6, CAST('To Zelda.Quux' AS BLOB));",
}, async (world) => {
  const agent = await world.agent();
  const [plain, blob] = [1, 2].map((id) => ({ table: "p", where: `id = ${id}` }));
  const kept = await world.confirmed(agent, "delete_rows", plain);
  const { undo_id } = await world.confirmed(agent, "delete_rows", blob);
  assert.match(await world.output("forget", "Price"), / 0 copies/);
  assert.match(await world.output("forget", "zelda.quux"), new RegExp(`undone: ${undo_id}\\.`));
  await world.output("restore", kept.undo_id);
});
