// The gate's invariants, and the transport's own limits, over HTTP.
import assert from "node:assert/strict";
import { until } from "../../support/process.ts";
import { MCP_HEADERS, read, Service } from "../../support/service.ts";
import { contract, ENDLESS, test } from "../../support/world.ts";

const order = (id) => ({ table: "o", where: `id = ${id}` });
const codeOf = ({ body }) => body.result.content[0].text.split(":")[0];

contract("the invariants hold over HTTP", async (world, { step }) => {
  const service = await Service.start(world, { limits: { query_seconds: 1, max_rows: 2 } });
  const person = await service.signIn();
  const refusedFor = (agent) => (...call) => world.unchanged(() => agent.refused(...call));

  for (const generation of [1, 2]) {
    const tokens = await service.grant();
    const agent = await service.agent(tokens, { generation });
    const refused = refusedFor(agent);
    const id = generation * 100;
    const about = (title, body) => step(`generation ${generation}: ${title}`, body);
    const approved = async (tool, args) => {
      const asked = await world.unchanged(() => agent.ask(tool, args));
      assert.equal((await person.approve(asked)).status, 200);
      return asked;
    };
    await agent.ok("insert_rows", { table: "o", columns: ["id", "name"], rows: [0, 1, 2].map((i) => [id + i, "lid"]) });

    await about("no tool takes or returns a token", async () => {
      assert.doesNotMatch(JSON.stringify([await agent.client.listTools(), agent.client.getInstructions()]), /_token/);
      await refused("invalid_arguments", "list_tables", { agentadmit_token: "x" });
      assert.doesNotMatch((await agent.call("list_tables")).text, /token"|ddm_/);
    });

    await about("a scope allows only what it says", async () => {
      const reader = await service.agent(await service.grant({ scopes: ["db:read"] }), { generation });
      await refusedFor(reader)("insufficient_scope", "insert_row", { table: "o", data: { id: 9 } }, /reconnect/);
      await refusedFor(reader)("insufficient_scope", "delete_rows", order(id));
      assert.ok((await world.unchanged(() => agent.call("run_query", { sql: "DELETE FROM o RETURNING id" }))).code);
      assert.ok((await world.unchanged(() => agent.call("insert_row", { table: "o", data: { id } }))).code);
    });

    await about("a confirmation runs its own call, once, and can be undone", async () => {
      const asked = await approved("delete_rows", order(id));
      const other = await service.agent(await service.grant(), { generation });
      await refusedFor(other)("confirmation_required", "delete_rows", {
        ...order(id),
        action_attestation_id: asked.attestation,
      });
      assert.equal((await world.unchanged(() => asked.retry(order(id + 1)))).code, "confirmation_required");
      const before = await world.dump();
      const done = (await Promise.all([asked.retry(), asked.retry()])).filter(({ value }) => value);
      assert.deepEqual(done.map(({ value }) => value.deleted), [1]);
      assert.deepEqual(await world.column(`SELECT id FROM o WHERE id = ${id}`), []);
      assert.ok((await (await approved("undo", { undo_id: done[0].value.undo_id })).retry()).value);
      assert.deepEqual(await world.dump(), before);
    });

    await about("only what was confirmed is committed", async () => {
      const asked = await approved("delete_rows", { table: "o", where: `id BETWEEN ${id + 2} AND ${id + 9}` });
      await world.exec(`INSERT INTO o VALUES (${id + 3}, NULL, 'late')`);
      assert.equal((await world.unchanged(() => asked.retry())).code, "confirmation_required");
    });

    await about("a decline is final", async () => {
      await person.decline(await agent.ask("delete_rows", order(id + 1)));
      const { link } = await refused("confirmation_declined", "delete_rows", {
        table: "o",
        where: `id IN (${id + 1})`,
      });
      assert.equal(link, undefined);
    });

    await about("a call is bounded in time and rows", async () => {
      assert.equal((await agent.rows("SELECT id FROM o")).length, 2);
      await agent.refused("timeout", "run_query", { sql: ENDLESS });
    });

    await about("a revocation holds from the next request on, also for what was confirmed", async () => {
      const asked = await approved("delete_rows", order(id));
      assert.equal((await person.console("revoke", { id: tokens.id })).status, 200);
      await world.unchanged(() => assert.rejects(asked.retry()));
      assert.equal((await service.rpc(tokens, { id: 1, method: "tools/list" })).status, 401);
    });
  }

  await step("a 2026 client shows the link itself, and its call finishes once the human has confirmed", async () => {
    const agent = await service.agent(await service.grant(), {
      generation: 2,
      capabilities: { elicitation: { url: {} } },
    });
    agent.client.setRequestHandler("elicitation/create", async ({ params }) => {
      await person.approve({ link: params.url });
      return { action: "accept" };
    });
    assert.equal((await agent.ok("delete_rows", order(10))).deleted, 1);
  });

  await step("every change is on record, with who granted and confirmed it, and no stored value", async () => {
    const changes = world.records().filter(({ event, confirmed_by }) => event === "call" && confirmed_by);
    assert.deepEqual(changes.map(({ tool }) => tool), ["delete_rows", "undo", "delete_rows", "undo", "delete_rows"]);
    for (const { granted_by, confirmed_by } of changes) {
      assert.deepEqual([granted_by, confirmed_by], ["owner", ["owner"]]);
    }
    assert.doesNotMatch(JSON.stringify(world.records()) + service.log, /kettle|a@x\.test|ddm_/);
    await world.output("audit", "verify");
  });
});

test("the HTTP transport", async (world, { step }) => {
  const service = await Service.start(world, { limits: { query_seconds: 600 } });
  /** A call limit makes the state file count each call as it is let through. */
  const counted = () => service.grant({ ceiling: "1000" });
  const started = ({ id }, count) =>
    until(() => service.sql("SELECT calls FROM grants WHERE id = ?", id)[0].calls >= count);
  const verdicts = ({ id }) =>
    world.records().filter(({ event, connection }) => event === "call" && connection === id).map(({ verdict }) =>
      verdict
    );
  const cancel = (tokens, requestId, headers) =>
    service.rpc(tokens, { method: "notifications/cancelled", params: { requestId } }, headers);
  const endless = (tokens, options) => service.call(tokens, "run_query", { sql: ENDLESS }, options);

  await step("a malformed, batched or oversized message runs nothing", async () => {
    const tokens = await counted();
    const params = { name: "insert_row", arguments: { table: "o", data: { name: "x" } } };
    const insert = { jsonrpc: "2.0", id: 1, method: "tools/call", params };
    const huge = JSON.stringify(insert) + " ".repeat(4_000_000);
    await world.unchanged(async () => {
      for (const body of ["", "{", "null", "{}", JSON.stringify([insert])]) {
        assert.equal((await service.rpc(tokens, body)).status, 400, body);
      }
      assert.equal((await service.rpc(tokens, insert, { "content-type": "text/plain" })).status, 415);
      const listing = { method: "tools/call", params: { name: "list_tables" }, id: 1 };
      for (
        const [headers, status] of [[{ "content-type": "text/plain" }, 415], [{ accept: "text/html" }, 406]]
      ) {
        assert.equal(
          (await service.rpc(tokens, listing, { "mcp-protocol-version": "2025-11-25", ...headers })).status,
          status,
        );
      }
      assert.equal((await service.rpc(tokens, insert, { "mcp-protocol-version": "1999-01-01" })).status, 400);
      const headers = { ...MCP_HEADERS, authorization: `Bearer ${tokens.access_token}` };
      assert.equal((await service.get("/mcp", headers)).status, 405);
      for (const body of [huge, new Blob([huge]).stream()]) {
        assert.equal((await read(fetch(`${service.origin}/mcp`, { method: "POST", headers, body }))).status, 413);
      }
    });
    assert.deepEqual(verdicts(tokens), []);
    const rows = Array(2000).fill(["x".repeat(500)]);
    await (await service.agent(tokens)).ok("insert_rows", { table: "secret", columns: ["token"], rows });
  });

  await step("any Accept that takes JSON will do, and so will a slash at the end of the path", async () => {
    const tokens = { ...await service.grant(), path: "/mcp/" };
    for (const accept of ["*/*", "application/json", "text/html, application/*;q=0.5", ""]) {
      assert.ok((await service.rpc(tokens, { id: 1, method: "tools/list" }, { accept })).body.result.tools, accept);
    }
    for (const generation of [1, 2]) await (await service.agent(tokens, { generation })).ok("list_tables");
    const { headers } = await service.json("/mcp/", {});
    const { body } = await service.get(/resource_metadata="(.+?)"/.exec(headers.get("www-authenticate"))[1]);
    assert.ok((await service.authorize({ resource: body.resource })).ticket);
  });

  await step("a request that never ends is cut off, and its grant goes on", async () => {
    const tokens = await service.grant();
    const { host, port } = new URL(service.origin);
    const raw = async (text) => {
      const socket = await Deno.connect({ hostname: "127.0.0.1", port: Number(port) });
      await socket.write(new TextEncoder().encode(text));
      // This resolves only when the server closes the connection.
      return (await new Response(socket.readable).text()).split(" ")[1];
    };
    const head = (path) =>
      `POST ${path} HTTP/1.1\r\nhost: ${host}\r\nauthorization: Bearer ${tokens.access_token}\r\ncontent-type: application/json\r\n`;
    const large = ["content-length: 20000\r\n\r\n{", "transfer-encoding: chunked\r\n\r\n1\r\n{\r\n"];
    const statuses = Promise.all([
      ...Array.from({ length: 64 }, (_, i) => head("/mcp") + large[i % 2]),
      ...["/token", "/register", "/authorize/wait", "/sign-out"].map((path) => head(path) + large[1]),
      ...["", head("/mcp"), `${head("/mcp")}content-length: 100\r\n\r\n{`],
    ].map(raw));
    await until(async () => (await service.call(tokens, "list_tables")).status === 429);
    assert.deepEqual(new Set(await statuses), new Set(["408"]));
    await until(() => service.isLive(tokens));
    for (const start of [`GET /console HTTP/1.1\r\nhost: a@${host}`, `GET * HTTP/1.1\r\nhost: ${host}`]) {
      assert.equal(await raw(`${start}\r\nconnection: close\r\n\r\n`), "400");
    }
    assert.doesNotMatch(service.log, /"event":"fault"|Error/);
  });

  await step("a closed connection cancels its call", async () => {
    const [tokens, abort] = [await counted(), new AbortController()];
    const call = assert.rejects(endless(tokens, { signal: abort.signal }));
    await started(tokens, 1);
    abort.abort();
    await call;
    await until(() => verdicts(tokens).includes("cancelled"));
  });

  await step("both official clients can cancel a call", async () => {
    for (const generation of [1, 2]) {
      const [tokens, abort] = [await counted(), new AbortController()];
      const { client } = await service.agent(tokens, { generation });
      const options = generation === 1 ? [undefined, { signal: abort.signal }] : [{ signal: abort.signal }];
      const call = assert.rejects(client.callTool({ name: "run_query", arguments: { sql: ENDLESS } }, ...options));
      await started(tokens, 1);
      abort.abort();
      await call;
      await until(() => verdicts(tokens).includes("cancelled"));
    }
  });

  await step("a cancellation reaches no call of another grant or another chat", async () => {
    const [tokens, stranger, chat] = [await counted(), await counted(), { "mcp-session-id": "a" }];
    using db = world.open();
    db.exec("BEGIN IMMEDIATE");
    const call = service.call(tokens, "insert_row", { table: "o", data: { id: 77 } }, { headers: chat });
    await started(tokens, 1);
    await cancel(stranger, 1, chat);
    await cancel(tokens, 1, { "mcp-session-id": "b" });
    await cancel(tokens, 2, chat);
    db.exec("ROLLBACK");
    assert.equal((await call).body.result.structuredContent.inserted, 1);
  });

  await step("a busy grant gets 429, can still cancel, and starves no other", async () => {
    const [busy, other] = [await counted(), await counted()];
    const calls = Array.from({ length: 65 }, (_, id) => endless(busy, { id }));
    const { status, headers } = await Promise.race(calls);
    assert.deepEqual([status, headers.get("retry-after")], [429, "1"]);
    assert.ok(await service.isLive(other));
    for (let id = calls.length; id--;) assert.equal((await cancel(busy, id)).status, 202);
    const answered = (await Promise.all(calls)).filter(({ status }) => status === 200);
    assert.deepEqual(answered.map(codeOf), Array(64).fill("cancelled"));
    assert.ok(await service.isLive(busy));
  });

  await step("nothing runs once the state file is gone, and /healthz says so", async () => {
    const tokens = await service.grant();
    assert.deepEqual(service.failures().filter(({ level }) => level === "error"), []);
    Deno.removeSync(world.stateDir, { recursive: true });
    assert.equal((await service.get("/healthz")).status, 503);
    const reply = await world.unchanged(() => service.call(tokens, "insert_row", { table: "o", data: { id: 78 } }));
    assert.equal(codeOf(reply), "audit_unavailable");
  });
});
