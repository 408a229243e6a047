/** An undo's writes to one table. It deletes and inserts, so that no order of updates can trip a unique index. */
import { conflict } from "../../change/conflicts.ts";
import { nameOf, reversed } from "../../change/manifest.ts";
import type { Schema } from "../schema.ts";
import { quoteName } from "../sql_text.ts";
import { identical, literalOf } from "../change/cells.ts";
import type { TableDiff } from "../change/diff.ts";
import { inMain } from "../change/shape.ts";
import type { Stage } from "./stage.ts";

/** Takes out the rows that the change wrote. With `whole`, drops the table. Returns the step that puts the old rows back. */
export function removeRows(stage: Stage, schema: Schema, whole: boolean): (schema: Schema) => void {
  const { connection, layout } = stage;
  const { columns } = layout;
  const merged = [...columns.keys()].filter((i) => columns[i]!.before !== undefined && columns[i]!.after !== undefined);
  const values = merged.map((i) => {
    const untouched = columns[i]!.implicit && !layout.key.includes(i) ? 1 : identical([`b.c${i}`], [`a.c${i}`]);
    return `iif(${untouched}, now.c${i}, b.c${i})`;
  });
  // The rows in which old cells will stand beside later ones.
  const mixed = connection.scratchName();
  connection.exec(`CREATE TEMP TABLE ${mixed} (n INTEGER PRIMARY KEY); INSERT INTO ${mixed}
    SELECT n FROM ${stage.left} AS a JOIN ${stage.now} AS now USING (n)
    WHERE NOT ${identical(merged.map((i) => `a.c${i}`), merged.map((i) => `now.c${i}`))}`);
  if (merged.length > 0) {
    connection.exec(
      `UPDATE ${stage.was} AS b SET (${merged.map((i) => `c${i}`)}) =
        (SELECT ${values} FROM ${stage.left} AS a JOIN ${stage.now} AS now USING (n) WHERE a.n = b.n)
        WHERE n IN (SELECT n FROM ${whole ? stage.now : mixed})`,
    );
  }
  const rest = connection.scratchName();
  connection.exec(`CREATE TEMP TABLE ${rest} (n INTEGER PRIMARY KEY, ${stage.slots})`);
  if (layout.after !== undefined) {
    const table = inMain(layout.after);
    const cells = columns.map(({ after, fill = "null" }, i) =>
      after === undefined ? literalOf(fill) : stage.current[i]!
    );
    connection.exec(
      whole
        ? `INSERT INTO ${rest} SELECT NULL, ${cells} FROM ${table} AS t WHERE NOT ${
          stage.isFound(schema)
        }; DROP TABLE ${table}`
        : `DELETE FROM ${table} AS t WHERE ${stage.isFound(schema)}`,
    );
  }
  return (schema) => layout.before === undefined ? undefined : putBack(stage, schema, rest, mixed);
}

/** What the undo did to the table. */
export function diffOf(stage: Stage): TableDiff {
  const { layout } = stage;
  const columns = layout.columns.map(({ before, after, fill, implicit, hidden }) =>
    reversed({ before, after, fill, implicit, hidden })
  );
  const [b, now] = [stage.cells("b"), stage.cells("now")];
  const before = now.map((cell, i) => columns[i]!.before === undefined ? literalOf(columns[i]!.fill ?? "null") : cell);
  const after = b.map((cell, i) => columns[i]!.after === undefined ? "NULL" : cell);
  const lacking = (row: string, table: string): string => `NOT EXISTS (SELECT 1 FROM ${table} WHERE n = ${row}.n)`;
  return {
    layout: { ...reversed(layout), columns, direct: true, definition: undefined },
    untyped: columns.map(() => true),
    rows: [
      { kind: "deleted", from: `${stage.now} AS now WHERE ${lacking("now", stage.was)}`, before, order: "now.n" },
      {
        kind: "updated",
        from: `${stage.now} AS now CROSS JOIN ${stage.was} AS b WHERE b.n = now.n`,
        before,
        after,
        order: "now.n",
      },
      { kind: "inserted", from: `${stage.was} AS b WHERE ${lacking("b", stage.now)}`, after, order: "b.n" },
    ],
  };
}

function putBack(stage: Stage, schema: Schema, rest: string, mixed: string): void {
  const { connection, layout } = stage;
  const { columns } = layout;
  const table = inMain(layout.before!);
  const kept = [...columns.keys()].filter((i) => columns[i]!.before !== undefined);
  const declared = new Map(schema.columns(schema.find(layout.before!)!).map((column) => [column.name, column]));
  // A row that was added since never had the column that comes back, and takes its default if it must have a value.
  const valueOf = (i: number): string => {
    const { notnull, dflt_value } = declared.get(columns[i]!.before!) ?? {};
    return columns[i]!.after === undefined && notnull && dflt_value ? `coalesce(c${i}, ${dflt_value})` : `c${i}`;
  };
  const insert = (from: string): string =>
    `INSERT OR ABORT INTO ${table} (${kept.map((i) => quoteName(columns[i]!.before!))}) SELECT ${
      kept.map(valueOf)
    } FROM ${from}`;
  const rowid = kept.find((i) => columns[i]!.implicit);
  try {
    connection.prepare(insert(rest)).run();
    if (rowid !== undefined) {
      // A row id that no column shows is no conflict: a row whose id is taken gets the next free one.
      const [name, slot] = [quoteName(columns[rowid]!.before!), `c${rowid}`];
      connection.exec(
        `UPDATE ${stage.was} SET ${slot} = NULL WHERE EXISTS (SELECT 1 FROM ${table} AS t WHERE t.${name} = ${stage.was}.${slot})
            OR n NOT IN (SELECT min(n) FROM ${stage.was} GROUP BY ${slot});
          UPDATE ${stage.was} SET ${slot} = n + max(coalesce((SELECT max(${name}) FROM ${table}), 0), coalesce((SELECT max(${slot}) FROM ${stage.was}), 0))
            WHERE ${slot} ISNULL`,
      );
    }
    connection.prepare(insert(`${stage.was} WHERE n IN (SELECT n FROM ${mixed})`)).run();
    // These rows were stored once just as they are, even if a CHECK was off at the time.
    connection.exec("PRAGMA ignore_check_constraints = ON");
    try {
      connection.prepare(insert(`${stage.was} WHERE n NOT IN (SELECT n FROM ${mixed})`)).run();
    } finally {
      connection.exec("PRAGMA ignore_check_constraints = OFF");
    }
  } catch (error) {
    if (!/constraint failed|datatype mismatch|cannot store/.test((error as Error).message)) throw error;
    explain(stage, error as Error);
  }
}

function explain(stage: Stage, { message }: Error): never {
  const { layout } = stage;
  const b = stage.cells("b");
  const same = layout.key.map((i) => `t.${quoteName(layout.columns[i]!.before ?? "rowid")} = +${b[i]}`).join(" AND ");
  const row = stage.first(
    b,
    `${stage.was} AS b WHERE EXISTS (SELECT 1 FROM ${inMain(layout.before!)} AS t WHERE ${same})`,
  );
  const cause = layout.columns.some(({ hidden }) => hidden) ? undefined : message;
  conflict(row ? { kind: "key_taken", layout, row } : { kind: "database_refused", name: nameOf(layout), cause });
}
