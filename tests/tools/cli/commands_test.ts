// Setting up and checking, through the tasks that a new user types.
import assert from "node:assert/strict";
import { COMMANDS } from "../../../tools/cli/table.ts";
import { PROGRAM, run, task } from "../../support/process.ts";
import { test, testBoth } from "../../support/world.ts";

const program = (...words) => run(PROGRAM.executable, ["run", "--no-prompt", PROGRAM.entry, ...words]);

Deno.test("--help and --version need no permission, and a slip names the right word", async () => {
  assert.match((await program("--version")).out, /^demo-database-mcp \d+\.\d+\.\d+\n$/);
  const { out } = await program("--help");
  for (const name of Object.keys(COMMANDS)) {
    assert.match(out, new RegExp(`^  ${name} `, "m"));
    assert.match(
      (await task([name, "--help"])).out,
      new RegExp(`Usage: demo-database-mcp ${name} .*--config FILE.*--db FILE`, "s"),
    );
  }
  for (
    const [words, why] of [[["enrol"], /mean "enroll"/], [["seed", "--bd"], /--bd.*seed --help/], [
      ["seed", "x"],
      /not take/,
    ]]
  ) {
    const { code, err } = await program(...words);
    assert.equal(code, 1);
    assert.match(err, why);
  }
});

testBoth("the entry that `connect` prints works from any folder, and holds no secret", async (world) => {
  const { mcpServers: { "demo-database": entry } } = JSON.parse(await world.output("connect", "--json"));
  await (await world.grant(await world.spawn(entry))).ok("list_tables");
  assert.deepEqual(entry.args.filter((arg) => /^(-A|--allow-\w+)$/.test(arg)), []);
  const { out: text } = await task(["connect", "--config", world.configFile], { env: { LD_LIBRARY_PATH: "/opt/lib" } });
  assert.match(text, /Claude Desktop.*Cursor.*VS Code.*"type": "stdio"/s);
  assert.doesNotMatch(text, /aa_test|agentadmit\.com/);
  const [, line] = /^claude mcp add demo-database --scope user -- (.*)/m.exec(text);
  await (await world.grant(await world.spawn({ command: "sh", args: ["-c", line] }))).ok("list_tables");
});

test("with no config at all, demo.db is made and served", async (world) => {
  Deno.removeSync(world.configFile);
  const { mcpServers } = JSON.parse((await task(["connect", "--json", "--dir", world.folder])).out);
  const agent = await world.grant(await world.spawn(mcpServers["demo-database"]));
  assert.deepEqual((await agent.ok("list_tables")).tables.map(({ name }) => name), ["customers", "orders"]);
});

testBoth("`doctor` passes a sound set-up and shows each process's permissions", async (world) => {
  const report = await world.output("doctor");
  assert.equal(report.match(/^ok /gm).length, 5);
  assert.match(report, /gate +net .*\n +keeper +run deno\n +engine +read database, write database\n/);
});

test("`doctor` names the fix for each failure", { prepared: false }, async (world) => {
  world.configure({ database: "gone.db" });
  await world.output("grants");
  Deno.chmodSync(`${world.stateDir}/state.db`, 0o644);
  const { code, out } = await world.command("doctor");
  assert.equal(code, 1);
  assert.match(out, /FAIL +database .*--db.*\nFAIL +state .*chmod 600.*\nFAIL +authority .*`enroll`/);
});

test(
  "`doctor` and `register-scopes` report a wrong API key without printing it",
  { authority: "hosted" },
  async (world) => {
    world.configure({ api_key: "aa_test_wrong" });
    for (const command of ["doctor", "register-scopes"]) {
      const { code, out, err } = await world.command(command);
      assert.equal(code, 1);
      assert.match(out + err, /^(?!.*aa_test_wrong).*401.*api_key/s);
    }
  },
);

Deno.test("the demo tells the whole story, and says that its human is simulated", async () => {
  const { code, out, err } = await task(["demo"]);
  assert.equal(code, 0, err);
  assert.match(
    out,
    /simulated passkey.*insufficient_scope.*confirmation_declined.*"deleted":1.*\[3,2,3850\].*Undoes undo_.*\[3,2,3500\].*not_authorized.*intact/s,
  );
});
