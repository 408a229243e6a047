/** The kinds of argument and result that tools share. */
import { Buffer } from "node:buffer";
import * as z from "zod";
import type { Value } from "../../db/database.ts";

const MAX_SQL_LENGTH = 100_000;
const MAX_SCRIPT_BYTES = 1024 * 1024;

const NOT_A_VALUE = 'A value is null, a boolean, a number, a string, {"integer":"digits"}, {"real":"number"} or ' +
  '{"blob":"base64"}. To store JSON, send it as a string.';

/** Only the outline. The engine reads each value, and says what is wrong with one. */
function areValues(values: unknown[]): boolean {
  const isPlain = (value: unknown): boolean => typeof value !== "object" || value === null;
  return values.every((value) => isPlain(value) || (!Array.isArray(value) && Object.values(value!).every(isPlain)));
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
/** The one argument for which "" is a value, since a file can be empty. */
export const script = z.string()
  .refine((text) => Buffer.byteLength(text) <= MAX_SCRIPT_BYTES, "It is over 1 MB. Send it in parts.").optional()
  .describe("In place of statements: a migration file as it is");
export const where = sql.describe("SQL predicate, without the word WHERE");
export const offset = z.preprocess(unquoted, z.int().min(0)).default(0).describe("next_offset from the last page");

export const flag = z.preprocess(unquoted, z.boolean()).optional();
export const count = z.preprocess(unquoted, z.int().min(1)).optional();

/** Not a zod array, which would check and copy each cell of ten thousand rows. */
export const values = z.custom<Value[]>((given) => Array.isArray(given), {
  error: "It must be an array of values.",
  abort: true,
})
  .refine(({ length }) => length <= 32_766, "It has over 32,766 values.").refine(areValues, NOT_A_VALUE)
  .meta({ type: "array", items: {} });

export const params = z.preprocess(unquoted, values).default([]).describe("One value for each ?");

export function list<T extends z.ZodType>(item: T, most: number): z.ZodType<z.output<T>[]> {
  return z.preprocess(
    unquoted,
    z.array(item).min(1, "It is empty.").max(most, `It has over ${most} items. Send fewer at a time.`),
  );
}

/** Not a zod record, which would drop a column named `__proto__`. */
export const row = z.preprocess(
  unquoted,
  z.custom<Record<string, Value>>(
    (value) => typeof value === "object" && value !== null && !Array.isArray(value),
    { error: "It must be an object of values by column name.", abort: true },
  ).refine((values) => areValues(Object.values(values)), NOT_A_VALUE),
).meta({ type: "object", description: "Values by column name" });

export const INTEGER = { type: "integer" };
export const STRING = { type: "string" };
export const OBJECTS = { type: "array", items: { type: "object" } };
export const CONFIRMED = { effect: { type: "object" }, confirmed_by: STRING };
