import * as z from "zod";
import { CONFIRMED_SCOPE } from "../../auth/scopes.ts";
import { CREDENTIALS } from "./arguments.ts";
import type { Tool } from "../tool.ts";

/** Only these keywords, which every client accepts. The rest of a schema is still enforced on each call. */
function portable({ type, description, items }: z.core.JSONSchema.BaseSchema): object {
  return { type, description, items: items && portable(items as z.core.JSONSchema.BaseSchema) };
}

/** One entry of tools/list. */
export function listingOf({ name, title, description, scope, input, output }: Tool): object {
  const fields = Object.entries({ ...input, ...CREDENTIALS });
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
