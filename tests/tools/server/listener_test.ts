import assert from "node:assert/strict";
import { listen } from "../../../tools/server/listener.ts";
import { until } from "../../support/process.ts";

Deno.test("an event stream is sent as it comes, and is cancelled when its client hangs up", async () => {
  const streams = [];
  const [server] = await listen({ hosts: ["127.0.0.1"], port: 0 }, ({ signal }) => {
    const body = new ReadableStream({
      start(controller) {
        controller.enqueue(new TextEncoder().encode("data: 1\n\n"));
        streams.push({ controller, signal });
      },
      cancel: () => void (streams.at(-1).isCancelled = true),
    });
    return Promise.resolve(new Response(body, { headers: { "content-type": "text/event-stream" } }));
  });
  using stack = new DisposableStack();
  stack.defer(() => server.close().closeAllConnections());
  const open = async (signal) => {
    const events = (await fetch(`http://127.0.0.1:${server.address().port}/`, { signal })).body.getReader();
    assert.equal(new TextDecoder().decode((await events.read()).value), "data: 1\n\n");
    return events;
  };
  const whole = await open();
  streams[0].controller.close();
  assert.ok((await whole.read()).done);
  const hangUp = new AbortController();
  await open(hangUp.signal);
  hangUp.abort();
  await until(() => streams[1].isCancelled);
  assert.deepEqual(streams.map(({ signal }) => signal.aborted), [false, true]);
});
