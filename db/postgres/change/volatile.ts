/** PostgreSQL's side of finding the columns that are computed when a change runs. */
import { ComputedColumns, type Words } from "../../change/computed.ts";
import type { RowKind } from "../../change/manifest.ts";
import type { Column, Table, Trigger } from "../catalog.ts";
import type { Connection } from "../connection.ts";
import { wordsOf } from "../sql_text.ts";

const CLOCK_WORD = /^(current_(timestamp|time|date)|localtime(stamp)?|'(now|today|tomorrow|yesterday)')$/i;
const CLOCK_CALL = /^(now|age|timeofday|(clock|statement|transaction)_timestamp)$/;
/** These stay the same within a transaction, so the catalog does not call them volatile. */
const TRANSACTION_CALL = /^(txid_current|pg_current_xact_id|pg_backend_pid|inet_client_port)$/;
const EVENTS: [RowKind, number][] = [["inserted", 4], ["deleted", 8], ["updated", 16]];

export function readsClock(words: Words, at: number): boolean {
  return CLOCK_WORD.test(words[at]!) || (words[at + 1] === "(" && CLOCK_CALL.test(words[at]!));
}

function bodyOf({ function: name, body, sql }: Trigger): Words {
  // This extension is written in C, and takes the column as its argument.
  const stamped = name === "moddatetime" ? /\('([^']+)'\)$/.exec(sql)?.[1] : undefined;
  return stamped ? ["new", ".", stamped, ":=", "current_timestamp"] : wordsOf(body);
}

/** CREATE TABLE AS fills a table as an INSERT does. */
function asInsert(words: Words): Words {
  const as = words[0] === "create" && words[1] === "table" ? words.indexOf("as") : -1;
  const isQuery = /^(select|with|values)$/.test(words[as + 1] ?? "");
  return as > 0 && isQuery
    ? ["insert", "into", ...words.slice(words[2] === "if" ? 5 : 2, as), ...words.slice(as + 1)]
    : words;
}

export class Volatility {
  private constructor(private readonly tables: Table[], private readonly functions: Set<string>) {}

  static async load(connection: Connection, tables: Table[], statements: Words[]): Promise<Volatility> {
    const defaults = tables.flatMap(({ columns }) => columns.map(({ expression }) => wordsOf(expression ?? "")));
    const called = [...statements, ...defaults, ...tables.flatMap(({ triggers }) => triggers.map(bodyOf))]
      .flatMap((words) => words.filter((_, at) => words[at + 1] === "("));
    const sql = `SELECT proname FROM pg_proc WHERE provolatile = 'v' AND prorettype <> 'trigger'::regtype
      AND proname = ANY (ARRAY(SELECT json_array_elements_text($1))::name[])`;
    const found = called.length > 0 ? await connection.rows(sql, JSON.stringify([...new Set(called)])) : [];
    return new Volatility(tables, new Set(found.map(([name]) => name!)));
  }

  hasVolatileDefault({ identity, generated, expression }: Column): boolean {
    return identity !== null ||
      (!generated && wordsOf(expression ?? "").some((_, at, words) => this.#isVolatile(words, at)));
  }

  /** `happened` tells which triggers fired. */
  computed(statements: Words[], happened: (table: Table, kind: RowKind) => boolean): ComputedColumns<Table> {
    const names = new Map<string, Table>();
    for (const table of this.tables) {
      if (table.name === table.bareName || !names.has(table.bareName)) names.set(table.bareName, table);
      names.set(`${table.schema}.${table.bareName}`, table);
    }
    // Earlier statements know a table that is renamed by its old name.
    for (const words of statements.toReversed()) {
      const table = words[0] === "alter" && `${words.slice(-3, -1)}` === "rename,to" && names.get(words.at(-1)!);
      if (table) names.set(words.at(-4)!, table);
    }
    const columns = new Map(this.tables.map((table) => [
      table,
      table.columns.map((column) => ({ name: column.name, volatileDefault: this.hasVolatileDefault(column) })),
    ]));
    const computed = new ComputedColumns<Table>({
      isVolatile: (words, at) => this.#isVolatile(words, at),
      find: (name) => names.get(name),
      columns: (table) => columns.get(table)!,
    });
    const triggers = this.tables.flatMap((table) =>
      table.triggers.flatMap((trigger) => {
        const events = EVENTS.filter(([kind, bit]) => trigger.type & bit && happened(table, kind)).map(([kind]) =>
          kind
        );
        return events.length > 0 ? { table, events, words: bodyOf(trigger) } : [];
      })
    );
    for (const words of statements) computed.add(asInsert(words), []);
    // A second pass follows what a trigger computes into the statements after it.
    for (const words of triggers.length > 0 ? [[], ...statements] : []) computed.add(asInsert(words), triggers);
    for (const table of this.tables) {
      for (const { name, expression } of table.columns.filter(({ generated }) => generated)) {
        for (const word of wordsOf(expression!)) {
          for (const kind of computed.kindsOf(table, word)) computed.mark(table, kind, name);
        }
      }
    }
    return computed;
  }

  /** The columns that a trigger of the table stamps at every update, which no undo can put back. */
  stamped(table: Table): Set<string> {
    const computed = this.computed([], (other, kind) => other === table && kind === "updated");
    return new Set(
      table.columns.map(({ name }) => name).filter((name) => computed.kindsOf(table, name).includes("updated")),
    );
  }

  #isVolatile(words: Words, at: number): boolean {
    const word = words[at]!;
    return readsClock(words, at) ||
      (words[at + 1] === "(" && (this.functions.has(word) || TRANSACTION_CALL.test(word)));
  }
}
