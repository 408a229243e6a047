// Settings as people write them either work or are refused by name, before anything is created.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { loadConfig } from "../config.ts";
import { ROOT, run, task } from "./support/process.ts";
import { test } from "./support/world.ts";

const BARE = { prepared: false };

function load(world, text, overrides) {
  Deno.writeTextFileSync(world.configFile, text);
  return loadConfig({ folder: world.folder, ...overrides });
}

test("a config works as editors save it, and its paths resolve beside it", BARE, async (world) => {
  const text =
    "# mine\ndatabase: data.db  \nhide:\nlimits:\n  max_rows: 5\napp_name: the vendor's key\nprivate_key_path: a\npublic_key_path: b\nintrospection_url: c\nscopes: [{name: db:read}]\n";
  const clean = await load(world, text);
  assert.deepEqual([clean.sources[0].database, clean.limits.max_rows, clean.account], [world.database, 5, undefined]);
  assert.deepEqual(await load(world, `\uFEFF---\n${text}\n\n`.replaceAll("\n", "\r\n")), clean);
  assert.equal((await load(world, "# nothing\n")).sources[0].database, `${world.folder}/demo.db`);
});

test("a config that cannot be meant is refused with its cause", BARE, async (world) => {
  for (
    const [text, why] of [
      ["databse: x.db", /no setting "databse". Did you mean "database"/],
      ["limits: {max_row: 5}", /Did you mean "limits.max_rows"/],
      ["max_rows: 5", /Did you mean "limits.max_rows"/],
      ["limits: {max_rows: 0}", /limits.max_rows must be at least 1/],
      ["limits: {query_seconds: ten}", /must be a number/],
      ["state_dir:", /state_dir is empty/],
      ["hide: secret", /hide must be a list/],
      ["hide: [a]\nhide: [b]", /duplicated.*line 2/],
      ["- database", /key: value/],
      ["```yaml\ndatabase: a.db\n```", /code fence.*line 1: ```yaml/],
      ["port: 1\ndatabase:\u00a0a.db\nhide: []", /line 2: database:<no-break space>a.db/],
      ["database:\u00a0a.db", /database:<no-break space>a.db/],
      ["database: 'postgres://a:hush@b/c", /^(?!.*hush).*not valid YAML/s],
      ["database: mysql://a:hush@b/c", /^(?!.*hush).*SQLite path or a postgres/s],
      ["database: mysql+pymysql://a:hush@b/c", /^(?!.*hush).*"mysql\+pymysql:"/s],
      ["database: file:./dev.db", /"file:".*path alone/],
      [`database: "psql 'postgres://a:hush@b/c'"`, /^(?!.*hush).*URL alone/s],
      ["database: host=b password=hush", /^(?!.*hush).*list of keywords/s],
      ["database: ana:hush@b/c", /^(?!.*hush).*no scheme/s],
      ["database: ${DATABASE_URL}", /variable DATABASE_URL/],
      ["database: $DATABASE_URL", /variable DATABASE_URL/],
      ['database: env("DATABASE_URL")', /variable DATABASE_URL/],
      ["database: postgres://a:${DB_PASSWORD}@b/c", /variable DB_PASSWORD/],
      ["{database: 'postgres://a@b/c', same_as: old.db}", /same_as must be the old postgres/],
      ["{database: a.db, owner_role: app}", /owner_role is for PostgreSQL/],
      ["{same_as: 'postgres://a@b/c', sources: {a: {database: a.db}}}", /Put it in that source/],
      ["statistics: maybe", /true or false/],
      ["trusted: masked", /trusted must be a list/],
      ["scopes: [db:root]", /must be one of db:read/],
      ["sources: {a: {database: a.db, onyl: [x]}}", /Did you mean "sources.a.only"/],
      ["{database: a.db, sources: {a: {database: a.db}}}", /takes no `database`/],
      ["{approvers: [ana], approvals: 2}", /more than there are approvers/],
      ["http: {url: 'http://db.example.com'}", /http.url must be an https URL/],
      ["d\0a\0", /not UTF-8/],
      ["#".repeat(1_000_001), /over 1 MB/],
      ["app_id: app_1", /paste your AgentAdmit API key/],
      ["api_key:", /paste your AgentAdmit app id.*API key/],
      ["api_key: 'aa_test_hush", /^(?!.*hush).*not valid YAML/s],
      ["agentadmit_api_url: http://example.com", /must be an https URL/],
      [Deno.readTextFileSync(`${ROOT}agentadmit.example.yaml`), /paste your AgentAdmit app id/],
    ]
  ) await assert.rejects(load(world, text), why);
});

test("a source takes the settings that fit its engine, and `same_as` holds for one database", BARE, async (world) => {
  const { sources } = await load(
    world,
    "{owner_role: app, statistics: true, trusted: [v], sources: {a: {database: a$1.db}, b: {database: 'postgres://a@b/c', statistics: false}}}",
  );
  assert.deepEqual(sources.map(({ ownerRole, statistics, trusted }) => [ownerRole, statistics, trusted]), [
    [undefined, undefined, ["v"]],
    ["app", false, ["v"]],
  ]);
  const sameAs = async (database) =>
    (await load(world, "{database: 'postgres://a@new/c', same_as: 'postgres://a:hush@old/c'}", { database }))
      .sources[0].sameAs;
  assert.equal(await sameAs("postgres://a:hush@new/c"), "postgres://a@old:5432/c");
  assert.equal(await sameAs("postgres://a@other/c"), undefined);
});

test("no command repeats a password that was typed in the wrong place", BARE, async (world) => {
  const typed = [
    ["doctor", "--db", "mysql://a:hush@b/c"],
    ["serve", "--db", "host=b password=hush"],
    ["seed", "postgres://a:hush@b/c"],
    ["seed", "--config", "postgres://a:hush@b/c"],
    ["serve", "--db", "postgres://a@b/c?password=hush&sslmode=maybe"],
  ];
  for (const { code, out, err } of await Promise.all(typed.map((words) => task([...words, "--dir", world.folder])))) {
    assert.equal(code, 1);
    assert.doesNotMatch(out + err, /hush/);
  }
});

test("a config with the other YAML ending is not passed over in silence", BARE, async (world) => {
  Deno.renameSync(world.configFile, `${world.folder}/agentadmit.yml`);
  await assert.rejects(world.config(), /Rename .*agentadmit.yml/);
});

test("flags beat the environment, which beats the file", BARE, async (world) => {
  const seeded = async (flags, env) =>
    /(\w+)\.db/.exec((await task(["seed", ...flags], { cwd: world.folder, env })).out)[1];
  const env = { AGENTADMIT_CONFIG: "agentadmit.yaml", DEMO_DB_PATH: "variable.db" };
  assert.equal(await world.unchanged(() => seeded([], { ...env, DEMO_DB_PATH: "" })), "data");
  assert.equal(await seeded([], env), "variable");
  assert.equal(await seeded(["--db", "flag.db"], env), "flag");
  assert.ok(existsSync(`${world.folder}/flag.db`));
  const { account, user } = await load(world, "{app_id: app_1, api_key: aa_test_a, user_id: a}", {
    apiKey: "aa_test_b",
    user: "b",
  });
  assert.deepEqual([account.apiKey, user], ["aa_test_b", "b"]);
});

test(
  "a database that cannot be served stops the start, by its full path, and nothing is created",
  BARE,
  async (world) => {
    const [command, ...args] = await world.launch();
    Deno.writeTextFileSync(`${world.folder}/notes.txt`, "Not a database. ".repeat(100));
    for (
      const [settings, why] of [
        [{ database: "dta.db" }, /no such file/],
        [{ database: "notes.txt" }, /not a database/],
        [{ database: "data.db", hide: ["u.emial"] }, /hide names "u.emial".*Did you mean "u.email"/],
      ]
    ) {
      world.configure(settings);
      const { code, out, err } = await run(command, args, { cwd: "/" });
      assert.deepEqual([code, out], [1, ""]);
      assert.match(err, why);
      assert.ok(err.startsWith(`Cannot serve ${world.folder}/${settings.database}: `), err);
      assert.equal([...Deno.readDirSync(world.folder)].length, 3);
    }
  },
);

test("the state file is never served, under any name", async (world) => {
  Deno.symlinkSync(`${world.stateDir}/state.db`, `${world.folder}/innocent.db`);
  assert.match((await world.command("connect", "--db", `${world.folder}/innocent.db`)).err, /own state file/);
});

test("a database with an odd name, behind a link, is served", async (world) => {
  const odd = `${world.folder}/注文, 100% #1?.db`;
  Deno.renameSync(world.database, odd);
  Deno.symlinkSync(odd, world.database);
  await (await world.grant(await world.spawn())).ok("insert_row", { table: "u", data: {} });
  assert.equal(world.records().at(-1).database, odd);
});
