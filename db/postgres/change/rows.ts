/** Reads rows as cells. */
import type { Cell } from "../../change/parts.ts";
import { BEYOND_REACH } from "../../change/statements.ts";
import { forbidden, unrehearsable } from "../../rejection.ts";
import type { Column, Table } from "../catalog.ts";
import type { Connection, Step, Text } from "../connection.ts";
import { quoteName } from "../sql_text.ts";
import { toCell } from "../values.ts";
import { type Budget, CELL_BYTES, passed, ROW_BYTES } from "./budget.ts";
import {
  asJson,
  at,
  comparison,
  type Condition,
  ctidsOf,
  hasKeyIn,
  type Location,
  locationIn,
  type Lookup,
} from "./conditions.ts";

export const FIRST_CHUNK_ROWS = 50;
const [CHUNK_ROWS, CHUNK_BYTES] = [2000, 1_000_000];

/** How many rows to read next, after so many came to so many bytes. */
export const nextChunkRows = (rows: number, bytes: number): number =>
  Math.ceil(Math.min(CHUNK_ROWS, rows * CHUNK_BYTES / bytes));

type Take = (row: Text[], cells: Cell[], bytes: number) => void;

export interface Row {
  location: Location;
  /** One for each column that the role can read. */
  cells: Cell[];
}

export const readable = (table: Table): Column[] => table.columns.filter((column) => column.readable);
/** Why no copy of the table would be complete, if none would. */
export function whyNotWhole(table: Table): string | undefined {
  if (table.hidesRows) return `row-level security may hide rows of ${table.name} from this server's role`;
  if (readable(table).length < table.columns.length) {
    return `${table.name} has columns that this server's role cannot read`;
  }
}

/** Refuses a change that needs the whole table, if some of it cannot be read. */
export function checkWhole(table: Table): void {
  if (readable(table).length < table.columns.length) forbidden(BEYOND_REACH);
  if (table.hidesRows) unrehearsable(`What it does cannot be shown or kept: ${whyNotWhole(table)}.`);
}

/** A table that others inherit from is a table of its own. A partitioned one is all of its partitions. */
export const rowsOf = (table: Table): string => table.partitioned ? table.sql : `ONLY ${table.sql}`;
const cellsOf = (table: Table): string[] => readable(table).map(({ name }) => `t.${quoteName(name)}`);

/** The size of a table's rows on disk, with its partitions. */
export async function bytesOf(connection: Connection, { sql }: Pick<Table, "sql">): Promise<number> {
  const size = "SELECT coalesce(sum(pg_relation_size(relid)), pg_relation_size($1)) FROM pg_partition_tree($1)";
  return Number((await connection.rows(size, sql))[0]![0]);
}

export class RowReader {
  constructor(readonly connection: Connection) {}

  /** `tail` is what follows the condition. */
  async locations(table: Table, { where, values }: Condition, tail: string = ""): Promise<Location[]> {
    const found = `SELECT t.tableoid, t.ctid FROM ${rowsOf(table)} AS t WHERE ${where} ${tail}`;
    const [row] = await this.connection.rows(
      `SELECT string_agg(${locationIn("f")}, ';') FROM (${found}) AS f`,
      ...values,
    );
    return row![0]?.split(";") ?? [];
  }

  /** The distinct values of some columns. */
  async values(table: Table, columns: string[], { where, values }: Condition): Promise<Cell[][]> {
    const tuples: Cell[][] = [];
    const sql = `SELECT DISTINCT ${columns.map((name) => `t.${quoteName(name)}`)} FROM ${
      rowsOf(table)
    } AS t WHERE ${where}`;
    await this.connection.run([reading(sql, values, 0, (_, cells) => tuples.push(cells))]);
    return tuples;
  }

  /** A condition for the rows, of this snapshot or another, that have the keys of these. */
  async withKeysOf(table: Table, locations: Iterable<Location>): Promise<Condition> {
    const { where, values } = at(locations);
    const key = table.key.map((name) => `t.${quoteName(name)}`);
    const types = table.key.map((name) => table.columns.find((column) => column.name === name)!.type);
    const arrays = key.map((column) => `coalesce(array_agg(${column}::text), '{}')`);
    const [row] = await this.connection.rows(`SELECT ${arrays} FROM ${rowsOf(table)} AS t WHERE ${where}`, ...values);
    return { where: hasKeyIn(key, types, 1), values: row! };
  }

  /** With a `budget`, for rows that will be held. */
  async rows(table: Table, { where, values }: Condition, budget?: Budget): Promise<Row[]> {
    const rows: Row[] = [];
    const sql = `SELECT ${[locationIn("t"), ...cellsOf(table)]} FROM ${rowsOf(table)} AS t WHERE ${where}`;
    await this.connection.run([reading(sql, values, 1, ([location], cells, bytes) => {
      budget?.spend(bytes);
      rows.push({ location: location!, cells });
    })]);
    return rows;
  }

  /**
   * Returns a function that reads the next of those rows, in the order of these columns or else as they are stored,
   * and resolves to their size. With a `lead` of 1, each row starts with its location.
   */
  cursor(
    table: Table,
    locations: Set<Location>,
    order: Lookup | undefined,
    lead: 0 | 1,
  ): (count: number, take: Take) => Promise<number> {
    const { where, values } = at(locations);
    const sorted = order ? comparison(order)[0] : "t.tableoid, t.ctid";
    const columns = [...lead ? [locationIn("t")] : [], ...cellsOf(table)];
    const select = `SELECT ${columns} FROM ${rowsOf(table)} AS t WHERE ${where} ORDER BY ${sorted}`;
    const first: Step[] = [{ sql: `DECLARE chunks NO SCROLL CURSOR FOR ${select}`, values }];
    return async (count, take) => {
      let size = 0;
      const fetch = reading(`FETCH ${count} FROM chunks`, [], lead, (row, cells, bytes) => {
        size += bytes;
        take(row, cells, bytes);
      });
      await this.connection.run([...first.splice(0), fetch]);
      return size;
    };
  }

  closeCursor(): Promise<void> {
    return this.connection.execute("CLOSE chunks");
  }

  /** Those rows a few at a time. */
  async *chunks(table: Table, locations: Set<Location>, order?: Lookup): AsyncGenerator<Row[]> {
    if (locations.size === 0) return;
    const next = this.cursor(table, locations, order, 1);
    for (let wanted = FIRST_CHUNK_ROWS; wanted > 0;) {
      const rows: Row[] = [];
      let count = 0;
      const size = await next(wanted, ([location], cells) => {
        count++;
        if (locations.has(location!)) rows.push({ location: location!, cells });
      });
      wanted = count < wanted ? 0 : nextChunkRows(count, size);
      yield rows;
    }
    await this.closeCursor();
  }

  /** An old version points at the one that replaced it, even if the key changed or there is none. */
  async successors(table: Table, old: Row[]): Promise<(Row | undefined)[]> {
    const found: (Row | undefined)[] = [];
    const sql = `SELECT ${[locationIn("t"), "s.n", ...cellsOf(table)]}
      FROM (SELECT n, currtid2($1, ctid) AS ctid FROM unnest($2::tid[]) WITH ORDINALITY AS u(ctid, n)) AS s,
        LATERAL (SELECT ${[
      "tableoid",
      "ctid",
      ...cellsOf(table),
    ]} FROM ONLY ${table.sql} AS t WHERE t.ctid = s.ctid OFFSET 0) AS t`;
    await this.connection.run([
      reading(sql, [table.sql, ctidsOf(old.map(({ location }) => location))], 2, ([location, n], cells) => {
        found[Number(n) - 1] = { location: location!, cells };
      }),
    ]);
    return found;
  }

  /** The rows that match each tuple. Equal tuples share one array. */
  async matching(table: Table, lookup: Lookup, tuples: Cell[][]): Promise<Row[][]> {
    if (tuples.length === 0) return [];
    const distinct = new Map(tuples.map((tuple) => [`${tuple}`, { tuple, rows: [] as Row[] }]));
    const groups = [...distinct.values()];
    const [own, given] = comparison(lookup);
    const sql = `SELECT ${[locationIn("t"), "k.n", ...cellsOf(table)]}
      FROM jsonb_array_elements($1) WITH ORDINALITY AS k(v, n) JOIN ${rowsOf(table)} AS t ON (${own}) = (${given})`;
    await this.connection.run([
      reading(sql, [asJson(groups.map(({ tuple }) => tuple))], 2, ([location, n], cells) => {
        groups[Number(n) - 1]!.rows.push({ location: location!, cells });
      }),
    ]);
    return tuples.map((tuple) => distinct.get(`${tuple}`)!.rows);
  }
}

/** The first `lead` columns stay text, and the rest become cells. */
export function reading(
  sql: string,
  values: Text[],
  lead: number,
  take: Take,
): Step {
  return {
    sql,
    values,
    onRow(row, fields) {
      const cells: Cell[] = new Array(row.length - lead);
      let bytes = ROW_BYTES;
      for (let i = lead; i < row.length; i++) {
        bytes += CELL_BYTES + (cells[i - lead] = toCell(row[i]!, fields[i]!.dataTypeID)).length;
      }
      take(row, cells, bytes);
      passed(bytes);
    },
  };
}
