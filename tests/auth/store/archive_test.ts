// Old records move out, and new ones are fed to a log system, with the chain verifying throughout.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { linesOf, recordsOf, stateOf, verify } from "../../support/chain.ts";
import { post } from "../../support/passkey.ts";
import { follow, until } from "../../support/process.ts";
import { test, testBoth } from "../../support/world.ts";

const order = (id) => ({ table: "o", where: `id = ${id}` });
const filesIn = (world) => [...Deno.readDirSync(world.folder)].map(({ name }) => name).sort();

/** A time after every record so far, and before every later one. */
async function now() {
  await sleep(2);
  return new Date().toISOString();
}

async function archive(world, name, before = "0s") {
  await world.output("audit", "archive", "--before", before, `${world.folder}/${name}`);
  return Deno.readTextFileSync(`${world.folder}/${name}`);
}

testBoth(
  "archives and the rest verify alone and together, and what was granted and approved goes on",
  async (world) => {
    const agent = await world.agent();
    await agent.rows("SELECT 'private note'");
    const asked = await agent.ask("delete_rows", order(10));
    await world.approve(asked);
    const firstCut = await now();
    await agent.ok("list_tables");
    const secondCut = await now();
    await world.output("forget", "private note");
    const before = world.records();

    const parts = [await archive(world, "1.jsonl", firstCut), await archive(world, "2.jsonl", secondCut)];
    assert.equal((await asked.retry()).value.deleted, 1);
    await world.confirmed(agent, "delete_rows", order(11));
    parts.push(await world.output("audit", "export"));
    const all = recordsOf(parts.join(""));
    assert.deepEqual(all.slice(0, before.length).map(({ hash }) => hash), before.map(({ hash }) => hash));
    assert.deepEqual(
      all.filter(({ event }) => event === "archive").map(({ archived }) => archived.hash),
      parts.slice(0, 2).map((part) => recordsOf(part).at(-1).hash),
    );
    using state = stateOf(world);
    assert.equal(state.prepare("SELECT count(*) AS count FROM audit").get().count, recordsOf(parts[2]).length);
    assert.equal(Deno.statSync(`${world.folder}/1.jsonl`).mode & 0o077, 0);

    assert.match(await world.output("audit", "verify"), /intact.*It starts at record/s);
    assert.match(await world.output("audit"), /archive.*Move the records 1 to/);
    const alone = await Promise.all(
      ["1.jsonl", "2.jsonl"].map((name) => world.output("audit", "verify", `${world.folder}/${name}`)),
    );
    assert.match(alone[0], /intact.*this archive has no `forget` record/s);
    assert.equal((await verify(world, parts[2])).code, 0);
    const files = ["1.jsonl", "2.jsonl", "export.jsonl"].map((name) => `${world.folder}/${name}`);
    const whole = await world.output("audit", "verify", ...files, "--head", before[0].hash);
    assert.match(whole, new RegExp(`intact: ${all.length} records`));
    assert.doesNotMatch(whole, /It starts|has no/);
    assert.match((await world.command("audit", "verify", files[0], files[2])).err, /stands in its place/);
  },
);

test("a checkpoint cannot be forged, and a signature that was made across the cut verifies", async (world) => {
  const agent = await world.agent();
  const [signed, late] = [await agent.ask("delete_rows", order(10)), await agent.ask("delete_rows", order(11))];
  const begin = async ({ link }) => {
    const answer = world.passkey.assert(JSON.parse((await post(`${link}/options`)).text), new URL(link).origin);
    return async () => (await post(`${link}/approve`, answer)).status;
  };
  const [finishSigned, finishLate] = [await begin(signed), await begin(late)];
  await agent.ok("list_tables");
  const cut = await now();
  assert.equal(await finishSigned(), 200);
  const key = world.records()[0].passkey;
  const old = await archive(world, "old.jsonl", cut);
  assert.equal(await finishLate(), 409);
  assert.equal((await signed.retry()).value.deleted, 1);
  assert.match(await world.output("audit", "verify", "--key", key), /1 passkey signature/);
  assert.match((await world.command("audit", "verify", "--key", "0".repeat(32))).err, /not one of those pinned/);

  const [first, ...rest] = world.records();
  const { checkpoint } = first;
  const grants = [...checkpoint.grants, { connection: "grant_1", scope: "db:read" }];
  const forged = linesOf([{ ...first, checkpoint: { ...checkpoint, grants } }, ...rest]);
  assert.match((await verify(world, forged)).err, /made another checkpoint/);
  assert.match((await verify(world, old + forged)).err, /not what the records before it say/);
  assert.match((await verify(world, linesOf([{ ...first, checkpoint: undefined }, ...rest]))).err, /removed or moved/);
  assert.match((await verify(world, linesOf([{ ...first, checkpoint: 7 }, ...rest]))).err, /cannot be read/);
  using state = stateOf(world);
  state.prepare("DELETE FROM audit WHERE seq > ?").run(first.seq);
  state.exec(`UPDATE audit SET record = '{"continued":true,' || substr(record, 2)`);
  assert.match((await world.command("audit", "verify")).err, /no `archive` record/);
});

test("`audit archive` overwrites nothing, and moves nothing from a broken chain", async (world) => {
  await (await world.agent()).ok("list_tables");
  const [records, files, config] = [world.records(), filesIn(world), Deno.readTextFileSync(world.configFile)];
  const file = `${world.folder}/old.jsonl`;
  for (
    const [words, why] of [
      [["--before", "0s", world.configFile], /exists already/],
      [["--before", "0s", `${world.folder}/none/old.jsonl`], /Cannot make a file/],
      [["--before", "2020-01-01", file], /nothing to move/],
      [["--before", "teatime", file], /not a time/],
      [["--before", "0s", "--agent", "x", file], /does not apply/],
      [[file], /--before/],
      [["--before", "0s"], /FILE/],
    ]
  ) assert.match((await world.command("audit", "archive", ...words)).err, why);
  assert.deepEqual(world.records(), records);
  using state = stateOf(world);
  state.exec("UPDATE audit SET record = replace(record, 'test agent', 'another') WHERE seq = 3");
  assert.match(
    (await world.command("audit", "archive", "--before", "0s", file)).err,
    /Record 3 is bad.*Nothing was moved/,
  );
  assert.deepEqual([world.records().length, filesIn(world), Deno.readTextFileSync(world.configFile)], [
    records.length,
    files,
    config,
  ]);
});

test("`audit export --after` and `--follow` give each record once, and never skip one in silence", async (world) => {
  const agent = await world.agent();
  const start = await world.output("audit", "export");
  const { seq } = recordsOf(start).at(-1);
  assert.equal(await world.output("audit", "export", "--after", "0"), start);
  assert.equal(await world.output("audit", "export", "--after", `${seq}`), "");
  const feeds = [["--after", `${seq}`], []].map((flags) =>
    world.use(follow(["audit", "export", "--follow", ...flags, "--config", world.configFile]))
  );
  const caughtUp = () => until(() => feeds.every((feed) => feed.lines().at(-1)?.includes(world.records().at(-1).hash)));
  await world.confirmed(agent, "delete_rows", order(10));
  await caughtUp();
  await archive(world, "old.jsonl");
  await agent.ok("list_tables");
  await caughtUp();
  const [fed, whole] = feeds.map((feed) => feed.lines().join("\n"));
  assert.equal(start + fed, whole);
  assert.match((await verify(world, whole)).out, /intact/);
  for (const [after, why] of [[`${seq}`, /in an archive/], ["999", /chain ends at/], ["x", /--after takes/]]) {
    assert.match((await world.command("audit", "export", "--after", after)).err, why);
  }
});
