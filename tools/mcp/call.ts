/** From a `tools/call` to the gate, and from the gate's reply to its result. */
import {
  type CallToolRequest,
  type CallToolResult,
  type InputRequiredResult,
  ProtocolError,
  ProtocolErrorCode,
} from "@modelcontextprotocol/server";
import type { Call, Caller } from "../../auth/gate/call.ts";
import type { Gate } from "../../auth/gate/gate.ts";
import { refuse, type Reply } from "../../auth/refusal.ts";
import { brief } from "../../auth/text.ts";
import { didYouMean } from "../../db/database.ts";
import { readArguments } from "./arguments.ts";
import { TOOLS } from "./catalog.ts";
import type { Elicitation } from "./elicitation.ts";

/** Who is calling, as far as the transport knows. Without a token here, each call carries one as an argument. */
export interface Sender {
  token?: string;
  client?: string;
  signal: AbortSignal;
  scopes?: string[];
  /** Is told how each call of a tool ended. */
  observe?(call: Call, reply: Reply): void;
}

function resultOf(reply: Reply): CallToolResult {
  return reply.ok
    ? {
      content: [{ type: "text", text: JSON.stringify(reply.value) }],
      structuredContent: reply.value as Record<string, unknown>,
    }
    : { content: [{ type: "text", text: `${reply.code}: ${reply.message}` }], isError: true };
}

/** Rejects only for a tool that does not exist. */
export async function callTool(
  gate: Gate,
  sender: Sender,
  { name, arguments: given = {} }: Pick<CallToolRequest["params"], "name" | "arguments">,
  elicitation: Elicitation & Pick<Caller, "report"> = {},
): Promise<CallToolResult | InputRequiredResult> {
  const tokenIn = sender.token === undefined ? "arguments" : "header";
  const caller: Caller = { tokenIn, client: brief(sender.client ?? "", 80) || "unnamed agent", signal: sender.signal };
  const tool = TOOLS.find((tool) => tool.name === name);
  if (!tool) {
    const hint = didYouMean(name, TOOLS.map((tool) => tool.name));
    const message = `There is no tool ${JSON.stringify(brief(name, 60))}.${hint}`;
    const token = sender.token ?? (typeof given.agentadmit_token === "string" ? given.agentadmit_token : undefined);
    await gate.pass({ ...caller, token }, {
      tool: brief(name, 60),
      action: { ...refuse("invalid_arguments", message), unknown: true },
    });
    throw new ProtocolError(ProtocolErrorCode.InvalidParams, message);
  }
  const { token, attestation, action } = readArguments(tool, given, tokenIn);
  const reply = await gate.pass(
    {
      ...caller,
      token: sender.token ?? token,
      scopes: sender.scopes,
      offer: elicitation.offer,
      report: elicitation.report,
    },
    { tool: name, attestation: elicitation.attestation ?? attestation, action },
  );
  sender.observe?.({ tool: name, action }, reply);
  return (!reply.ok && reply.code === "confirmation_required" && elicitation.interruption) || resultOf(reply);
}
