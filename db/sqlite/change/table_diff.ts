/** Compares a table as it is now with the log of what it was. */
import type { ColumnLayout, Layout } from "../../change/manifest.ts";
import type { Cell } from "../../change/parts.ts";
import type { Connection } from "../connection.ts";
import type { Column } from "../schema.ts";
import { fold, quoteName } from "../sql_text.ts";
import { cellOf, identical, literalOf } from "./cells.ts";
import { hasNoType, type RowSet, type TableDiff } from "./diff.ts";
import { cellsIn, inMain, sameLocation, type Shape } from "./shape.ts";
import type { TableLog } from "./table_log.ts";

/**
 * Which rows count as updated although they were written with the values that they had. A time from the clock can come
 * out the same within one second, and the effect must not depend on that.
 */
export type Rewrites = "all" | "with a time" | "none";

/** What a column's default stores, if that is a constant. */
function fillOf(connection: Connection, column: Column | undefined): Cell {
  if (!column?.dflt_value || /\(|^current_/i.test(column.dflt_value.replace(/^'.*'$/s, ""))) return "null";
  const name = connection.scratchName();
  connection.exec(
    `CREATE TEMP TABLE ${name} (v ${hasNoType(column.type) ? "" : quoteName(column.type)} DEFAULT ${column.dflt_value});
    INSERT INTO ${name} DEFAULT VALUES`,
  );
  return connection.first<[string]>(`SELECT json_array(${cellOf("v", true, true)}) FROM ${name}`)![0].slice(1, -1);
}

interface Frame extends Omit<TableDiff, "rows"> {
  /** The row that an entry of the log holds, and the row `t` of the table, as one expression for each column. */
  old(entry: string): string[];
  current: string[];
}

/** `names` holds the name now of each column that the table had. Columns that it has gained follow those. */
function frame(
  connection: Connection,
  was: Shape | undefined,
  names: (string | undefined)[],
  now: Shape | undefined,
): Frame {
  const declared = (shape: Shape | undefined, name: string | undefined): Column | undefined =>
    shape?.declared.find((column) => column.name === name);
  const pairs: ColumnLayout[] = [
    ...(was?.columns ?? []).map((name, i) => ({ before: name, after: names[i] })),
    ...(now?.columns ?? []).filter((name) => !names.includes(name)).map((name) => ({ after: name })),
  ];
  const untyped: boolean[] = [];
  const columns = pairs.map((pair): ColumnLayout => {
    const found = [declared(was, pair.before), declared(now, pair.after)];
    const implicit = !found.some(Boolean);
    untyped.push(found.some((column) => column && hasNoType(column.type)));
    const isOneSided = was && now && !implicit && (pair.before === undefined || pair.after === undefined);
    return {
      ...pair,
      implicit: implicit || undefined,
      fill: isOneSided ? fillOf(connection, found[1]) : undefined,
    };
  });
  const key = now
    ? now.key.map((name) => columns.findIndex((column) => column.after === name))
    : was!.key.map((name) => was!.columns.indexOf(name));
  const layout: Layout = { before: was?.table.name, after: now?.table.name, columns, key, definition: now?.table.sql };
  return {
    layout,
    untyped,
    old: (entry: string) =>
      columns.map(({ before, fill }, i) => before === undefined ? literalOf(fill ?? "null") : `${entry}.c${i}`),
    current: columns.map(({ after }) => after === undefined ? "NULL" : `t.${quoteName(after)}`),
  };
}

function orderOf(shape: Shape, row: string[]): RowSet["order"] {
  return shape.locator[0] ? row.slice(0, shape.locator.length) : row[0]!;
}

export function diffCreated(connection: Connection, now: Shape): TableDiff {
  const { current, ...rest } = frame(connection, undefined, [], now);
  const from = `${inMain(now.table.name)} AS t WHERE 1`;
  return { ...rest, rows: [{ kind: "inserted", from, after: current, order: orderOf(now, current) }] };
}

export function diffDropped(connection: Connection, log: TableLog): TableDiff {
  const { old, ...rest } = frame(connection, log.shape, [], undefined);
  const from = `${log.name} AS j WHERE j.seen NOTNULL`;
  return { ...rest, rows: [{ kind: "deleted", from, before: old("j"), order: orderOf(log.shape, old("j")) }] };
}

/** For a table that is still the same table, under whatever name. */
export function diffAltered(connection: Connection, log: TableLog, now: Shape, rewrites: Rewrites): TableDiff {
  const { shape, name, events } = log;
  const { old, current, ...rest } = frame(connection, shape, log.names, now);
  const table = `${inMain(now.table.name)} AS t`;
  const origins = (entry: string): string[] => log.origins.map((origin) => `${entry}.${origin}`);
  const here = (entry: string): string => sameLocation(shape, current, old(entry));
  if (now.table.kind === "virtual" && log.whole) {
    connection.exec(`INSERT OR IGNORE INTO ${name} (gone, c0) SELECT 1, ${current[0]} FROM ${table}`);
  }
  for (const column of rest.layout.columns) Object.assign(column, log.factsAbout(column.after ?? ""));
  const same = identical(old("j"), current);
  const timed = current.filter((_, i) => rewrites !== "none" && log.mayWrite(rest.layout.columns[i]!.after ?? ""));
  const hasTime = timed.length > 0 ? `1 IN (${timed.map((cell) => `seems_from_clock(${cell})`)})` : "0";
  const written = `j.seen = 1 AND ${rewrites === "all" ? "1" : hasTime}`;
  const survivors = `SELECT ${
    origins("m")
  } FROM ${name} AS m WHERE m.from0 NOTNULL AND EXISTS (SELECT 1 FROM ${table} WHERE ${here("m")})`;
  const movedAway = events.has("moved") ? `(${old("j").slice(0, log.places.length)}) IN (${survivors})` : "0";
  // A row that was removed and then put back just as it was is no difference.
  const isUnchanged = `(j.seen NOTNULL AND j.from0 ISNULL AND NOT ${movedAway} AND ${same} AND NOT ${hasTime})`;
  const order = orderOf(shape, old("j"));
  const joined = `${name} AS j CROSS JOIN ${table} WHERE ${here("j")}`;
  const sets: [boolean, RowSet][] = [
    [events.has("deleted"), {
      kind: "deleted",
      from: `${name} AS j WHERE j.seen NOTNULL AND NOT ${movedAway}
        AND NOT EXISTS (SELECT 1 FROM ${table} WHERE ${here("j")} AND (j.gone ISNULL OR ${isUnchanged}))`,
      before: old("j"),
      order,
    }],
    [events.has("updated") || log.whole, {
      kind: "updated",
      from: `${joined} AND j.gone ISNULL AND (NOT ${same} OR ${written})`,
      before: old("j"),
      after: current,
      order,
    }],
    [events.has("moved"), {
      kind: "updated",
      from: `${name} AS m CROSS JOIN ${name} AS j CROSS JOIN ${table}
        WHERE ${sameLocation(shape, old("j"), origins("m"))} AND ${here("m")} AND NOT ${same}`,
      before: old("j"),
      after: current,
      order: orderOf(shape, old("m")),
    }],
    [events.has("inserted"), {
      kind: "inserted",
      from: `${joined} AND j.gone AND j.from0 ISNULL AND NOT ${isUnchanged}`,
      after: current,
      order,
    }],
  ];
  return { ...rest, rows: sets.filter(([possible]) => possible).map(([, rows]) => rows) };
}

/** For a table that was dropped and made again. Returns nothing if its rows cannot be paired with the old ones. */
export function diffRebuilt(connection: Connection, log: TableLog, now: Shape): TableDiff | undefined {
  const { shape, name } = log;
  const keyless = (which: Shape): boolean => which.implicit && which.key[0] === which.columns[0];
  const named = (which: Shape): string[] => which.columns.slice(Number(which.implicit));
  if (String(shape.key.map(fold)) !== String(now.key.map(fold)) || keyless(shape) !== keyless(now)) return undefined;
  const names = shape.columns.map((column, i) =>
    i === 0 && shape.implicit
      ? now.implicit ? now.columns[0] : undefined
      : named(now).find((other) => fold(other) === fold(column))
  );
  const { old, current, ...rest } = frame(connection, shape, names, now);
  const { columns, key } = rest.layout;
  const table = `${inMain(now.table.name)} AS t`;
  const paired = key.map((i) => `${current[i]} = +${old("j")[i]}`).join(" AND ");
  const same = (compared: (column: ColumnLayout) => boolean): string =>
    identical(...[old("j"), current].map((row) => row.filter((_, i) => compared(columns[i]!))) as [string[], string[]]);
  const originals = `${name} AS j WHERE j.seen NOTNULL`;
  const lacks = (condition: string): string => `NOT EXISTS (SELECT 1 FROM ${table} WHERE ${paired} AND ${condition})`;
  // A copy numbers its rows afresh, so with no key a row is the same one only if nothing about it differs.
  const common = same(({ before, after }) => before !== undefined && after !== undefined);
  if (keyless(shape) && connection.first(`SELECT 1 FROM ${originals} AND ${lacks(common)}`)) return undefined;
  const joined = `${name} AS j CROSS JOIN ${table} WHERE j.seen NOTNULL AND ${paired}`;
  const place = cellsIn("t", now.columns.slice(0, now.locator.length));
  const order = orderOf(shape, old("j"));
  const found = connection.scratchName();
  connection.exec(
    `CREATE TEMP TABLE ${found} (${place.map((_, i) => `c${i}`)}, PRIMARY KEY (${place.map((_, i) => `c${i}`)}));
    INSERT OR IGNORE INTO ${found} SELECT ${place} FROM ${joined}`,
  );
  // Under another type or collation, two keys can become one.
  if (!connection.first(`SELECT 1 WHERE (SELECT count(*) FROM ${joined}) = (SELECT count(*) FROM ${found})`)) {
    return undefined;
  }
  const isNew = `NOT EXISTS (SELECT 1 FROM ${found} WHERE ${
    place.map((cell, i) => `${found}.c${i} = +${cell}`).join(" AND ")
  })`;
  return {
    ...rest,
    rows: [
      { kind: "deleted", from: `${originals} AND ${lacks("1")}`, before: old("j"), order },
      {
        kind: "updated",
        from: `${joined} AND NOT ${same(({ implicit }) => !implicit)}`,
        before: old("j"),
        after: current,
        order,
      },
      { kind: "inserted", from: `${table} WHERE ${isNew}`, after: current, order: orderOf(now, place) },
    ],
  };
}
