/** Between PostgreSQL's text forms and JSON. A type that JSON has no exact form for stays text. */
import { Buffer } from "node:buffer";
import type { Cell } from "../change/parts.ts";
import type { Value } from "../database.ts";
import { fromJson, type Stored } from "../values.ts";
import type { Text } from "./connection.ts";

const [BOOL, BYTEA, NUMERIC] = [16, 17, 1700];
const INTEGERS = [20, 21, 23, 26];
const FLOATS = [700, 701];
const JSON_NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?$/;

/** A parameter has no type of its own. The server reads its text as whatever the SQL needs there. */
export function toParameter(value: Value): Text {
  if (typeof value === "boolean") return String(value);
  if (JSON.stringify(value) === '{"real":"NaN"}') return "NaN";
  const stored = fromJson(value);
  if (stored instanceof Uint8Array) return `\\x${Buffer.from(stored).toString("hex")}`;
  return stored === null ? null : Object.is(stored, -0) ? "-0" : String(stored);
}

export function toStored(text: Text, type: number): Stored {
  if (text === null) return null;
  if (INTEGERS.includes(type)) return BigInt(text);
  if (FLOATS.includes(type)) return Number(text);
  // A reply carries a boolean as it is.
  if (type === BOOL) return (text === "t") as unknown as Stored;
  return type === BYTEA ? Buffer.from(text.slice(2), "hex") : text;
}

export function toCell(text: Text, type: number): Cell {
  if (text === null) return "null";
  if (type === BOOL) return text === "t" ? '"true"' : '"false"';
  if (INTEGERS.includes(type)) return text;
  return (type === NUMERIC || FLOATS.includes(type)) && JSON_NUMBER.test(text) ? text : JSON.stringify(text);
}

export function textOf(cell: Cell): Text {
  return cell === "null" || cell.startsWith('"') ? JSON.parse(cell) : cell;
}
