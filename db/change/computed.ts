/**
 * Which columns get a value that differs by nature between a rehearsal and its commit: the clock, a random number or
 * a generated key. This reads the statements and the schema, never the cells. If it misses one, the fingerprints differ
 * and the human is asked again. If it finds one too many, the page says so beside the value.
 */
import type { RowKind } from "./manifest.ts";

/** SQL as tokens without spaces or comments. A name is folded and unquoted, and text keeps its quotes. */
export type Words = string[];

export interface Dialect<Table> {
  /** Whether the function or keyword at this position gives another value each time. */
  isVolatile(words: Words, at: number): boolean;
  find(name: string): Table | undefined;
  /** The columns that an INSERT without a list fills, in order. A generated key counts as a volatile default. */
  columns(table: Table): { name: string; volatileDefault: boolean }[];
}

const OPEN = /^[([]$/;
const CLOSE = /^[)\]]$/;
const FILTER = /^(where|on|having)$/;
const PREDICATE = /^(where|on|having|order|limit)$/;

/** The position of the first word from `start` on, outside any brackets, that matches or closes an outer bracket. */
function seek(words: Words, start: number, stop: RegExp): number {
  for (let at = start, depth = 0; at < words.length; at++) {
    const word = words[at]!;
    const isOperator = word === "from" && words[at - 1] === "distinct";
    if (depth === 0 && (word === ";" || CLOSE.test(word) || (stop.test(word) && !isOperator))) return at;
    depth += OPEN.test(word) ? 1 : CLOSE.test(word) ? -1 : 0;
  }
  return words.length;
}

export const closing = (words: Words, open: number): number => seek(words, open + 1, CLOSE);

export function splitList(words: Words): Words[] {
  const items = [];
  for (let start = 0, end; start < words.length; start = end + 1) {
    items.push(words.slice(start, end = seek(words, start, /^,$/)));
  }
  return items;
}

/** What is left can flow into a value. A predicate only chooses rows, and the rows are always compared. */
function without(clause: RegExp, words: Words): Words {
  const kept = [];
  for (let at = 0; at < words.length; at++) {
    if (clause.test(words[at]!)) at = seek(words, at + 1, /^(order|union|except|intersect|join|returning|do)$/) - 1;
    else kept.push(words[at]!);
  }
  return kept;
}

/** PL/pgSQL's `x := value`, `x type := value`, `x = value`, and `SELECT value INTO x, y`, if one is at this position. */
function assignmentAt(words: Words, at: number): { targets: Words[]; value: Words } {
  if (words[at] === "into") {
    const end = seek(words, at, /^(from|where|using)$/);
    const source = words.slice(0, at).findLastIndex((word) => /^(select|returning)$/.test(word));
    const targets = splitList(words.slice(at + (words[at + 1] === "strict" ? 2 : 1), end));
    return { targets, value: words.slice(source + 1, at) };
  }
  if (words[at] !== ":=" && words[at] !== "=") return { targets: [], value: [] };
  const start = words.slice(0, at).findLastIndex((word) => /^(declare|begin|then|else|loop)$/.test(word)) + 1;
  const target = words.slice(start, at);
  const isAssigned = words[at] === ":=" || target.length === 1 || (target.length === 3 && target[0] === "new");
  return { targets: isAssigned && target.length > 0 ? [target] : [], value: words.slice(at + 1) };
}

export class ComputedColumns<Table> {
  readonly #found = new Map<Table, { inserted: Set<string>; updated: Set<string> }>();
  /** Variables of a trigger's function. */
  readonly #variables = new Set<string>();
  #count = 0;

  constructor(private readonly dialect: Dialect<Table>) {}

  /** Call this for each statement in turn, with the bodies of the triggers that it can fire. */
  add(statement: Words, triggers: { table: Table; words: Words; events: RowKind[] }[]): void {
    this.#scan(statement);
    // Triggers feed each other, in any order.
    for (let known = -1; known !== this.#count;) {
      known = this.#count;
      for (const { words, ...trigger } of triggers) this.#scan(words, trigger);
    }
  }

  kindsOf(table: Table, column: string): RowKind[] {
    const { inserted, updated } = this.#found.get(table) ?? {};
    return updated?.has(column) ? ["inserted", "updated"] : inserted?.has(column) ? ["inserted"] : [];
  }

  mark(table: Table, kind: RowKind, column: string): void {
    const found = this.#found.get(table) ?? { inserted: new Set<string>(), updated: new Set<string>() };
    this.#found.set(table, found);
    if (kind !== "deleted") this.#note(found[kind], column);
  }

  #note(names: Set<string>, name: string): void {
    this.#count += Number(!names.has(name));
    names.add(name);
  }

  #scan(words: Words, trigger?: { table: Table; events: RowKind[] }): void {
    for (let start = 0, end; start < words.length; start = end + 1) {
      end = words.indexOf(";", start);
      if (end === -1) end = words.length;
      this.#scanStatement(words.slice(start, end), trigger);
    }
  }

  #scanStatement(words: Words, trigger?: { table: Table; events: RowKind[] }): void {
    const { dialect } = this;
    const mentioned = [...new Set(words.flatMap((word) => dialect.find(word) ?? []))];
    const isComputedIn = (table: Table, column: string, kinds: RowKind[]): boolean =>
      kinds.some((kind) => kind !== "deleted" && this.#found.get(table)?.[kind].has(column));
    // In a subquery, ORDER BY random() picks the value.
    const varies = (value: Words): boolean =>
      without(FILTER, value).some((word, at, expression) => {
        if (dialect.isVolatile(expression, at) || (trigger && this.#variables.has(word))) return true;
        if (trigger && word === "new") {
          const names = expression[at + 1] === "." && expression[at + 2] !== "*"
            ? [expression[at + 2]!]
            : dialect.columns(trigger.table).map(({ name }) => name);
          return names.some((name) => isComputedIn(trigger.table, name, trigger.events));
        }
        if (expression[at - 1] === "." && /^(new|old)$/.test(expression[at - 2]!)) return false;
        return mentioned.some((table) => isComputedIn(table, word, ["inserted", "updated"]));
      });
    // A WITH or FROM part that computes something volatile can reach any expression that names a column.
    const within = (context: Words) => {
      const tainted = without(PREDICATE, context).some((_, at, all) => dialect.isVolatile(all, at));
      return (expression: Words): boolean =>
        varies(expression) || (tainted && expression.some((word) => /^(?!null$)[\p{L}_*]/u.test(word)));
    };
    const tableAt = (at: number): [Table | undefined, number] => {
      if (words[at] === "or") at += 2;
      if (words[at] === "only") at++;
      const qualified = words[at + 1] === ".";
      const table = qualified
        ? dialect.find(`${words[at]}.${words[at + 2]}`) ?? dialect.find(words[at + 2]!)
        : dialect.find(words[at] ?? "");
      return [table, at + (qualified ? 3 : 1)];
    };

    let target: Table | undefined;
    for (const [at, word] of words.entries()) {
      const lead = (): Words => words[0] === "with" ? words.slice(0, at) : [];
      if (
        word === "into" && words.slice(Math.max(0, at - 3), at).some((verb) => /^(insert|replace|merge)$/.test(verb))
      ) {
        let next;
        [target, next] = tableAt(at + 1);
        if (target) this.#scanInsert(target, words.slice(next), (from) => within([...lead(), ...from]));
      } else if (word === "update" && words[at + 1] !== "set") target = tableAt(at + 1)[0] ?? target;
      else if (word === "set" && target) {
        const end = seek(words, at + 1, /^(from|where|returning|on)$/);
        const from = words[end] === "from" ? words.slice(end, seek(words, end, /^(where|returning)$/)) : [];
        this.#scanAssignments(target, words.slice(at + 1, end), within([...lead(), ...from]));
      } else if (trigger) {
        const { targets, value } = assignmentAt(words, at);
        for (const [first, , column] of targets.length > 0 && varies(value) ? targets : []) {
          if (first !== "new" || !column) this.#note(this.#variables, first!);
          else for (const kind of trigger.events) this.mark(trigger.table, kind, column);
        }
      }
    }
  }

  #scanAssignments(table: Table, list: Words, varies: (expression: Words) => boolean): void {
    for (const assignment of splitList(list)) {
      const equals = assignment.indexOf("=");
      const [names, value] = [assignment.slice(0, equals), assignment.slice(equals + 1)];
      for (const { name, volatileDefault } of this.dialect.columns(table)) {
        if (names.includes(name) && (value[0] === "default" ? volatileDefault : varies(value))) {
          this.mark(table, "updated", name);
        }
      }
    }
  }

  /** `rest` is what follows the table's name. */
  #scanInsert(table: Table, rest: Words, within: (from: Words) => (expression: Words) => boolean): void {
    const columns = this.dialect.columns(table);
    let at = rest[0] === "as" ? 2 : 0;
    let names = columns.map(({ name }) => name);
    if (rest[at] === "(" && !/^(select|with|values)$/.test(rest[at + 1]!)) {
      names = splitList(rest.slice(at + 1, closing(rest, at))).map(([name]) => name!);
      at = closing(rest, at) + 1;
    }
    const verb = seek(rest, at, /^(values|select|default)$/);
    const rows: Words[][] = rest[verb] === "default" ? [[]] : [];
    const context = rest.slice(at, verb);
    for (let start = verb; rest[start] === "select"; start = seek(rest, start + 1, /^select$/)) {
      const end = seek(rest, start + 1, /^(from|where|union|except|intersect|on|returning)$/);
      rows.push(splitList(rest.slice(start + 1, end)));
      context.push(...rest.slice(end, seek(rest, end, /^select$/)));
    }
    for (let open = verb + 1; rest[verb] === "values" && rest[open] === "("; open = closing(rest, open) + 2) {
      rows.push(splitList(rest.slice(open + 1, closing(rest, open))));
    }
    const varies = within(context);
    const computed = columns.filter(({ name, volatileDefault }) =>
      rows.some((row) => {
        const star = row.some((item) => item.at(-1) === "*");
        const value = !names.includes(name) ? undefined : star ? row.flat() : row[names.indexOf(name)];
        return !value || /^(null|default)$/.test(value.join(" ")) ? volatileDefault : varies(value);
      })
    );
    for (const { name } of computed) this.mark(table, "inserted", name);
  }
}
