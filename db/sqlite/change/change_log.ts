/** Follows every table that a change touches, through renames, drops and rebuilds, and gives the net difference. */
import type { Connection } from "../connection.ts";
import { type Column, type Schema, storageOf, type Table } from "../schema.ts";
import { fold } from "../sql_text.ts";
import type { TableDiff } from "./diff.ts";
import { inMain, shapeOf } from "./shape.ts";
import { diffAltered, diffCreated, diffDropped, diffRebuilt, type Rewrites } from "./table_diff.ts";
import { TableLog } from "./table_log.ts";
import type { WriteSet } from "./write_set.ts";

/** One table, whatever it is called at the moment. One that the change created has no log: all its rows are new. */
interface Tracked {
  name?: string;
  log?: TableLog;
  direct?: boolean;
}

const holdsRows = (table: Table): boolean =>
  table.kind !== "view" && table.kind !== "shadow" && storageOf(table) === "rows";

export class ChangeLog {
  /** Virtual tables that were written and have no rows of their own, with the way they store them. */
  readonly uncounted = new Map<string, "index" | "opaque">();
  /** The definitions of the tables and triggers involved. */
  readonly definitions = new Set<string>();
  readonly #all: Tracked[] = [];
  readonly #byName = new Map<string, Tracked>();
  #schema: Schema;

  constructor(private readonly connection: Connection, readonly before: Schema) {
    this.#schema = before;
  }

  get schema(): Schema {
    return this.#schema;
  }

  /** Call this before a statement that writes rows. */
  watch(writeSet: WriteSet): void {
    const { written, triggers } = writeSet;
    for (const [table, writes] of written) {
      this.definitions.add(table.sql);
      const storage = storageOf(table);
      if (storage !== "rows") this.uncounted.set(table.name, storage);
      // A cascade can name hundreds of tables with nothing in them.
      else if (writes.inserts || writes.direct || this.connection.first(`SELECT 1 FROM ${inMain(table.name)}`)) {
        const tracked = this.track(table);
        tracked.direct ||= writes.direct;
        tracked.log?.watch(this.#schema, writes, writeSet);
      }
    }
    for (const { sql } of triggers) this.definitions.add(sql);
  }

  track(table: Table): Tracked {
    const known = this.#byName.get(fold(table.name));
    return known ??
      this.#add({
        name: table.name,
        log: new TableLog(this.connection, shapeOf(this.connection, this.#schema, table)),
      });
  }

  /** Call this before a statement that alters or drops `table`. */
  restructure(table: Table, losesValues: boolean): void {
    if (table.kind === "view") return;
    this.#byName.get(fold(table.name))?.log?.unwatch();
    if (!holdsRows(table)) return void this.uncounted.set(table.name, storageOf(table) as "index" | "opaque");
    // A schema reads columns when first asked, and `follow` will need them as they are now.
    this.#schema.columns(table);
    const tracked = this.track(table);
    tracked.direct = true;
    if (losesValues) tracked.log?.copyAll();
  }

  /** Call this after a statement that changed the schema. `altered` is the table that an ALTER named. */
  follow(schema: Schema, altered: Table | undefined): void {
    const previous = this.#schema;
    this.#schema = schema;
    const appeared = schema.tables.filter((table) => holdsRows(table) && !previous.find(table.name));
    for (const [key, tracked] of [...this.#byName]) {
      const isAltered = key === fold(altered?.name ?? "");
      const table = schema.find(key) ?? (isAltered ? appeared.pop() : undefined);
      this.#byName.delete(key);
      if (table) this.#byName.set(fold(table.name), tracked);
      tracked.name = table?.name;
      if (tracked.log) tracked.log.current = table?.name;
      if (table && isAltered) this.#followColumns(tracked, previous.columns(altered!), table);
    }
    for (const table of appeared) this.#add({ name: table.name, direct: true });
  }

  /** Ends the log. Tables that the statements name come first. */
  diffs(rewrites: Rewrites): TableDiff[] {
    const { connection, before } = this;
    const after = this.#schema;
    // A rename also rewrites the foreign keys of other tables, which an undo has to know how to make again.
    for (const table of after === before ? [] : after.tables) {
      if (holdsRows(table) && before.find(table.name)?.sql !== table.sql) this.track(table);
    }
    const replaced = new Map(
      this.#all.flatMap(({ name, log }) => log && name === undefined ? [[fold(log.shape.table.name), log]] : []),
    );
    const diffs = this.#all.flatMap((tracked) => {
      const { name, log, direct } = tracked;
      log?.unwatch();
      if (name === undefined) return [];
      const now = shapeOf(connection, after, after.find(name)!);
      const old = log ? undefined : replaced.get(fold(name));
      const rebuilt = old && diffRebuilt(connection, old, now);
      if (rebuilt) replaced.delete(fold(name));
      const diff = log ? diffAltered(connection, log, now, rewrites) : rebuilt ?? diffCreated(connection, now);
      diff.layout.direct = direct;
      for (const { columns, parent } of after.foreignKeysOf(now.table)) {
        for (const column of diff.layout.columns) if (columns.includes(column.after!)) column.references = parent;
      }
      return diff;
    });
    const dropped = [...replaced.values()].map((log) => diffDropped(connection, log));
    for (const { layout } of dropped) layout.direct = true;
    return [...dropped, ...diffs].sort((a, b) => Number(!a.layout.direct) - Number(!b.layout.direct));
  }

  /** How many rows of each table a statement set out to change, and did not. */
  skipped(): [table: string, count: number][] {
    return this.#all.flatMap(({ name, log, direct }) => {
      const count = direct && name !== undefined ? log?.countSkipped() : 0;
      return count ? [[name!, count]] : [];
    });
  }

  #followColumns(tracked: Tracked, columns: Column[], table: Table): void {
    const [was, is] = [columns.map(({ name }) => name), this.#schema.columns(table).map(({ name }) => name)];
    const nameNow = (name: string): string | undefined =>
      !was.includes(name) || is.includes(name) ? name : was.length === is.length ? is[was.indexOf(name)] : undefined;
    const { log } = tracked;
    if (!log) return;
    log.names = log.names.map((name) => name === undefined ? name : nameNow(name));
    // A column can take the name under which the row id went, or give it back.
    if (log.shape.implicit) log.names[0] = shapeOf(this.connection, this.#schema, table).columns[0];
  }

  #add(tracked: Tracked): Tracked {
    this.#all.push(tracked);
    this.#byName.set(fold(tracked.name!), tracked);
    return tracked;
  }
}
