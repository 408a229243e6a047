/** What is told of a change, or of the part of one, that has not been run. */
import { hash } from "node:crypto";
import type { Effect, SchemaChange } from "../../change/manifest.ts";
import { effectOnSchema, Recorder } from "../../change/recorder.ts";
import type { Changed } from "../../database.ts";
import type { Extras } from "../change/layout.ts";
import type { Connection } from "../connection.ts";

/** Approved work on a big table may outlast limits.query_seconds. It can be stopped, and it ends with its grant. */
export const LONG_SECONDS = 3600;

export interface Description extends Pick<Effect, "unrehearsed" | "verbs" | "lost" | "inParts"> {
  schema?: SchemaChange[];
  /** What the human's yes rests on. It must be the same at the commit. */
  basis: unknown;
  irreversible?: string;
  warnings?: string[];
  /** What the commit and the undo need to know of it. */
  engine?: Partial<Extras>;
}

const START = `SELECT oid, extract(epoch FROM now()) * 1000 FROM pg_database WHERE datname = current_database()`;

/** For a change of which nothing has run. */
export async function nothingRun(connection: Connection, ids?: string[]): Promise<Changed> {
  const [database, now] = (await connection.rows(START))[0]!;
  const run = { start: Number(now), end: Number(now), readsClock: false, usesSeed: false, ids };
  return new Recorder().finish({
    run,
    schema: [],
    uncounted: [],
    broken: [],
    basis: database,
    engine: { postgres: [] },
  });
}

export function withDescription(changed: Changed, description: Description): Changed {
  const { unrehearsed, verbs, lost, inParts, schema = [], irreversible, warnings = [], engine } = description;
  const basis = hash("sha256", JSON.stringify(description.basis), "hex");
  const objects = new Map(
    [...changed.effect.schema ?? [], ...effectOnSchema(schema)].map((item) => [JSON.stringify(item), item]),
  );
  const { manifest, effect } = changed;
  return {
    ...changed,
    effect: {
      ...effect,
      schema: objects.size > 0 ? [...objects.values()] : undefined,
      unrehearsed,
      verbs,
      lost,
      inParts,
    },
    manifest: {
      ...manifest,
      isDescribed: true,
      schema: [...manifest.schema, ...schema],
      engine: { ...manifest.engine as object, ...engine },
    },
    basis,
    fingerprint: hash("sha256", JSON.stringify([changed.fingerprint, basis, schema]), "hex"),
    irreversible: irreversible ?? changed.irreversible,
    warnings: [...warnings, ...changed.warnings],
  };
}
