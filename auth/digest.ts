import { hash, randomBytes } from "node:crypto";

/** JSON with sorted keys and no spaces (RFC 8785), so that equal values give equal text. */
export function canonical(value: unknown): string {
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  if (Array.isArray(value)) {
    return value.some((item) => typeof item === "object" && item !== null)
      ? `[${value.map(canonical)}]`
      : JSON.stringify(value);
  }
  const object = value as Record<string, unknown>;
  let text = "";
  for (const key of Object.keys(object).sort()) {
    if (object[key] !== undefined) text += `,${JSON.stringify(key)}:${canonical(object[key])}`;
  }
  return `{${text.slice(1)}}`;
}

export function sha256(data: string | Uint8Array): string {
  return hash("sha256", data, "hex");
}

export function digestOf(value: unknown): string {
  return `sha256:${sha256(canonical(value))}`;
}

/** Unguessable at the default length. Hex, so that it survives a double click and never looks like a flag. */
export function randomId(prefix: string, bytes: number = 16): string {
  return prefix + randomBytes(bytes).toString("hex");
}
