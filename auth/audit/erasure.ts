/**
 * Text that an agent can choose is hashed and signed through a salted digest. So `forget` can put the digest in its
 * place, and the chain and its signatures still verify. The salt goes with the text, so the digest gives no guess away.
 */
import { canonical, randomId, sha256 } from "../digest.ts";
import { scopesNeededBy } from "../scopes.ts";

/** In alphabetical order, as they are written. */
export const ERASABLE = ["agent", "effect", "sql", "summary", "tool"] as const;

/** What a listing shows in place of erased text. */
export const ERASED = "(erased)";

export type ErasableField = (typeof ERASABLE)[number];
export type ByField<T> = Partial<Record<ErasableField, T>>;

export interface Erasable extends ByField<unknown> {
  tool?: string;
  salts?: ByField<string>;
  /** The digest of each field that is gone. */
  erased?: ByField<string>;
}

/** Keeps the salts that it has, since a passkey may have signed with them. */
export function salted<T extends Erasable>(entry: T): T {
  const salts: ByField<string> = {};
  for (const field of ERASABLE) {
    // The name of a real tool is not the agent's text, and a verifier needs it.
    if (entry[field] === undefined || (field === "tool" && scopesNeededBy(entry.tool))) continue;
    salts[field] = entry.salts?.[field] ?? randomId("");
  }
  return { ...entry, salts: unlessEmpty(salts) };
}

/** Puts a digest in place of each of `fields`, which are by default all that have a salt. */
export function erase<T extends Erasable>(record: T, fields: string[] = Object.keys(record.salts ?? {})): T {
  const rest = { ...record };
  const [salts, erased] = [{ ...record.salts }, { ...record.erased }];
  for (const field of fields as ErasableField[]) {
    erased[field] = sha256(canonical([salts[field], record[field] ?? null]));
    delete rest[field];
    delete salts[field];
  }
  return Object.assign(rest, { salts: unlessEmpty(salts), erased: unlessEmpty(erased) });
}

function unlessEmpty(values: ByField<string>): ByField<string> | undefined {
  return Object.keys(values).length > 0 ? values : undefined;
}
