/** What has to hold before an undo writes anything. */
import { conflict, type Doubts, nameColumn, nameRow } from "../../change/undo_policy.ts";
import type { Schema } from "../schema.ts";
import { glimpse, identical, literalOf } from "../change/cells.ts";
import { inMain } from "../change/shape.ts";
import type { Stage } from "./stage.ts";

/** Rows that are compared one by one, to see whether they are still the same rows. */
const MAX_SUSPECTS = 10_000;

/** Finds the rows that the change wrote, and refuses unless each cell that it altered is as it left it. */
export function checkRows(stage: Stage, schema: Schema, doubts: Doubts): void {
  const { connection, layout } = stage;
  const { columns, key } = layout;
  if (layout.after === undefined) return;
  const [b, a, now] = [stage.cells("b"), stage.cells("a"), stage.cells("now")];
  const table = `${inMain(layout.after)} AS t`;
  const rowid = columns.findIndex(({ implicit, after }) => implicit && after !== undefined);
  // A key other than the row id may hold NULL, and then only the row id tells such rows apart.
  const unique = rowid === -1
    ? "1"
    : `(${key.map((i) => `${a[i]} NOTNULL`).join(" AND ")} OR ${stage.current[rowid]} = ${a[rowid]})`;
  const found = `${key.map((i) => `${stage.current[i]} IS +${a[i]}`).join(" AND ")} AND ${unique}`;
  connection.exec(
    `INSERT OR IGNORE INTO ${stage.now} SELECT a.n, ${stage.current} FROM ${stage.left} AS a CROSS JOIN ${table} WHERE ${found}`,
  );
  const [missing] = stage.read([a], `${stage.left} AS a WHERE n NOT IN (SELECT n FROM ${stage.now})`, 1);
  if (missing) conflict(`${nameRow(layout, missing[0]!)} was changed or removed since: no row has that key now`);

  const compared = [...columns.keys()].filter((i) => !columns[i]!.implicit && columns[i]!.after !== undefined);
  const pick = (row: string[]): string[] => compared.map((i) => row[i]!);
  const differing = `${stage.left} AS a JOIN ${stage.now} AS now USING (n) LEFT JOIN ${stage.was} AS b USING (n)
      WHERE NOT ${identical(pick(a), pick(now))}`;
  for (const i of connection.first(`SELECT 1 FROM ${differing}`) ? compared : []) {
    // A row or a column that the undo takes away must hold nothing but what the change put there.
    const altered = columns[i]!.before === undefined ? "1" : `(b.n ISNULL OR NOT ${identical([b[i]!], [a[i]!])})`;
    const [row] = stage.read([a], `${differing} AND ${altered} AND NOT ${identical([a[i]!], [now[i]!])}`, 1);
    if (row) {
      conflict(
        `${nameRow(layout, row[0]!)} was changed or removed since: ${nameColumn(columns[i]!)} holds another value now`,
      );
    }
  }
  for (
    const [before, after, current] of stage.read(
      [b, a, now].map((row) => row.map(glimpse)),
      `${differing} AND b.n NOTNULL`,
      MAX_SUSPECTS,
    )
  ) {
    doubts.checkOwn(layout, before!, after!, current!);
  }
  const others = `${table} WHERE NOT ${stage.isFound(schema)}`;
  const [later] = layout.before === undefined ? stage.read([stage.current], others, 1) : [];
  if (later) conflict(`${nameRow(layout, later[0]!)} was added since, to a table that the undo would drop`);
  for (const [i, { before, fill }] of columns.entries()) {
    if (before !== undefined || fill === undefined) continue;
    const [row] = stage.read(
      [stage.current],
      `${others} AND NOT ${identical([stage.current[i]!], [literalOf(fill)])}`,
      1,
    );
    if (row) {
      conflict(
        `${nameRow(layout, row[0]!)} has since been given a value in ${
          nameColumn(columns[i]!)
        }, which the undo would drop`,
      );
    }
  }
}

/** For a layout of parents. `child` holds the rows that will point at them again. */
export function checkParents(stage: Stage, schema: Schema, child: Stage, doubts: Doubts): void {
  const { layout } = stage;
  const { columns, key, parentOf } = layout;
  const table = schema.find(layout.after!);
  const names = new Set(table ? schema.columns(table).map(({ name }) => name) : []);
  const a = stage.cells("a");
  const kept = key.every((i) => names.has(columns[i]!.after!));
  const at = (values: string[]): string => key.map((i, k) => `${stage.current[i]} = +${values[k]}`).join(" AND ");
  const from = `${inMain(layout.after!)} AS t`;
  const own = key.map((i) => a[i]!);
  const [gone] = stage.read(
    [a],
    `${stage.left} AS a WHERE ${kept ? `NOT EXISTS (SELECT 1 FROM ${from} WHERE ${at(own)})` : 1}`,
    1,
  );
  if (gone) conflict(`${nameRow(layout, gone[0]!)} is gone, so a restored row's foreign key would point at nothing`);
  if (!kept) return;
  const now = columns.map(({ after }, i) => key.includes(i) || !names.has(after!) ? a[i]! : glimpse(stage.current[i]!));
  const edited = `${stage.left} AS a CROSS JOIN ${from} WHERE ${at(own)} AND NOT ${identical(a, now)}`;
  stage.each([a, now], edited, ([then, current]) => doubts.checkParent(layout, then!, current!));
  // A row that pointed at nothing must not be handed to whoever has taken that key since.
  const pointing = parentOf!.columns.map((i) => `b.c${i}`);
  const keyNow = key.map((i) => stage.current[i]!);
  const [stranger] = stage.read(
    [columns.map((_, i) => key.includes(i) ? stage.current[i]! : "NULL")],
    `${child.was} AS b LEFT JOIN ${child.left} AS a USING (n) CROSS JOIN ${from} WHERE ${at(pointing)}
       AND (a.n ISNULL OR NOT ${identical(pointing, parentOf!.columns.map((i) => `a.c${i}`))})
       AND (${keyNow.map((cell) => `+${cell}`)}) NOT IN (SELECT ${key.map((i) => `c${i}`)} FROM ${stage.left})`,
    1,
  );
  if (stranger) {
    conflict(`${nameRow(layout, stranger[0]!)} was added since, and the restored rows would belong to that stranger`);
  }
}
