// Starts a built program and checks an MCP reply, because a build can succeed and yield something else entirely.
import { resolve } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ENV } from "./process.ts";

const command = resolve(Deno.args[0]);
const cwd = Deno.makeTempDirSync();
const client = new Client({ name: "smoke test", version: "1" });
try {
  const transport = new StdioClientTransport({
    command,
    args: ["serve"],
    cwd,
    env: { ...Deno.env.toObject(), ...ENV },
  });
  await client.connect(transport, { timeout: 20_000 });
  const { content: [{ text }] } = await client.callTool({ name: "list_tables", arguments: {} });
  if (!text.startsWith("authorization_required:")) throw new Error(`it answered ${JSON.stringify(text)}`);
  console.log(`${command} answers as the MCP server.`);
} catch (error) {
  console.error(`${command} is not a working server, so do not ship it: ${error.message}`);
  Deno.exitCode = 1;
} finally {
  await client.close();
  Deno.removeSync(cwd, { recursive: true });
}
