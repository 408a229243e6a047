import { Evidence, witnessesOf } from "../../change/trace.ts";
import type { KeptCopy, Trace } from "../../database.ts";
import { literalOf } from "../change/cells.ts";
import { inMain, shapeOf } from "../change/shape.ts";
import type { VisibleSchema } from "../visible_schema.ts";
import { readKept } from "./kept_copy.ts";
import { Stage } from "./stage.ts";

/** This holds the write lock, so a commit that was under way has ended. */
export function traceCopy({ connection, schema }: VisibleSchema, copy: KeptCopy): Trace {
  const manifest = readKept(copy.manifest);
  const evidence = new Evidence();
  const isDefined = (name?: string, sql?: string): boolean =>
    schema.definitions.some((item) => item.name === name && item.sql === sql);
  for (const { before, after, beforeSql, afterSql } of manifest.schema) {
    const [was, is] = [isDefined(before, beforeSql), isDefined(after, afterSql)];
    evidence.add(after === undefined ? !was : is, before === undefined ? !is : was);
  }
  for (const { table, rows } of manifest.schema.length > 0 || manifest.version === 1 ? [] : witnessesOf(copy.parts())) {
    const layout = manifest.tables[table]!;
    if (schema.find(layout.after!)?.sql !== layout.definition) continue;
    const [stage, shape] = [new Stage(connection, layout), shapeOf(connection, schema, schema.find(layout.after!)!)];
    for (const row of rows.slice(0, 200)) {
      const key = stage.hasKeyOf((row.after ?? row.before!).map(literalOf), shape);
      evidence.addRow(row, stage.first(stage.current, `${inMain(layout.after!)} AS t WHERE ${key}`));
    }
  }
  return evidence.trace;
}
