/** The functions that some SQL seems to call, directly or not. This reads text, so it serves only to refuse. */
import type { Words } from "../../change/statements.ts";
import type { Connection } from "../connection.ts";
import { wordsOf } from "../sql_text.ts";

const ROUTINES = `
  SELECT proname AS name, provolatile = 'v' AS "isVolatile", prosecdef AS "isDefiner",
    CASE WHEN l.lanname IN ('sql', 'plpgsql') THEN coalesce(pg_get_function_sqlbody(p.oid), prosrc) END AS source,
    (SELECT extname FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid
      WHERE d.classid = 'pg_proc'::regclass AND d.objid = p.oid AND d.deptype = 'e') AS extension
  FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
  WHERE proname = ANY (ARRAY(SELECT json_array_elements_text($1))::name[]) AND prorettype <> 'trigger'::regtype
    AND pronamespace <> 'pg_catalog'::regnamespace
  ORDER BY p.oid`;

export interface Routine {
  name: string;
  isVolatile: boolean;
  isDefiner: boolean;
  extension: string | null;
  /** Null unless it is SQL or PL/pgSQL. */
  source: string | null;
  words: Words;
}

export async function routinesCalledBy(connection: Connection, texts: Words[]): Promise<Routine[]> {
  const all: Routine[] = [];
  for (const asked = new Set<string>();;) {
    const names = new Set(texts.flatMap((words) => words.filter((_, at) => words[at + 1] === "("))).difference(asked);
    if (names.size === 0) return all;
    for (const name of names) asked.add(name);
    const found = await connection.records<Routine>(ROUTINES, JSON.stringify([...names]));
    texts = found.map((routine) => routine.words = wordsOf(routine.source ?? ""));
    all.push(...found);
  }
}
