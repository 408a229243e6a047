/** Follows every table that a change touches, through renames, drops and rebuilds, and gives the net difference. */
import { ComputedColumns, type Words } from "../../change/computed.ts";
import type { RowKind } from "../../change/manifest.ts";
import type { Connection } from "../connection.ts";
import { type Column, isWithoutRowid, type Schema, storageOf, type Table } from "../schema.ts";
import { fold, plainWords } from "../sql_text.ts";
import { followComputedKeys } from "./computed_keys.ts";
import type { TableDiff } from "./diff.ts";
import { inMain, shapeOf } from "./shape.ts";
import { type Comparison, diffAltered, diffCreated, diffDropped, diffRebuilt } from "./table_diff.ts";
import { TableLog } from "./table_log.ts";
import { isVolatile } from "./volatile.ts";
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
  readonly #views = new Map<string, Tracked>();
  readonly #computed: ComputedColumns<Tracked>;
  #schema: Schema;

  constructor(private readonly connection: Connection, readonly before: Schema) {
    this.#schema = before;
    this.#computed = new ComputedColumns({
      isVolatile,
      find: (name) => this.#find(name),
      columns: ({ name }) => this.#columnsOf(this.#schema.find(name ?? "")),
    });
  }

  get schema(): Schema {
    return this.#schema;
  }

  /** Call this before a statement that writes rows. */
  watch(writeSet: WriteSet, words: Words): void {
    const { written, triggers, views } = writeSet;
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
    const bodies = triggers.map(({ table, sql }) => {
      const all = plainWords(sql);
      const header = all.slice(0, all.indexOf("on"));
      const event = header.includes("insert") ? "inserted" : header.includes("update") ? "updated" : "deleted";
      const owner = this.#find(fold(table)) ?? {};
      return { table: owner, words: all.slice(all.indexOf("begin") + 1), events: owner.name ? [event as RowKind] : [] };
    });
    // What a view computes reaches the statement as if a WITH clause had.
    const context = views.flatMap(({ sql }) => ["(", ...plainWords(sql), ")"]);
    this.#computed.add(context.length > 0 ? ["with", ...context, ...words] : words, bodies);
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
  follow(schema: Schema, altered: Table | undefined, words: Words): void {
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
    for (const table of appeared) {
      this.#add({ name: table.name, direct: true });
      // CREATE TABLE … AS SELECT fills the table as an INSERT would.
      const select = words.findIndex((word, i) => word === "as" && /^(select|with|values)$/.test(words[i + 1] ?? ""));
      if (select !== -1) this.#computed.add(["insert", "into", fold(table.name), ...words.slice(select + 1)], []);
    }
  }

  /** Ends the log. Tables that the statements name come first. */
  diffs(countsRewrites: boolean): TableDiff[] {
    const { connection, before } = this;
    const after = this.#schema;
    // A rename also rewrites the foreign keys of other tables, which an undo has to know how to make again.
    for (const table of after === before ? [] : after.tables) {
      if (holdsRows(table) && before.find(table.name)?.sql !== table.sql) this.track(table);
    }
    const replaced = new Map(
      this.#all.flatMap(({ name, log }) => log && name === undefined ? [[fold(log.shape.table.name), log]] : []),
    );
    const comparing = (tracked: Tracked, rebuilt: boolean = false): Comparison => ({
      connection,
      countsRewrites,
      computed: (column) => {
        const kinds = this.#computed.kindsOf(tracked, fold(column));
        return rebuilt && kinds.length > 0 ? ["inserted", "updated"] : kinds;
      },
    });
    const diffs = this.#all.flatMap((tracked) => {
      const { name, log, direct } = tracked;
      log?.unwatch();
      if (name === undefined) return [];
      const now = shapeOf(connection, after, after.find(name)!);
      const old = log ? undefined : replaced.get(fold(name));
      const rebuilt = old && diffRebuilt(comparing(tracked, true), old, now);
      if (rebuilt) replaced.delete(fold(name));
      const diff = log ? diffAltered(comparing(tracked), log, now) : rebuilt ?? diffCreated(comparing(tracked), now);
      diff.layout.direct = direct;
      return diff;
    });
    followComputedKeys(connection, after, diffs);
    const dropped = [...replaced.values()].map((log) => diffDropped(comparing({}), log));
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
    for (const name of was) {
      for (const kind of this.#computed.kindsOf(tracked, fold(name))) {
        this.#computed.mark(tracked, kind, fold(nameNow(name) ?? name));
      }
    }
    const { log } = tracked;
    if (!log) return;
    log.names = log.names.map((name) => name === undefined ? name : nameNow(name));
    // A column can take the name under which the row id went, or give it back.
    if (log.shape.implicit) log.names[0] = shapeOf(this.connection, this.#schema, table).columns[0];
  }

  /** A view has no rows, but carries values to its INSTEAD OF triggers. */
  #find(name: string): Tracked | undefined {
    if (this.#schema.find(name)?.kind !== "view") return this.#byName.get(name);
    if (!this.#views.has(name)) this.#views.set(name, { name });
    return this.#views.get(name);
  }

  #add(tracked: Tracked): Tracked {
    this.#all.push(tracked);
    this.#byName.set(fold(tracked.name!), tracked);
    return tracked;
  }

  #columnsOf(table: Table | undefined): { name: string; volatileDefault: boolean }[] {
    if (!table) return [];
    const key = this.#schema.primaryKey(table);
    return this.#schema.columns(table).filter(({ hidden }) => hidden === 0).map(({ name, type, pk, dflt_value }) => {
      const isRowid = pk > 0 && key.length === 1 && fold(type) === "integer" && !isWithoutRowid(table);
      const words = plainWords(dflt_value ?? "");
      return { name: fold(name), volatileDefault: isRowid || words.some((_, at) => isVolatile(words, at)) };
    });
  }
}
