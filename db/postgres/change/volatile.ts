/** PostgreSQL's side of finding the columns that are computed when a change runs. */
import { ComputedColumns, type Words } from "../../change/computed.ts";
import type { RowKind } from "../../change/manifest.ts";
import type { Column, Table, Trigger } from "../catalog.ts";
import type { Connection } from "../connection.ts";
import { wordsOf } from "../sql_text.ts";
import { Routines } from "./routines.ts";

const EVENTS: [RowKind, number][] = [["inserted", 4], ["deleted", 8], ["updated", 16]];

/** Tells whether rows of that kind were written to the table. */
export type Happened = (table: Table, kind: RowKind) => boolean;

export function firedTriggers(table: Table, happened: Happened): { table: Table; events: RowKind[]; words: Words }[] {
  return table.triggers.flatMap((trigger) => {
    const events = EVENTS.flatMap(([kind, bit]) => trigger.type & bit && happened(table, kind) ? kind : []);
    return events.length > 0 ? { table, events, words: bodyOf(trigger) } : [];
  });
}

function bodyOf({ function: name, body, sql }: Trigger): Words {
  // This extension is written in C, and takes the column as its argument.
  const stamped = name === "moddatetime" ? /\('([^']+)'\)$/.exec(sql)?.[1] : undefined;
  return stamped ? ["new", ".", stamped, ":=", "current_timestamp"] : wordsOf(body);
}

/** CREATE TABLE AS fills a table as an INSERT does. */
function asInsert(words: Words): Words {
  const as = words[0] === "create" && words[1] === "table" ? words.indexOf("as") : -1;
  if (as === -1 || !/^(select|with|values)$/.test(words[as + 1] ?? "")) return words;
  return ["insert", "into", ...words.slice(words[2] === "if" ? 5 : 2, as), ...words.slice(as + 1)];
}

function namesOf(tables: Table[], statements: Words[]): Map<string, Table> {
  const names = new Map<string, Table>();
  for (const table of tables) {
    if (table.name === table.bareName || !names.has(table.bareName)) names.set(table.bareName, table);
    names.set(`${table.schema}.${table.bareName}`, table);
  }
  // Earlier statements know a table that is renamed by its old name.
  for (const words of statements.toReversed()) {
    const table = words[0] === "alter" && `${words.slice(-3, -1)}` === "rename,to" && names.get(words.at(-1)!);
    if (table) names.set(words.at(-4)!, table);
  }
  return names;
}

export class Volatility {
  private constructor(private readonly tables: Table[], private readonly routines: Routines) {}

  static async load(connection: Connection, tables: Table[], statements: Words[]): Promise<Volatility> {
    const defaults = tables.flatMap(({ columns }) => columns.map(({ expression }) => wordsOf(expression ?? "")));
    const bodies = tables.flatMap(({ triggers }) => triggers.map(bodyOf));
    return new Volatility(tables, await Routines.load(connection, [...statements, ...defaults, ...bodies]));
  }

  hasVolatileDefault({ identity, generated, expression }: Column): boolean {
    const words = generated ? [] : wordsOf(expression ?? "");
    return identity !== null || words.some((_, at) => this.routines.isVolatile(words, at));
  }

  computed(given: Words[], happened: Happened): ComputedColumns<Table> {
    const { tables, routines } = this;
    const names = namesOf(tables, given);
    const columns = new Map(tables.map((table) => [
      table,
      table.columns.map((column) => ({ name: column.name, volatileDefault: this.hasVolatileDefault(column) })),
    ]));
    const computed = new ComputedColumns<Table>({
      isVolatile: (words, at) => routines.isVolatile(words, at),
      find: (name) => names.get(name),
      columns: (table) => columns.get(table)!,
    });
    const withCalls = (words: Words): Words => [...words, ...routines.calledBy(words)];
    const statements = given.map(asInsert).map(withCalls);
    const triggers = tables.flatMap((table) => firedTriggers(table, happened))
      .map((trigger) => ({ ...trigger, words: withCalls(trigger.words) }));

    // Rows that come by way of a view, a rule or dynamic SQL are taken to have their defaults.
    const filled = new Set(
      [...statements, ...triggers.map(({ words }) => words)].flatMap((words) =>
        words.flatMap((word, at) =>
          word === "into" ? names.get(words[at + (words[at + 2] === "." ? 3 : 1)]!) ?? [] : []
        )
      ),
    );
    for (const table of tables.filter((table) => happened(table, "inserted") && !filled.has(table))) {
      for (const { name, volatileDefault } of columns.get(table)!) {
        if (volatileDefault) computed.mark(table, "inserted", name);
      }
    }
    // Triggers go first too, since a statement can return what its own trigger computed.
    for (const words of [[], ...statements]) computed.add(words, triggers);
    for (const table of tables) {
      for (const { name, expression } of table.columns.filter(({ generated }) => generated)) {
        for (const word of wordsOf(expression!)) {
          for (const kind of computed.kindsOf(table, word)) computed.mark(table, kind, name);
        }
      }
    }
    return computed;
  }

  /** The columns that a trigger of the table may stamp at an update. */
  stamped(table: Table): Set<string> {
    const computed = this.computed([], (other, kind) => other === table && kind === "updated");
    const names = table.columns.map(({ name }) => name);
    return new Set(names.filter((name) => computed.kindsOf(table, name).includes("updated")));
  }
}
