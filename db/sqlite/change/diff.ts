/** The changed rows of a table as SQL that finds them, and the reading of those into parts. */
import type { Layout } from "../../change/manifest.ts";
import type { PartHeader } from "../../change/parts.ts";
import type { Recorder } from "../../change/recorder.ts";
import type { Connection } from "../connection.ts";
import { cellOf, rowOf } from "./cells.ts";

const PART_LENGTH = 200_000;

export interface RowSet {
  kind: PartHeader["kind"];
  /** Tables and a WHERE clause, to follow FROM. */
  from: string;
  /** One expression for each column of the layout. */
  before?: string[];
  after?: string[];
  /** An integer that is indexed and tells the rows apart, or else expressions to sort them by. */
  order: string | string[];
}

export interface TableDiff {
  layout: Layout;
  /** Which of its columns have no type. */
  untyped: boolean[];
  rows: RowSet[];
}

export function hasNoType(type: string): boolean {
  return !/INT|CHAR|CLOB|TEXT/i.test(type) && /^$|BLOB|^ANY$/i.test(type);
}

/** Numbers the rows in a table of their own, so that they can be read a part at a time. */
function numbered(connection: Connection, rows: RowSet, row: (careful: boolean) => string): [RowSet, () => string] {
  const name = connection.scratchName();
  connection.exec(`CREATE TEMP TABLE ${name} AS SELECT ${row(false)} AS r FROM ${rows.from} ORDER BY ${rows.order}`);
  if (
    connection.first(
      `SELECT 1 FROM ${name} WHERE NOT (length(r) = octet_length(r) AND r NOT GLOB '*[^ -~]*' OR is_unicode(r))`,
    )
  ) {
    connection.exec(
      `DELETE FROM ${name}; INSERT INTO ${name} SELECT ${row(true)} FROM ${rows.from} ORDER BY ${rows.order}`,
    );
  }
  return [{ ...rows, from: `${name} WHERE 1`, order: "rowid" }, () => "r"];
}

/** SQLite writes each part whole. Its number of rows follows the size of the part before it. */
function record(connection: Connection, recorder: Recorder, table: number, untyped: boolean[], given: RowSet): void {
  const cells = (careful: boolean): string =>
    rowOf(
      [given.before, given.after].flatMap((values = []) =>
        values.map((value, i) => cellOf(value, careful, untyped[i]!))
      ),
    );
  const [{ kind, from, order }, row] = Array.isArray(given.order) ? numbered(connection, given, cells) : [given, cells];
  const reader = (careful: boolean) => {
    const statement = connection.prepare(`SELECT count(*), max(n), group_concat(r) FROM (
      SELECT ${order} AS n, ${row(careful)} AS r FROM ${from} AND ${order} >= ? ORDER BY ${order} LIMIT ?)`);
    return (start: bigint, limit: number) => statement.get(start, BigInt(limit)) as unknown as [bigint, bigint, string];
  };
  const read = reader(false);
  for (let start = -(2n ** 63n), limit = 16; start < 2n ** 63n;) {
    let count, last, text;
    try {
      [count, last, text] = read(start, limit);
      if (text?.includes("\uFFFD")) [count, last, text] = reader(true)(start, limit);
    } catch (error) {
      // Small rows were followed by large ones.
      if (limit === 1 || !connection.inTransaction || !/too big|out of memory/.test((error as Error).message)) {
        throw error;
      }
      limit = 1;
      continue;
    }
    if (count > 0) recorder.addRows({ table, kind, count: Number(count) }, text);
    if (count < limit) return;
    start = last + 1n;
    limit = Math.max(1, Math.min(limit * 8, Math.floor(limit * PART_LENGTH / text.length)));
  }
}

/** Returns the position of the layout in the manifest. */
export function recordDiff(connection: Connection, recorder: Recorder, { layout, untyped, rows }: TableDiff): number {
  const table = recorder.addTable(layout);
  for (const set of rows) record(connection, recorder, table, untyped, set);
  return table;
}
