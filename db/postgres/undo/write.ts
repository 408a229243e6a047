/**
 * Writes the rows of an undo in one statement. Foreign keys are checked and cascades fire only at its end, when every
 * row is back, so the order of the tables does not matter and a cascade finds nothing left to do.
 */
import { conflict } from "../../change/conflicts.ts";
import type { Cell } from "../../change/parts.ts";
import type { Connection } from "../connection.ts";
import { quoteName } from "../sql_text.ts";
import type { KeptTable } from "./kept_table.ts";
import { asJson, locationIn } from "../change/conditions.ts";
import { type Row, rowsOf } from "../change/rows.ts";
import type { Notes } from "../change/work.ts";

export interface Writes {
  kept: KeptTable;
  deletes: Row[];
  /** Each with the cells that it is to have. */
  updates: (Row & { wanted: Cell[] })[];
  inserts: Cell[][];
}

interface Write {
  table: string;
  deletes?: boolean;
  rows: Cell[][];
  /** `from` yields each of the rows as `k.v`. */
  sql(from: string): string;
}

const HERE = "t.tableoid = (k.v->>0)::oid AND t.ctid = (k.v->>1)::tid";
const locationCells = ({ location }: Row): Cell[] => location.split(" ").map((text) => JSON.stringify(text));

/** The positions of the columns that an undo can write. */
export function writable({ layout }: KeptTable): number[] {
  return [...layout.columns.keys()].filter((i) => layout.columns[i]!.was?.generated === false);
}

function statementsOf({ kept, deletes, updates, inserts }: Writes): [Write, Write, Write] {
  const { table, layout: { columns } } = kept;
  const name = (i: number): string => quoteName(columns[i]!.before!);
  const value = (i: number, slot: number): string => `(k.v->>${slot})::${columns[i]!.was!.type}`;
  const all = writable(kept);
  const altered = all.filter((i) => updates.some(({ cells, wanted }) => cells[i] !== wanted[i]));
  const set = altered.map((i, slot) => `${name(i)} = ${value(i, slot + 2)}`);
  return [{
    table: table.name,
    deletes: true,
    rows: deletes.map(locationCells),
    sql: (from) => `DELETE FROM ${rowsOf(table)} AS t USING ${from} WHERE ${HERE}`,
  }, {
    table: table.name,
    rows: updates.map((row) => [...locationCells(row), ...altered.map((i) => row.wanted[i]!)]),
    sql: (from) => `UPDATE ${rowsOf(table)} AS t SET ${set} FROM ${from} WHERE ${HERE}`,
  }, {
    table: table.name,
    rows: inserts.map((cells) => all.map((i) => cells[i]!)),
    sql: (from) =>
      `INSERT INTO ${table.sql} AS t (${all.map(name)}) OVERRIDING SYSTEM VALUE SELECT ${all.map(value)} FROM ${from}`,
  }];
}

export async function write(connection: Connection, all: Writes[], notes: Notes): Promise<void> {
  const byTable = all.map(statementsOf);
  // Unique keys are checked at once, so the writes that free a key come before those that take one.
  const writes = [0, 1, 2].flatMap((kind) => byTable.map((three) => three[kind]!)).filter(({ rows }) =>
    rows.length > 0
  );
  if (writes.length === 0) return;
  const parts = writes.map(({ sql }, i) =>
    `w${i} AS (${sql(`jsonb_array_elements($${i + 1}) AS k(v)`)} RETURNING ${locationIn("t")})`
  );
  const done = writes.map(() => 0);
  for (const { deletes, updates } of all) {
    for (const { location } of [...deletes, ...updates]) notes.locations.old.push(location);
  }
  await connection.run([{
    sql: `WITH ${parts} ${writes.map((_, i) => `SELECT ${i}, * FROM w${i}`).join(" UNION ALL ")}`,
    values: writes.map(({ rows }) => asJson(rows)),
    onRow(row) {
      done[Number(row[0])]!++;
      if (!writes[Number(row[0])]!.deletes) notes.returned("new", row);
    },
  }]);
  const short = writes.find(({ rows }, i) => done[i] !== rows.length);
  if (short) conflict({ kind: "write_blocked", name: short.table });
}
