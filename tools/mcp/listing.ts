import * as z from "zod";
import type { Caller } from "../../auth/gate/call.ts";
import { CONFIRMED_SCOPE } from "../../auth/scopes.ts";
import type { Tool } from "../tool.ts";
import { credentialsOf } from "./arguments.ts";

/** Only these keywords, which every client accepts. The rest of a schema is still enforced on each call. */
function portable(schema: z.core.JSONSchema._JSONSchema): object {
  const { type, description, items, properties } = schema as z.core.JSONSchema.BaseSchema;
  const fields = properties && Object.entries(properties);
  return {
    type,
    description,
    items: items && portable(items as z.core.JSONSchema.BaseSchema),
    properties: fields && Object.fromEntries(fields.map(([key, field]) => [key, portable(field)])),
    required: fields?.filter(([, field]) => !Object.hasOwn(field as object, "default")).map(([key]) => key),
  };
}

/** One entry of tools/list. */
export function listingOf(
  { name, title, description, scope, input, output }: Tool,
  tokenIn: Caller["tokenIn"],
): object {
  const fields = Object.entries({ ...input, ...credentialsOf(tokenIn) });
  const properties = fields.map(([key, field]) => [key, portable(z.toJSONSchema(field, { unrepresentable: "any" }))]);
  const required = fields.filter(([, field]) => !z.safeParse(field, undefined).success).map(([key]) => key);
  return {
    name,
    title,
    description: `${description} Needs ${scope}.`,
    inputSchema: { type: "object", properties: Object.fromEntries(properties), required },
    outputSchema: { type: "object", properties: output, required: Object.keys(output) },
    annotations: {
      readOnlyHint: scope === "db:read",
      destructiveHint: scope === CONFIRMED_SCOPE,
      openWorldHint: false,
    },
  };
}
