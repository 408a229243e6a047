import * as z from "zod";
import type { Call, Caller } from "../../auth/gate/call.ts";
import { type Refusal, refuse } from "../../auth/refusal.ts";
import { brief } from "../../auth/text.ts";
import { didYouMean } from "../../db/database.ts";
import { script } from "../schema/fields.ts";
import type { Tool } from "../tool.ts";

const ATTESTATION = { action_attestation_id: z.string().max(120).optional() };
const TOKEN = { agentadmit_token: z.string().max(8192).optional().describe("Omit to ask the human for access") };

/** The arguments that every tool takes. */
export function credentialsOf(tokenIn: Caller["tokenIn"]): Record<string, z.core.$ZodType> {
  return tokenIn === "arguments" ? { ...TOKEN, ...ATTESTATION } : ATTESTATION;
}

function invalid(message: string): Refusal {
  return refuse("invalid_arguments", `${message} Correct the call and send it again.`);
}

/** Credentials are read apart from the rest, so that even a malformed call is attributed to its agent. */
export function readArguments(
  tool: Tool,
  given: Record<string, unknown>,
  tokenIn: Caller["tokenIn"],
): Pick<Call, "attestation" | "action"> & Pick<Caller, "token"> {
  const fields: Record<string, z.core.$ZodType> = { ...credentialsOf(tokenIn), ...tool.input };
  const values: Record<string, unknown> = {};
  let refusal: Refusal | undefined;
  const unknown = Object.keys(given).find((name) => !Object.hasOwn(fields, name));
  if (unknown !== undefined) {
    const hint = didYouMean(unknown, Object.keys(fields)) || ` It takes ${Object.keys(tool.input).join(", ")}.`;
    refusal = invalid(`${tool.name} has no argument ${JSON.stringify(brief(unknown, 60))}.${hint}`);
  }
  for (const [name, field] of Object.entries(fields)) {
    // Clients that must send every argument fill the unused ones with null or "".
    const value = given[name] === null || (given[name] === "" && field !== script) ? undefined : given[name];
    const { data, error } = z.safeParse(field, value);
    const problem = error && (value === undefined ? "It is missing or empty" : error.issues[0]!.message);
    const where = error?.issues[0]?.path.map((step) =>
      typeof step === "number" ? `, item ${step + 1}` : `, ${String(step)}`
    ).join("");
    if (problem) refusal ??= invalid(`${name}${where}: ${brief(problem, 300).replace(/\.$/, "")}.`);
    values[name] = data;
  }
  const { agentadmit_token, action_attestation_id, ...args } = values;
  const mismatch = refusal ? undefined : tool.check?.(args);
  if (mismatch) refusal = invalid(mismatch);
  // Pasted values arrive with spaces and quotes around them.
  const [token, attestation] = [agentadmit_token, action_attestation_id]
    .map((value) => (value as string | undefined)?.trim().replace(/^["'`](.*)["'`]$/, "$1") || undefined);
  return { token, attestation, action: refusal ?? tool.action(args) };
}
