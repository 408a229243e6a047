/** MCP on standard input and output. Unlike the SDK's transport, it bounds a message and answers a malformed one. */
import { setTimeout as sleep } from "node:timers/promises";
import {
  isJSONRPCErrorResponse,
  isJSONRPCNotification,
  isJSONRPCRequest,
  isJSONRPCResultResponse,
  type JSONRPCMessage,
  type Transport,
} from "@modelcontextprotocol/server";
import { serveStdio as serveConnection } from "@modelcontextprotocol/server/stdio";
import type { Gate } from "../../auth/gate/gate.ts";
import { collectEvery } from "../../db/runtime/heap.ts";
import { readStdin, writeStdout } from "../../db/runtime/lines.ts";
import { createServer, MAX_MESSAGE_LENGTH } from "./server.ts";

/** Calls that were piped in just before the end of input get this long to finish. */
const GRACE_MS = 100;

const KINDS = [isJSONRPCRequest, isJSONRPCNotification, isJSONRPCResultResponse, isJSONRPCErrorResponse];

function send(message: object): void {
  try {
    writeStdout(JSON.stringify(message) + "\n");
  } catch (error) {
    // The client has gone. The end of its input follows, and stops the server in good order.
    if (!(error instanceof Deno.errors.BrokenPipe)) throw error;
  }
}

function reject(id: unknown, code: number, message: string): void {
  send({ jsonrpc: "2.0", id: typeof id === "string" || typeof id === "number" ? id : null, error: { code, message } });
}

function receive(deliver: (message: JSONRPCMessage) => void, line: string, cut: boolean): void {
  if (cut) {
    // Only the two ends of the line were kept. Clients put the id before the parameters or after them.
    const id = /^[^[]*?"id":\s*(\d+|"[\w-]*")(?=.*"params")|"id":\s*(\d+|"[\w-]*")[^{}]*\}\s*$/.exec(line);
    const message =
      `invalid_arguments: The message is over ${MAX_MESSAGE_LENGTH} characters, so nothing ran. Send less.`;
    return reject(id && JSON.parse(id[1] ?? id[2]!), -32600, message);
  }
  if (!line.trim()) return;
  let message;
  try {
    message = JSON.parse(line);
  } catch {
    return reject(null, -32700, "The line is not JSON. Send one JSON-RPC message on each line.");
  }
  if (KINDS.some((isKind) => isKind(message))) deliver(message);
  else if (!message?.result && !message?.error) {
    reject(message?.id, -32600, "The line is not one JSON-RPC 2.0 message.");
  }
}

/** Resolves when the input ends or the process is asked to stop, with every call under way cancelled. */
export async function serveStdio(gate: Gate): Promise<void> {
  const transport: Transport = {
    start: () => Promise.resolve(),
    send: (message) => Promise.resolve(send(message)),
    close: () => Promise.resolve(transport.onclose?.()),
  };
  const server = serveConnection(({ era }) => createServer(gate, era), { transport });
  const worked = collectEvery(400);
  await Promise.race([
    readStdin((line, cut) => {
      receive(transport.onmessage!, line, cut);
      worked();
    }, MAX_MESSAGE_LENGTH),
    new Promise<void>((stop) =>
      (["SIGINT", "SIGTERM"] as const).forEach((signal) => Deno.addSignalListener(signal, stop))
    ),
  ]);
  // Each pause lets the SDK pass on what it holds: first the last requests, then their replies.
  await sleep(0);
  await Promise.race([gate.drained(), sleep(GRACE_MS)]);
  await sleep(0);
  await server.close();
}
