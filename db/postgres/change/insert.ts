/** Adds rows under db:write, which needs no confirmation because it removes nothing. */
import { checkRowLengths, explainRemoval } from "../../change/statements.ts";
import type { Inserted, Insertion, Limits, Value } from "../../database.ts";
import { forbidden, Positioned, Rejection } from "../../rejection.ts";
import { startKeys } from "../../reply.ts";
import type { Table } from "../catalog.ts";
import type { Step, Text } from "../connection.ts";
import { isRefusal } from "../errors.ts";
import { quoteName } from "../sql_text.ts";
import { toParameter, toStored } from "../values.ts";
import type { VisibleSchema } from "../visible_schema.ts";
import { FOREIGN_WRITE } from "./counters.ts";
import { readable } from "./rows.ts";
import { locationIn } from "./conditions.ts";
import type { Notes, Work } from "./work.ts";

const [BATCH_ROWS, BATCH_VALUES] = [500, 60_000];
const SKIPPED = "A trigger or rule of the table skipped this row, so nothing was added. Check for a duplicate key.";

async function insertRows(visible: VisibleSchema, table: Table, insertion: Insertion, notes: Notes, limits: Limits) {
  const { connection } = visible;
  const columns = visible.writableColumns(table, insertion.columns).map(({ name }) => quoteName(name));
  const position = checkRowLengths(insertion);
  const rows = insertion.rows.map((row, index) => {
    try {
      return row.map(toParameter);
    } catch (error) {
      throw new Positioned(position(index), error);
    }
  });
  const returns = table.traceable && !table.hasRules;
  const showsKey = returns && table.key.every((name) => readable(table).some((column) => column.name === name));
  const key = showsKey ? table.key : [];
  const { keys, add } = startKeys(key, limits);
  let wanted = true;

  const stepFor = (batch: Text[][]): Step => {
    const tuples = batch.map((_, i) => `(${columns.map((_, j) => `$${i * columns.length + j + 1}`)})`);
    const values = columns.length > 0
      ? `(${columns}) VALUES ${tuples}`
      : `SELECT FROM generate_series(1, ${batch.length})`;
    const returning = returns ? `RETURNING ${[...key.map(quoteName), locationIn(table.sql)]}` : "";
    return {
      sql: `INSERT INTO ${table.sql} ${values} ${returning}`,
      values: batch.flat(),
      onRow(row, fields) {
        notes.returned("new", row);
        wanted &&= add(key.map((_, i) => toStored(row[i] as Text, fields[i]!.dataTypeID)));
      },
    };
  };
  /** Returns why the rows did not all go in. */
  const attempt = async (batch: Text[][]): Promise<Error | undefined> => {
    let count = 0;
    try {
      await connection.run([{ sql: "SAVEPOINT batch" }, { ...stepFor(batch), onDone: (done) => count = done }]);
    } catch (error) {
      if (isRefusal(error)) return error;
      throw error;
    }
    return count === batch.length ? undefined : new Rejection("sql_error", SKIPPED);
  };

  const size = Math.min(BATCH_ROWS, Math.floor(BATCH_VALUES / columns.length));
  for (let start = 0; start < rows.length; start += size) {
    const batch = rows.slice(start, start + size);
    const fault = await attempt(batch);
    if (!fault) continue;
    // The server does not say which row it was. Go through them one by one.
    await connection.execute("ROLLBACK TO batch");
    for (const [i, row] of batch.length > 1 ? batch.entries() : []) {
      const own = await attempt([row]);
      if (own) throw new Positioned(position(start + i), own);
    }
    throw new Positioned(batch.length > 1 ? "" : position(start), fault);
  }
  const id: Value | Record<string, Value> = key.length > 1 ? keys[0]! : keys[0]?.[key[0]!] ?? null;
  return { inserted: rows.length, keys, id };
}

/** `inserted` is for when the work has been committed. */
export function insertion(rows: Insertion, limits: Limits): { work: Work; inserted(): Inserted } {
  let result: Inserted, table: Table;
  const work: Work = {
    changesSchema: false,
    async perform(visible, notes) {
      table = await visible.writableTable(rows.table);
      notes.direct.add(table.oid);
      notes.writesOnce = true;
      if (visible.catalog.relations.some(({ kind, root }) => kind === "foreign table" && root === table.oid)) {
        forbidden(FOREIGN_WRITE);
      }
      result = await insertRows(visible, table, rows, notes, limits);
    },
    // The server's own count decides, since it includes rows that the role cannot see.
    check({ writes, after }) {
      if ([...writes.values()].every(({ deleted }) => deleted === 0)) return;
      const culprits = table.triggers.filter(({ body }) => after.mayRead && /\bdelete\b/i.test(body));
      forbidden(explainRemoval(culprits.map(({ name }) => name)));
    },
  };
  return { work, inserted: () => result };
}
