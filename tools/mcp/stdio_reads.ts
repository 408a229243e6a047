import { isJSONRPCNotification, type Server } from "@modelcontextprotocol/server";
import type { Gate } from "../../auth/gate/gate.ts";
import { answerRead, asPlainRead } from "./plain_read.ts";

/** The plain reads that are under way on stdio. */
export class StdioReads {
  /** Set if the client speaks a protocol that has them. */
  server?: Server;
  readonly #underWay = new Set<{ id: unknown; abort: AbortController }>();
  /** Messages that the SDK may not have passed on yet, which no read must overtake. */
  #ahead = 0;

  constructor(private readonly gate: Gate, private readonly send: (response: object) => void) {}

  /** Returns false if the message is for the SDK. */
  take(message: unknown): boolean {
    if (!this.server) return false;
    const client = this.server.getClientVersion();
    const read = asPlainRead(message);
    if (read && client && this.#ahead === 0) {
      const call = { id: read.id, abort: new AbortController() };
      const { signal } = call.abort;
      this.#underWay.add(call);
      answerRead(this.gate, { client: client.name, signal }, read).then((response) => {
        this.#underWay.delete(call);
        if (!signal.aborted) this.send(response);
      });
      return true;
    }
    if (isJSONRPCNotification(message) && message.method === "notifications/cancelled") {
      for (const { id, abort } of this.#underWay) if (id === message.params?.requestId) abort.abort();
    }
    if (read) return false;
    this.#ahead++;
    setTimeout(() => this.#ahead--);
    return false;
  }

  cancelAll(): void {
    for (const { abort } of this.#underWay) abort.abort();
  }
}
