/**
 * Most calls are reads, and the SDK parses each message many times over, on HTTP in a new server each time. Up to
 * 2025-11-25 a read needs nothing from the protocol but its id, so the transports hand it to the gate themselves.
 * Every other message is the SDK's, and so is anything malformed.
 */
import * as z from "zod";
import type { Gate } from "../../auth/gate/gate.ts";
import { callTool, type Sender } from "./call.ts";
import { TOOLS } from "./catalog.ts";

const PLAIN_READ = z.strictObject({
  jsonrpc: z.literal("2.0"),
  id: z.union([z.int(), z.string()]),
  method: z.literal("tools/call"),
  params: z.strictObject({
    name: z.enum(TOOLS.filter(({ scope }) => scope === "db:read").map(({ name }) => name)),
    arguments: z.record(z.string(), z.unknown()).optional(),
    // A key under the protocol's own prefix can change what the call means.
    _meta: z.record(z.string().regex(/^(?!io\.modelcontextprotocol\/)/), z.unknown()).optional(),
  }),
});

export type PlainRead = z.infer<typeof PLAIN_READ>;

export function asPlainRead(message: unknown): PlainRead | undefined {
  return PLAIN_READ.safeParse(message).data;
}

/** Resolves to the JSON-RPC response. */
export async function answerRead(gate: Gate, sender: Sender, { id, params }: PlainRead): Promise<object> {
  return { jsonrpc: "2.0", id, result: await callTool(gate, sender, params) };
}
