import * as z from "zod";
import type { Call } from "../../auth/call.ts";
import { type Refusal, refuse } from "../../auth/refusal.ts";
import { brief } from "../../auth/text.ts";
import { didYouMean } from "../../db/nearest.ts";
import type { Tool, ToolContext } from "../tool.ts";

export const CREDENTIALS = {
  agentadmit_token: z.string().max(8192).optional().describe("Omit to ask the human for access"),
  action_attestation_id: z.string().max(120).optional(),
};

function invalid(message: string): Refusal {
  return refuse("invalid_arguments", `${message} Correct the call and send it again.`);
}

/** Credentials are read apart from the rest, so that even a malformed call is attributed to its agent. */
export function readArguments(
  tool: Tool,
  given: Record<string, unknown>,
  bench: ToolContext,
): Pick<Call, "token" | "attestation" | "action"> {
  const fields: Record<string, z.core.$ZodType> = { ...CREDENTIALS, ...tool.input };
  const values: Record<string, unknown> = {};
  let refusal: Refusal | undefined;
  const unknown = Object.keys(given).find((name) => !Object.hasOwn(fields, name));
  if (unknown !== undefined) {
    const hint = didYouMean(unknown, Object.keys(fields)) || ` It takes ${Object.keys(tool.input).join(", ")}.`;
    refusal = invalid(`${tool.name} has no argument ${JSON.stringify(brief(unknown, 60))}.${hint}`);
  }
  for (const [name, field] of Object.entries(fields)) {
    // Clients that must send every argument fill the unused ones with null or "".
    const value = given[name] === null || given[name] === "" ? undefined : given[name];
    const { data, error } = z.safeParse(field, value);
    const problem = error && (value === undefined ? "It is missing or empty" : error.issues[0]!.message);
    if (problem) refusal ??= invalid(`${name}: ${problem.replace(/\.$/, "")}.`);
    values[name] = data;
  }
  const { agentadmit_token, action_attestation_id, ...args } = values;
  // Pasted values arrive with spaces and quotes around them.
  const [token, attestation] = [agentadmit_token, action_attestation_id]
    .map((value) => (value as string | undefined)?.trim().replace(/^["'`](.*)["'`]$/, "$1") || undefined);
  return { token, attestation, action: refusal ?? tool.action(args, bench) };
}
