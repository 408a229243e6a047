/** Database values to and from JSON, losing nothing. What JSON cannot carry is an object with one tag. */
import { Buffer } from "node:buffer";
import { invalid } from "./rejection.ts";

/** A database value as JSON carries it. */
export type Value = null | boolean | number | string | { [tag: string]: string | number | boolean };

/** A value as a driver takes and gives it. */
export type Stored = null | number | bigint | string | Uint8Array;

const BASE64 = /^[A-Za-z0-9+/]*={0,2}$/;
const REAL = /^-?(Infinity|\d+(\.\d+)?(e[-+]?\d+)?)$/i;

export function fromJson(value: unknown): Stored {
  if (value === null) return null;
  // Whole numbers go as BigInt: a JavaScript 5 is bound as 5.0, which a TEXT column would keep.
  if (typeof value === "boolean" || Number.isSafeInteger(value)) return BigInt(value as number);
  if (typeof value === "string") return value.isWellFormed() ? value : invalid("The text has half a surrogate pair.");
  if (typeof value === "number") {
    return Math.abs(value) < 2 ** 53
      ? value
      : invalid('JSON rounds a number this large. Send it as {"integer":"9007199254740993"} or {"real":"1e300"}.');
  }
  const { integer, real, blob, bytes, cut } = value as Record<string, unknown>;
  if (cut) invalid("That value was cut to fit a reply, so it is not the stored one. Read it in pieces with substr().");
  const tags = Object.keys(value as object).sort().join();
  if (tags === "integer" && typeof integer === "string" && /^-?\d{1,19}$/.test(integer)) {
    return BigInt.asIntN(64, BigInt(integer)) === BigInt(integer)
      ? BigInt(integer)
      : invalid("The integer exceeds 64 bits.");
  }
  if (tags === "real" && typeof real === "string" && REAL.test(real)) return Number(real);
  if (
    (tags === "blob" || tags === "blob,bytes") && typeof blob === "string" && BASE64.test(blob) && blob.length % 4 !== 1
  ) {
    const decoded = Buffer.from(blob, "base64");
    return (bytes ?? decoded.length) === decoded.length ? decoded : invalid("The blob is not as long as `bytes` says.");
  }
  invalid(
    'A value is null, a boolean, a number, a string, {"integer":"digits"}, {"real":"number"} or {"blob":"base64"}. ' +
      "To store JSON, send it as a string.",
  );
}

function cutTo(value: string | Uint8Array, length: number): Value {
  const bytes = Buffer.byteLength(value);
  if (typeof value !== "string") {
    return { blob: Buffer.from(value.subarray(0, length)).toString("base64"), bytes, cut: true };
  }
  const { read } = new TextEncoder().encodeInto(value.slice(0, length + 1), new Uint8Array(length));
  return { text: value.slice(0, read), bytes, cut: true };
}

/** Text or a blob of more than `most` bytes is cut, and marked with its true size. */
export function toJson(value: Stored, most: number = Infinity): Value {
  if (
    most < Infinity && (typeof value === "string" || value instanceof Uint8Array) && Buffer.byteLength(value) > most
  ) {
    return cutTo(value, most);
  }
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : { integer: `${value}` };
  if (typeof value === "number") {
    return Object.is(value, -0) ? { real: "-0" } : Math.abs(value) < 2 ** 53 ? value : { real: `${value}` };
  }
  return value instanceof Uint8Array ? { blob: Buffer.from(value).toString("base64"), bytes: value.length } : value;
}

export function jsonBytes(value: unknown): number {
  return Buffer.byteLength(JSON.stringify(value));
}

/** Like `toJson`, but text or a blob that takes more than `room` bytes is cut and marked with its true size. */
export function toJsonWithin(value: Stored, room: number): Value {
  if (typeof value !== "string" && !(value instanceof Uint8Array)) return toJson(value);
  if (value.length <= room && jsonBytes(toJson(value)) <= room) return toJson(value);
  for (let length = Math.max(0, Math.min(room, Buffer.byteLength(value)));; length = Math.floor(length * 0.9)) {
    const cut = cutTo(value, length);
    if (length === 0 || jsonBytes(cut) <= room) return cut;
  }
}

/** A cell of a change as a reply carries it. A number that JSON would round stays exact. */
export function cellToJson(cell: string, most: number): Value {
  if (/^-?\d+$/.test(cell)) return toJson(BigInt(cell));
  const value = JSON.parse(cell);
  if (typeof value === "number") return cell.length > 17 && `${value}` !== cell ? cell : toJson(value);
  if (typeof value !== "object" || value === null) return toJson(value, most);
  return value.real ? value : toJson(
    value.blob === undefined ? Buffer.from(value.text, "hex").toString() : Buffer.from(value.blob, "hex"),
    most,
  );
}
