/**
 * A schema change destroys old rows, or locks them against the connection that would read them, so they are read
 * before it runs. A small table is read whole. Of a big one only the rows that change are read, if they are few.
 */
import type { Loss } from "../../change/manifest.ts";
import type { Catalog, Table } from "../catalog.ts";
import type { Connection } from "../connection.ts";
import { quoteName } from "../sql_text.ts";
import { holdsTooLong } from "../unrehearsed/postponer.ts";
import { FEW_ROWS, isBig, sizeOfTable } from "../unrehearsed/size.ts";
import { type Budget, fitsInMemory } from "./budget.ts";
import type { Counts } from "./counters.ts";
import { at, type Condition, EVERY_ROW } from "./conditions.ts";
import { checkWhole, type Row, type RowReader, rowsOf } from "./rows.ts";
import type { Side } from "./work.ts";

/** What a run of the change did to a table that it leaves unreadable. */
export interface Need {
  table: Table;
  /** The names of the columns that go. */
  dropped: string[];
  /** It is converted if it is rewritten, or a column gets another type. */
  fate: "kept" | "converted" | "emptied";
  /** How many rows it wrote. */
  written: number;
  /** Set if it is only foreseen, so that the rehearsal has no rows to show. */
  isPostponed?: boolean;
}

interface Plan extends Need {
  /** The rows to read. */
  rows: Condition;
  isBig: boolean;
  /** Set if it changes other rows than those. */
  isUncopied?: boolean;
  lost: Loss[];
}

/** Rows that were written since a transaction began, or that it wrote and gave back. */
const TOUCHED = "age(t.xmin) <= age(xid($1::xid8)) OR (t.xmax <> 0 AND age(t.xmax) <= age(xid($1::xid8)))";
/** Of a row type, IS NOT NULL would ask about each field. */
const holdsValue = (column: string): string => `num_nonnulls(t.${quoteName(column)}) > 0`;

async function plan(connection: Connection, need: Need, transaction: string): Promise<Plan> {
  const { table, dropped, fate, written, isPostponed } = need;
  checkWhole(table);
  const size = await sizeOfTable(connection, table.oid);
  const whole: Plan = { ...need, rows: EVERY_ROW, isBig: isBig(size), lost: [] };
  // A copy of a table that goes is worth more than the wait of an application that is about to lose it.
  if (!whole.isBig && !isPostponed || fate === "emptied" && fitsInMemory(size, table.columns.length)) return whole;

  const counted = fate === "emptied" ? ["count(*)"] : dropped.map((name) => `count(t.${quoteName(name)})`);
  const [counts = []] = counted.length > 0 ? await connection.rows(`SELECT ${counted} FROM ${rowsOf(table)} AS t`) : [];
  const lost = counts.map((count, i) => ({ table: table.name, column: dropped[i], count: Number(count) }));
  const values = lost.reduce((sum, { count }) => sum + count, 0);
  const isFew = fate === "kept" && values <= (isPostponed ? 0 : FEW_ROWS);
  if (written > (fate === "kept" ? FEW_ROWS : 0)) throw holdsTooLong(table.name);
  const where = ["false", ...isFew ? dropped.map(holdsValue) : [], ...written > 0 ? [TOUCHED] : []].join(" OR ");
  return {
    ...whole,
    rows: { where, values: written > 0 ? [transaction] : [] },
    ...!isFew && { isUncopied: true, lost },
  };
}

function covers(plan: Plan | undefined, { dropped, fate, written }: Need): boolean {
  if (!plan || plan.rows === EVERY_ROW) return !!plan;
  return dropped.every((name) => plan.dropped.includes(name)) && (fate === "kept" || fate === plan.fate) &&
    (written === 0 || plan.written > 0);
}

export class Copying {
  readonly #plans = new Map<number, Plan>();

  /** Only a run tells what a change needs. Returns whether to run it again, and has then rolled this run back. */
  async extend(connection: Connection, needs: Need[], transaction: string): Promise<boolean> {
    const missing = needs.filter((need) => !covers(this.#plans.get(need.table.oid), need));
    if (missing.length === 0) return false;
    await connection.run([{ sql: "ROLLBACK" }, ...connection.begin("READ ONLY")]);
    for (const need of missing) this.#plans.set(need.table.oid, await plan(connection, need, transaction));
    await connection.execute("ROLLBACK");
    return true;
  }

  /** To run before the snapshot, or a row committed in between would be lost without being copied. */
  locks(isRehearsal: boolean): string[] {
    return [...this.#plans.values()].filter(({ isBig }) => !(isBig && isRehearsal))
      .map(({ table }) => `LOCK TABLE ${table.sql}`);
  }

  async read(reader: RowReader, catalog: Catalog, budget: Budget): Promise<Map<number, Row[]>> {
    const copies = new Map<number, Row[]>();
    for (const table of await catalog.tables([...this.#plans.keys()].flatMap((oid) => catalog.get(oid) ?? []))) {
      checkWhole(table);
      copies.set(table.oid, await reader.rows(table, this.#plans.get(table.oid)!.rows, budget));
    }
    return copies;
  }

  isWhole(oid: number): boolean {
    return (this.#plans.get(oid)?.rows ?? EVERY_ROW) === EVERY_ROW;
  }

  /** The rows to compare, before and after. The server's counts prove that none is missed. */
  async readAgain(
    reader: RowReader,
    table: Table,
    old: Row[],
    counts: Counts | undefined,
    budget: Budget,
  ): Promise<Record<Side, Row[]>> {
    if (this.isWhole(table.oid)) return { old, new: await reader.rows(table, EVERY_ROW, budget) };
    const { inserted = 0, updated = 0, deleted = 0 } = counts ?? {};
    const gone = new Map(old.map((row) => [row.location, row]));
    const same = (await reader.rows(table, at(gone.keys()), budget)).filter(({ location }) => gone.delete(location));
    const fresh = inserted > 0 || (updated > 0 && (table.partitioned || !table.mayReadWhole))
      ? await reader.rows(table, { where: "age(t.xmin) <= 0", values: [] }, budget)
      : updated > 0
      ? (await reader.successors(table, [...gone.values()])).flatMap((row) => row ?? [])
      : [];
    if (gone.size !== updated + deleted || fresh.length !== inserted + updated) throw holdsTooLong(table.name);
    // Rows that the application touched meanwhile were read too, and must not stand for all that lose a value.
    const { isUncopied } = this.#plans.get(table.oid)!;
    return isUncopied ? { old: [...gone.values()], new: fresh } : { old, new: [...same, ...fresh] };
  }

  /** The big tables whose rows change, and are neither shown nor copied. */
  get uncopied(): Pick<Plan, "table" | "fate" | "lost">[] {
    return [...this.#plans.values()].filter(({ isUncopied }) => isUncopied);
  }
}
