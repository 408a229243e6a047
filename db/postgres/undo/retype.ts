/** Gives columns their old types. The rows of the copy get their old values, and other rows must lose nothing by a cast. */
import { conflict, UndoConflict } from "../../change/conflicts.ts";
import type { Catalog, Column, Relation, Table } from "../catalog.ts";
import { HELD_TYPES } from "../change/held_types.ts";
import { at } from "../change/conditions.ts";
import { bytesOf, RowReader, whyNotWhole } from "../change/rows.ts";
import type { Connection, Step } from "../connection.ts";
import { isRefusal } from "../errors.ts";
import { quoteName, quoteText } from "../sql_text.ts";
import { textOf } from "../values.ts";
import { KeptTable } from "./kept_table.ts";
import type { Restored } from "./rows.ts";

/** About where copying a whole table passes the memory bound of a change. */
const LARGE_TABLE_BYTES = 20_000_000;
const LOCATION = "(tableoid || ' ' || ctid)";

const HOLDERS = `${HELD_TYPES}
  SELECT host::int8, name, type::int8 FROM held JOIN pg_attribute ON attrelid = host AND attnum = number
  WHERE type = ANY ($1::oid[]) AND attinhcount = 0`;

export interface Retyping {
  table: Table;
  restored?: Restored;
  /** Each with the type and collation that it is to have. */
  columns: Pick<Column, "name" | "type" | "definition">[];
}

const collationOf = ({ definition }: { definition: string }): string =>
  / COLLATE ("([^"]|"")*"|[^" ])+/.exec(definition)?.[0] ?? "";

/** The columns whose type the change altered, and those that hold one of the `replaced` types, which are made again. */
export async function findRetypings(
  connection: Connection,
  catalog: Catalog,
  relations: Relation[],
  tables: Restored[],
  replaced: { host: number; name: string }[],
): Promise<Retyping[]> {
  type Holder = { host: number; name: string; type: number };
  const holders = replaced.length > 0
    ? await connection.records<Holder>(HOLDERS, `{${replaced.map(({ host }) => host)}}`)
    : [];
  const retypings: Retyping[] = [];
  for (const relation of relations.filter(({ kind }) => kind === "table")) {
    const restored = tables.find(({ layout }) => layout.is && layout.was?.sql === relation.sql);
    const held = holders.filter(({ host }) => host === relation.oid);
    if (!restored && held.length === 0) continue;
    const table = await catalog.table(relation);
    const columns = table.columns.flatMap((now) => {
      const was = restored ? restored.layout.columns.find(({ before }) => before === now.name)?.was : now;
      const differs = was && (was.type !== now.type || collationOf(was) !== collationOf(now));
      return was && (differs || held.some(({ name }) => name === now.name)) ? { ...was, name: now.name } : [];
    });
    // The undo of an added value rewrites tables that the change itself did not touch.
    const type = replaced.find(({ host }) => host === held[0]?.type);
    if (type && columns.length > 0) {
      if (whyNotWhole(table) || await bytesOf(connection, table) > LARGE_TABLE_BYTES) {
        conflict({ kind: "type_in_use", name: type.name });
      }
    }
    if (columns.length > 0) retypings.push({ table, restored, columns });
  }
  return retypings;
}

/** Two types that have no cast between them may still read each other's text. */
async function castsBetween(connection: Connection, from: string, to: string): Promise<string> {
  await connection.execute("SAVEPOINT probe");
  const via = await connection.execute(`SELECT NULL::${from}::${to}::${from} WHERE false`)
    .then(() => "::", (error) => isRefusal(error) ? "::text::" : Promise.reject(error));
  await connection.execute("ROLLBACK TO probe", "RELEASE probe");
  return via;
}

/** The server's own message would quote the value, and name no column. */
function asFailedCast<T>(error: T, table: Table, columns: Retyping["columns"]): T | UndoConflict {
  if (!isRefusal(error) || !error.code!.startsWith("22")) return error;
  const names = columns.map(({ name, type }) => `${table.name}.${name} (${type})`);
  return new UndoConflict({ kind: "cast_failed", columns: names });
}

/** The statement that does it. `catalog` is as of now, and the rows are still where they were found. */
export async function retype(connection: Connection, catalog: Catalog, retyping: Retyping): Promise<Step> {
  const { restored, columns } = retyping;
  const table = await catalog.table(catalog.get(retyping.table.oid)!);
  const written = restored?.rows.filter(({ after }) => after) ?? [];
  const actions: string[] = [];
  for (const column of columns) {
    const [name, present] = [quoteName(column.name), table.columns.find(({ name }) => name === column.name)!.type];
    const via = await castsBetween(connection, present, column.type);
    let value = `${name}${via}${column.type}`;
    if (restored) {
      const { layout, found } = restored;
      const i = layout.columns.findIndex(({ before }) => before === column.name);
      const own = [...written.entries()].filter(([, { before, after }]) => before?.[i] !== after![i]);
      const reader = new RowReader(connection);
      const [other] = await reader.locations(table, {
        where: `CASE WHEN $1::jsonb ? ${LOCATION} THEN false
          ELSE (${value})${via}${present}::text IS DISTINCT FROM ${name}::text END`,
        values: [JSON.stringify(Object.fromEntries(own.map(([n]) => [found![n]!.location, 0])))],
      }, "LIMIT 1").catch((error) => Promise.reject(asFailedCast(error, table, [column])));
      if (other) {
        const rows = (await KeptTable.find(catalog, layout, "before")).spread(await reader.rows(table, at([other])));
        const row = rows.find(({ location }) => location === other)!.cells;
        conflict({ kind: "value_too_wide", layout, row, column: layout.columns[i]! });
      }
      // A key keeps the value by which its row will be found.
      const known = layout.key.includes(i) ? [] : own.filter(([, { before }]) => before);
      const old = quoteText(
        JSON.stringify(Object.fromEntries(known.map(([n, { before }]) => [found![n]!.location, textOf(before![i]!)]))),
      );
      if (known.length > 0) {
        value =
          `CASE WHEN ${old}::jsonb ? ${LOCATION} THEN (${old}::jsonb ->> ${LOCATION})::${column.type} ELSE ${value} END`;
      }
    }
    actions.push(`ALTER ${name} TYPE ${column.type}${collationOf(column)} USING ${value}`);
  }
  return {
    sql: `ALTER TABLE ${table.sql} ${actions.join(", ")}`,
    onError: (error) => asFailedCast(error, table, columns),
  };
}
