// Each client goes as far as it can with no account and no model. A trial resolves to how far that was.
import assert from "node:assert/strict";
import { ALL } from "../support/world.ts";
import { FOLDER } from "./desk.ts";

const QUERY = "SELECT name FROM u WHERE id = 1";

async function claudeCode(desk) {
  await desk.type(desk.entryFor("Claude Code"));
  if (desk.service) await desk.type("claude mcp login demo-database", { signsIn: true });
  assert.match(await desk.type("claude mcp list"), /demo-database.*Connected/s);
  return desk.service ? "signs in and connects" : "connects";
}

async function codex(desk) {
  await desk.type(desk.entryFor("Codex"), { signsIn: Boolean(desk.service) });
  assert.match(await desk.type("codex mcp list"), desk.service ? /demo-database.*OAuth/ : /demo-database.*enabled/);
  return desk.service ? "signs in" : "takes the entry";
}

async function opencode(desk) {
  desk.write("opencode.json", desk.entryFor("opencode"));
  if (desk.service) await desk.type("opencode mcp auth demo-database", { signsIn: true });
  assert.match(await desk.type("opencode mcp list"), /demo-database connected/);
  return desk.service ? "signs in and connects" : "connects";
}

/** Its own sign-in is a command of the chat, so it is given a token. */
async function gemini(desk) {
  const settings = JSON.parse(desk.entryFor("Gemini CLI"));
  const { access_token } = await desk.service?.grant() ?? {};
  if (access_token) settings.mcpServers["demo-database"].headers = { Authorization: `Bearer ${access_token}` };
  desk.write(".gemini/settings.json", settings);
  desk.write(".gemini/trustedFolders.json", { [desk.home]: "TRUST_FOLDER" });
  assert.match(await desk.type("gemini mcp list"), /demo-database.*- Connected/s);
  return desk.service ? "connects with a bearer token" : "connects";
}

async function inspector(desk) {
  const { world, service } = desk;
  desk.write("mcp.json", await world.output("connect", "--json"));
  const call = "mcp-inspector --cli --config mcp.json --server demo-database --method tools/call " +
    `--tool-name run_query --tool-arg 'sql=${QUERY}'`;
  if (service) {
    assert.match(await desk.type(call, { signsIn: true }), /Ada/);
    return "signs in and calls a tool";
  }
  // It exits with an error for a refusal.
  const refusal = await desk.type(`${call} || true`);
  const [, grant, token] = /(\/grant\/\w+).*agentadmit_token=\\"(\w+)/s.exec(refusal) ?? assert.fail(refusal);
  // The server that made the link ended with that call, so another one serves its page.
  const { link } = await (await world.connect()).refused("authorization_required", "list_tables");
  await world.passkey.approve(new URL(grant, link).href, { scopes: ALL, duration: "1h" });
  assert.match(await desk.type(`${call} agentadmit_token=${token}`), /Ada/);
  return "is granted access and calls a tool";
}

/** The official SDK's client stands in for Claude Desktop, and starts the entry where npx finds the package. */
async function mcpRemote(desk) {
  const { world, env } = desk;
  const entry = JSON.parse(desk.entryFor("Claude Desktop")).mcpServers["demo-database"];
  const [agent] = await Promise.all([world.spawn({ ...entry, env, cwd: FOLDER }), desk.approve(() => world.log)]);
  assert.deepEqual(await agent.rows(QUERY), [["Ada"]]);
  const asked = await agent.ask("delete_rows", { table: "o", where: "id = 10" });
  await (await desk.service.signIn()).approve(asked);
  assert.equal((await asked.retry()).value.deleted, 1);
  return "signs in, reads, and makes a confirmed change";
}

const both = (trial) => ({ stdio: trial, http: trial });

export const CLIENTS = {
  "claude": { npm: "@anthropic-ai/claude-code@2.1.358", ...both(claudeCode) },
  "codex": { npm: "@openai/codex@0.177.3", ...both(codex) },
  "opencode": { npm: "opencode-ai@1.19.5", ...both(opencode) },
  "gemini": { npm: "@google/gemini-cli@0.72.0", ...both(gemini) },
  "inspector": { npm: "@modelcontextprotocol/inspector@2.19.0", ...both(inspector) },
  "mcp-remote": { npm: "mcp-remote@0.18.3", http: mcpRemote },
};
