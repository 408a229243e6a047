/** The kinds of argument and result that tools share. */
import * as z from "zod";
import type { Value } from "../../db/sqlite/process/protocol.ts";
import { fromJson } from "../../db/sqlite/values.ts";

const MAX_SQL_LENGTH = 100_000;

function checkValues(values: unknown[], context: z.RefinementCtx): void {
  try {
    values.forEach(fromJson);
  } catch (error) {
    context.addIssue((error as Error).message);
  }
}

/** Some clients send every argument as a string. Only the outer one is parsed, so text within stays text. */
function unquoted(value: unknown): unknown {
  try {
    return typeof value === "string" ? JSON.parse(value) : value;
  } catch {
    return value;
  }
}

export const table = z.string().min(1).max(1000);
export const sql = z.string().max(
  MAX_SQL_LENGTH,
  `It is over ${MAX_SQL_LENGTH} characters. Pass long values in params.`,
);
export const where = sql.describe("SQL predicate, without the word WHERE");
export const offset = z.preprocess(unquoted, z.int().min(0)).default(0).describe("next_offset from the last page");

export const params = z.preprocess(unquoted, z.array(z.custom<Value>()).max(32_766).superRefine(checkValues))
  .default([]).describe("One value for each ?");

/** Not a zod record, which would drop a column named `__proto__`. */
export const row = z.preprocess(
  unquoted,
  z.custom<Record<string, Value>>(
    (value) => typeof value === "object" && value !== null && !Array.isArray(value),
    { error: "It must be an object of values by column name.", abort: true },
  ).superRefine((values, context) => checkValues(Object.values(values), context)),
).meta({ type: "object", description: "Values by column name" });

export const INTEGER = { type: "integer" };
export const STRING = { type: "string" };
export const OBJECTS = { type: "array", items: { type: "object" } };
