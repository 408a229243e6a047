/** The functions that a change calls, directly or not, and which of them give another value each time. */
import { closing, splitList, type Words } from "../../change/computed.ts";
import { invalid } from "../../rejection.ts";
import type { Connection } from "../connection.ts";
import { wordsOf } from "../sql_text.ts";

const CLOCK_WORD = /^(current_(timestamp|time|date)|localtime(stamp)?|'(now|today|tomorrow|yesterday)')$/i;
const CLOCK_CALL = /^(now|age|timeofday|(clock|statement|transaction)_timestamp)$/;
/** These stay the same within a transaction, so the catalog does not call them volatile. */
const TRANSACTION_CALL = /^(txid_current|pg_current_xact_id|pg_backend_pid|inet_client_port)$/;
const MAX_DEPTH = 5;
/** No deadline can interrupt this process, and some SQL takes quadratic time to read. */
const MAX_STEPS = 20_000_000;

/** A function is VOLATILE unless its author said otherwise, so one whose body can be read is judged by that. */
const ROUTINES = `
  SELECT proname AS name, provolatile = 'v' AS volatile, coalesce(proargnames, '{}') AS parameters,
    CASE WHEN l.lanname IN ('sql', 'plpgsql') AND p.pronamespace <> 'pg_catalog'::regnamespace
      THEN coalesce(pg_get_function_sqlbody(p.oid), prosrc) END AS body
  FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
  WHERE proname = ANY (ARRAY(SELECT json_array_elements_text($1))::name[]) AND prorettype <> 'trigger'::regtype
  ORDER BY p.oid`;

interface Routine {
  name: string;
  parameters: string[];
  body: Words;
}

export function readsClock(words: Words, at: number): boolean {
  return CLOCK_WORD.test(words[at]!) || (words[at + 1] === "(" && CLOCK_CALL.test(words[at]!));
}

const callsIn = (words: Words): string[] => words.filter((_, at) => words[at + 1] === "(");

export class Routines {
  readonly #all: Routine[] = [];
  readonly #volatile = new Set<string>();
  #steps = 0;

  static async load(connection: Connection, texts: Words[]): Promise<Routines> {
    const routines = new Routines();
    const asked = new Set<string>();
    for (let depth = 0; depth < MAX_DEPTH; depth++) {
      const names = [...new Set(texts.flatMap(callsIn)).difference(asked)];
      if (names.length === 0) break;
      for (const name of names) asked.add(name);
      type Found = Omit<Routine, "body"> & { volatile: boolean; body: string | null };
      const found = await connection.records<Found>(ROUTINES, JSON.stringify(names));
      for (const { name, volatile, parameters, body } of found) {
        if (body !== null) routines.#all.push({ name, parameters, body: wordsOf(body) });
        else if (volatile) routines.#volatile.add(name);
      }
      texts = routines.#all.map(({ body }) => body);
    }
    routines.#spread();
    return routines;
  }

  isVolatile(words: Words, at: number): boolean {
    if (++this.#steps > MAX_STEPS) invalid("The SQL is too intricate to review. Send simpler or fewer statements.");
    const word = words[at]!;
    return readsClock(words, at) ||
      (words[at + 1] === "(" && (this.#volatile.has(word) || TRANSACTION_CALL.test(word)));
  }

  /** The bodies of the functions that these words call, each after assignments of its arguments to its parameters. */
  calledBy(words: Words, entered: Set<Routine> = new Set()): Words {
    return words.flatMap((word, at) =>
      this.#all.filter(({ name }) => name === word && words[at + 1] === "(").flatMap((routine) => {
        const given = splitList(words.slice(at + 2, closing(words, at + 1)));
        const passed = routine.parameters.flatMap((name, i) => [";", name, ":=", ...given[i] ?? []]);
        if (entered.has(routine)) return passed;
        return [...passed, ";", ...routine.body, ...this.calledBy(routine.body, entered.add(routine))];
      })
    );
  }

  /** RETURNING is how a function hands back an id that it has just drawn. */
  #spread(): void {
    for (let known = -1; known !== this.#volatile.size;) {
      known = this.#volatile.size;
      for (const { name, body } of this.#all) {
        if (body.some((word, at) => word === "returning" || this.isVolatile(body, at))) this.#volatile.add(name);
      }
    }
  }
}
