// A tool can ask of the database only what its scope allows: in the types, at the gate, and in the engine.
import assert from "node:assert/strict";
import { scopesNeededBy } from "../../auth/scopes.ts";
import { TOOLS } from "../../tools/mcp/catalog.ts";
import { defineTool } from "../../tools/tool.ts";
import { ROOT, run } from "../support/process.ts";
import { test } from "../support/world.ts";

const DELETE = { statements: [{ kind: "delete", table: "o", where: "1", params: [] }] };

test("a tool declared with db:read is handed nothing that writes, whatever its grant holds", async (world) => {
  const { gate, token } = await world.agent();
  const caller = { token, tokenIn: "arguments", client: "test", signal: new AbortController().signal };
  const handed = {};
  for (const scope of ["db:read", "db:write"]) {
    const run = (permit) => Promise.resolve({ ok: true, value: handed[scope] = Object.keys(permit) });
    await gate.pass(caller, {
      tool: "rogue",
      action: defineTool({ scope, action: () => ({ summary: "", run }) }).action({}),
    });
  }
  assert.deepEqual(handed, { "db:read": ["list", "describe", "query", "changes", "requests"], "db:write": ["insert"] });
  // What a tool returns cannot raise its scope.
  const posing = defineTool({ scope: "db:read", action: () => ({ scope: "db:delete", proposal: DELETE }) });
  assert.equal(
    (await world.unchanged(() => gate.pass(caller, { tool: "rogue", action: posing.action({}) }))).code,
    "internal_error",
  );
});

test("the engine refuses a job that its access does not cover", async (world) => {
  const { database } = (await world.connect()).gate.setup;
  const as = (scope) => ({ access: { scopes: [scope], hide: [] }, signal: new AbortController().signal });
  const hooks = { intend() {} };
  const answers = await world.unchanged(async () => [
    await database.rehearse(DELETE, as("db:read"), () => {}),
    await database.apply(DELETE, as("db:write"), hooks),
    await database.insert({ table: "u", columns: [], rows: [[]] }, as("db:read"), hooks),
    await database.query({ sql: "SELECT 1", params: [], offset: 0 }, as("db:write")),
  ]);
  assert.deepEqual(answers.map(({ code }) => code), Array(4).fill("insufficient_scope"));
});

test("a read tool that tries to write does not compile", { prepared: false }, async (world) => {
  const file = `${world.folder}/rogue.ts`;
  Deno.writeTextFileSync(
    file,
    `import { defineTool } from ${JSON.stringify(new URL("../../tools/tool.ts", import.meta.url))};
    defineTool({ name: "", title: "", description: "", scope: "db:read", input: {}, output: {},
      action: () => ({ summary: "", run: (permit) => permit.insert({ table: "u", columns: [], rows: [] }) }) });`,
  );
  const { err } = await run(Deno.execPath(), ["check", "--config", `${ROOT}deno.json`, file]);
  assert.match(err, /Property 'insert' does not exist/);
});

Deno.test("the verifier knows the scopes that each tool declares", () => {
  for (const tool of TOOLS) {
    const { scope, alsoNeeds = [] } = tool.action({
      table: "",
      data: {},
      columns: [],
      rows: [],
      sql: "",
      statements: [],
    });
    assert.deepEqual(scopesNeededBy(tool.name), [scope, ...alsoNeeds], tool.name);
  }
});
