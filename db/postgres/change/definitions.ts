/** The schema as definitions, and the difference between two of them. */
import { KEPT_VERSION, type SchemaChange } from "../../change/manifest.ts";
import type { Catalog, Relation } from "../catalog.ts";
import type { Connection } from "../connection.ts";
import type { Clause, ClauseRow } from "./clauses.ts";
import { OBJECT_CLAUSES, OBJECTS } from "./object_clauses.ts";
import { tableClauses } from "./table_clauses.ts";

export interface Definition {
  /** Stays the same through a rename. */
  id: string;
  type: string;
  name: string;
  /** The table that an index or a trigger belongs to. */
  table?: string;
  /** The oid of that table, or of the object itself. */
  host: number;
  /** The qualified and quoted name of the host. */
  sql: string;
  columns: { name: string; definition: string }[];
  clauses: Clause[];
}

export interface Redefinition {
  before?: Definition;
  after?: Definition;
}

export const labelOf = ({ type, name, table }: Definition): string => JSON.stringify([type, name, table]);

/** Equal for definitions that differ at most in the order of their columns. */
export function signatureOf({ sql, columns, clauses }: Definition): string {
  return JSON.stringify(
    [sql, ...columns.map(({ definition }) => definition), ...clauses.map(({ make }) => make)].sort(),
  );
}

/** These relations, and every schema, type and sequence. */
export async function readDefinitions(
  connection: Connection,
  catalog: Catalog,
  relations: Relation[] = catalog.relations,
  version: number = KEPT_VERSION,
): Promise<Definition[]> {
  const definitions = new Map<string, Definition>();
  const oids = `{${relations.map(({ oid }) => oid)}}`;
  for (const { oid, root, kind, name, sql, columns } of await catalog.tables(relations)) {
    const own = kind === "table" && root === oid ? columns.map(({ name, definition }) => ({ name, definition })) : [];
    definitions.set(`${oid}`, { id: `${oid}`, type: kind, name, host: oid, sql, columns: own, clauses: [] });
  }
  for (const object of await connection.records<Definition>(OBJECTS)) {
    definitions.set(object.id, { ...object, clauses: [] });
  }
  const rows = [
    ...await connection.records<ClauseRow>(tableClauses(version), oids),
    ...await connection.records<ClauseRow>(OBJECT_CLAUSES),
  ];
  for (const { id, type, name, host, ...clause } of rows) {
    if (!definitions.has(id)) {
      const { name: table, sql } = catalog.get(host)!;
      definitions.set(id, { id, type: type!, name: name!, table, host, sql, columns: [], clauses: [] });
    }
    definitions.get(id)!.clauses.push(clause);
  }
  return [...definitions.values()];
}

/** The sequences that were restarted and the materialized views that were refreshed, as they were before. */
export function renewalsIn({ before, after }: Redefinition): Clause[] {
  return before?.clauses.filter(({ make, storage }) =>
    storage && after?.clauses.some((now) => now.make === make && now.storage !== storage)
  ) ?? [];
}

/** What is dropped and made again is the same object. A table is not: its rows are others. */
export function redefinitions(before: Definition[], after: Definition[]): Redefinition[] {
  const [byId, namesakes] = [new Map(after.map((item) => [item.id, item])), byLabel(after)];
  const known = new Set(before.map(({ id }) => id));
  const unpaired = new Set(after);
  const pairs = before.map((was): Redefinition => {
    const namesake = was.type === "table" ? undefined : namesakes.get(labelOf(was));
    const is = byId.get(was.id) ?? (namesake && !known.has(namesake.id) ? namesake : undefined);
    // What hangs on a table that was replaced went with it.
    const paired = is?.table && !byId.has(`${was.host}`) ? undefined : is;
    if (paired) unpaired.delete(paired);
    return { before: was, after: paired };
  });
  const differs = ({ before, after }: Redefinition): boolean =>
    !after || signatureOf(before!) !== signatureOf(after) || orderOf(before!) !== orderOf(after) ||
    renewalsIn({ before, after }).length > 0;
  const created = [...unpaired].sort((a, b) =>
    Number(!!a.table) - Number(!!b.table) || (labelOf(a) < labelOf(b) ? -1 : 1)
  );
  const changed = pairs.filter(differs)
    .sort(({ before: a }, { before: b }) =>
      Number(!!a!.table) - Number(!!b!.table) || (labelOf(a!) < labelOf(b!) ? -1 : 1)
    );
  return [...changed, ...created.map((is) => ({ after: is }))];
}

const orderOf = ({ columns }: Definition): string => JSON.stringify(columns.map(({ name }) => name));

/** As a person would write it. */
export function toSql({ type, sql, columns, clauses }: Definition): string {
  const inline = (column: string | null): string[] =>
    clauses.filter((clause) => clause.inline !== null && clause.column === column).map((clause) => clause.inline!);
  const lines = [...columns.map(({ name, definition }) => [definition, ...inline(name)].join(" ")), ...inline(null)];
  const head = type === "table" ? [`CREATE TABLE ${sql} (\n  ${lines.join(",\n  ")}\n)`] : [];
  return [...head, ...clauses.filter(({ inline }) => type !== "table" || inline === null).map(({ make }) => make)]
    .join(";\n");
}

export function schemaChangeOf({ before, after }: Redefinition): SchemaChange {
  const { type, table } = (after ?? before)!;
  return {
    type,
    table,
    before: before?.name,
    after: after?.name,
    beforeSql: before && toSql(before),
    afterSql: after && toSql(after),
  };
}

/** Their clauses, in an order in which they can be made. */
export function inOrder(definitions: Definition[]): Clause[] {
  return definitions.toSorted((a, b) => a.host - b.host).flatMap(({ clauses }) => clauses).sort((a, b) =>
    a.rank - b.rank
  );
}

export const byLabel = (all: Definition[]): Map<string, Definition> =>
  new Map(all.map((item) => [labelOf(item), item]));

/** The tables and views that bear a name which the change, or one of the `others`, has to do with. */
export function namedBy(changes: Redefinition[], { relations }: Catalog, others: Definition[] = []): Relation[] {
  const names = new Set([...changes.flatMap(({ before, after }) => [before, after]), ...others].map((one) => one?.sql));
  return relations.filter(({ sql }) => names.has(sql));
}
