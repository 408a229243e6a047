// An MCP client that keeps its token, and reads refusals as an agent would.
import assert from "node:assert/strict";

export class Agent {
  token;

  constructor(client) {
    this.client = client;
  }

  /** Resolves to `{value}` or to `{code, link, token, attestation}`, with the reply's `text` either way. */
  async call(name, args = {}, options) {
    const request = { name, arguments: { agentadmit_token: this.token, ...args } };
    const { content: [{ text }], structuredContent: value, isError } = await this.client.callTool(
      request,
      undefined,
      options,
    );
    if (!isError) {
      assert.deepEqual(JSON.parse(text), JSON.parse(JSON.stringify(value)));
      this.token = value.access_token ?? this.token;
      return { value: JSON.parse(text), text };
    }
    assert.equal(value, undefined);
    const find = (pattern) => pattern.exec(text)?.[1];
    this.token = find(/From now on send agentadmit_token="(.+?)"/) ?? this.token;
    return {
      text,
      code: find(/^(\w+): /),
      link: find(/(https?:\/\/\S+)/),
      token: find(/agentadmit_token="(.+?)"/),
      attestation: find(/action_attestation_id="(.+?)"/),
      summary: find(/exactly this:\n(.*)/),
    };
  }

  async ok(name, args) {
    const { value, text } = await this.call(name, args);
    assert.ok(value, text);
    return value;
  }

  async refused(code, name, args, pattern = /./) {
    const reply = await this.call(name, args);
    assert.equal(reply.code, code, reply.text);
    assert.match(reply.text, pattern);
    return reply;
  }

  async rows(sql, params) {
    return (await this.ok("run_query", { sql, params })).rows;
  }

  /** Makes a destructive call that must reach the human. `retry` repeats it with its attestation. */
  async ask(name, args) {
    const reply = await this.refused("confirmation_required", name, args);
    return {
      ...reply,
      retry: (changes) => this.call(name, { ...args, action_attestation_id: reply.attestation, ...changes }),
    };
  }
}
