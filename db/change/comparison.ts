/** Compares a run of a change with its rehearsal, row for row. cell_rules.ts says what may differ. */
import { setImmediate as letOthersRun } from "node:timers/promises";
import { type CellDifference, CellRules, type Extent, type Mismatch } from "./cell_rules.ts";
import { type Layout, type Manifest, nameOf, type Recorded } from "./manifest.ts";
import { nameColumn, nameRow } from "./names.ts";
import { keyOf, ROW_KINDS, type RowChange, type RowKind } from "./parts.ts";

const ROWS_BETWEEN_PAUSES = 2000;
/** Matching rows that are nearly all alike takes quadratic time. */
const MAX_ATTEMPTS = 2_000_000;

export type Difference =
  | { kind: "schema"; name?: string }
  | { kind: "row_added" | "row_missing"; layout: Layout; row: RowChange }
  | CellDifference;

/** The rows of one kind in one table, on both sides. */
interface Group {
  layout: Layout;
  kind: RowKind;
  shown: Iterable<RowChange>;
  actual: Iterable<RowChange>;
}

const isNoOp = ({ before, after }: RowChange): boolean => !!before && !!after && before.every((v, i) => v === after[i]);

/** New rows come first, parents ahead of children, so that their keys are known when other rows point at them. */
function groupsOf(shown: Recorded, actual: Recorded): Group[] {
  const idOf = ({ before, after, parentOf }: Layout): string => parentOf ? "" : JSON.stringify([before, after]);
  const layouts = new Map(
    [...actual.manifest.tables, ...shown.manifest.tables].map((layout) => [idOf(layout), layout]),
  );
  layouts.delete("");
  const ordered = new Set<Layout>();
  const visit = (layout: Layout, path: Layout[]): void => {
    if (path.includes(layout) || ordered.has(layout)) return;
    const parents = [...layouts.values()].filter(({ after }) =>
      layout.columns.some((c) => c.references === after && after)
    );
    for (const parent of parents) visit(parent, [...path, layout]);
    ordered.add(layout);
  };
  for (const layout of [...layouts.values()].sort((a, b) => Number(!a.direct) - Number(!b.direct))) visit(layout, []);
  const rowsOf = ({ manifest, rows }: Recorded, layout: Layout, kind: RowKind): Iterable<RowChange> => {
    const at = manifest.tables.findIndex((other) => idOf(other) === idOf(layout));
    return at === -1 || manifest.tables[at]![kind] === 0 ? [] : rows(at, kind);
  };
  return ROW_KINDS.toReversed().flatMap((kind) =>
    [...ordered].map((layout) => ({
      layout,
      kind,
      shown: rowsOf(shown, layout, kind),
      actual: rowsOf(actual, layout, kind),
    }))
  );
}

class Comparison {
  readonly differences: Difference[] = [];
  #attempts = 0;

  constructor(private readonly rules: CellRules, private readonly isBatch: boolean) {}

  /** Rows with a key come in the same order in both runs. */
  async byKey({ layout, shown, actual }: Group): Promise<void> {
    const iterator = Iterator.from(shown);
    // With no `return`, a search does not close it, and the next one goes on from there.
    const rest = Iterator.from({ next: () => iterator.next() });
    const mayBeMissing = (row: RowChange): boolean => {
      if (this.isBatch) this.rules.leaveOut(layout, row);
      return this.isBatch || isNoOp(row);
    };
    for (const row of actual) {
      const key = keyOf(layout.key, row);
      const twin = rest.find((other) => keyOf(layout.key, other) === key || !mayBeMissing(other));
      if (!twin) return void this.differences.push({ kind: "row_added", layout, row });
      if (keyOf(layout.key, twin) !== key) {
        const isLater = rest.some((other) => keyOf(layout.key, other) === key);
        return void this.differences.push(
          isLater ? { kind: "row_missing", layout, row: twin } : { kind: "row_added", layout, row },
        );
      }
      const mismatch = this.rules.compare(layout, twin, row);
      if (++this.#attempts % ROWS_BETWEEN_PAUSES === 0) await letOthersRun();
      if (mismatch) this.differences.push({ kind: "cell", layout, row: twin, ...mismatch });
      if (mismatch && !this.isBatch) return;
    }
    const missing = rest.find((row) => !mayBeMissing(row));
    if (missing) this.differences.push({ kind: "row_missing", layout, row: missing });
  }

  /** Other rows mostly do too. Returns those that did not. */
  async inOrder(group: Group): Promise<Group & Record<"shown" | "actual", RowChange[]>> {
    const left = { ...group, shown: [] as RowChange[], actual: [] as RowChange[] };
    const rest = Iterator.from(group.shown);
    for (const row of group.actual) {
      const twin = rest.next().value;
      if (twin && !await this.#compare(group.layout, twin, row)) continue;
      if (twin) left.shown.push(twin);
      left.actual.push(row);
    }
    for (const row of rest) left.shown.push(row);
    return left;
  }

  /** Takes out the rows that match in any order, and returns whether there were any. */
  async inAnyOrder(group: Group & Record<"shown" | "actual", RowChange[]>): Promise<boolean> {
    const { layout, shown } = group;
    const steady = [...layout.columns.entries()]
      .flatMap(([i, { computed, implicit, references, byTrigger }]) =>
        computed || implicit || references || byTrigger ? [] : i
      );
    const candidates = Map.groupBy(group.actual, (row) => keyOf(steady, row));
    group.shown = [];
    for (const row of shown) {
      const alike = candidates.get(keyOf(steady, row)) ?? [];
      let at = 0;
      while (at < alike.length && (this.#attempts > MAX_ATTEMPTS || await this.#compare(layout, row, alike[at]!))) at++;
      if (alike.splice(at, 1).length === 0) group.shown.push(row);
    }
    group.actual = [...candidates.values()].flat();
    return group.shown.length < shown.length;
  }

  report({ layout, shown, actual: [row] }: Group & Record<"shown" | "actual", RowChange[]>): void {
    const twin = row && (shown.find((other) => keyOf(layout.key, other) === keyOf(layout.key, row)) ?? shown[0]);
    const mismatch = twin && this.rules.compare(layout, twin, row);
    const missing = this.isBatch ? undefined : shown.find((row) => !isNoOp(row));
    if (mismatch) this.differences.push({ kind: "cell", layout, row: twin, ...mismatch });
    else if (row) this.differences.push({ kind: "row_added", layout, row });
    else if (missing) this.differences.push({ kind: "row_missing", layout, row: missing });
  }

  #compare(layout: Layout, shown: RowChange, actual: RowChange): Mismatch | undefined | Promise<Mismatch | undefined> {
    const mismatch = this.rules.compare(layout, shown, actual);
    return ++this.#attempts % ROWS_BETWEEN_PAUSES === 0 ? letOthersRun(mismatch) : mismatch;
  }
}

function compareSchema(shown: Manifest, actual: Manifest, rules: CellRules): Difference | undefined {
  const fills = ({ tables }: Manifest, table: string): unknown =>
    tables.find(({ after }) => after === table)?.columns.map(({ fill }) => fill);
  const [was, is] = [shown, actual].map((manifest) =>
    manifest.schema.map((item) => JSON.stringify([item, item.after && fills(manifest, item.after)]))
  ) as [string[], string[]];
  const redefined = actual.tables.find(({ after, definition, parentOf }) =>
    !parentOf &&
    shown.tables.some((other) =>
      other.after === after && !other.parentOf && after && !rules.agreeAsText(other.definition!, definition!)
    )
  );
  if (redefined) return { kind: "schema", name: nameOf(redefined) };
  const at = [...was, ""].findIndex((text, i) => !rules.agreeAsText(text, is[i] ?? ""));
  return at === -1 ? undefined : { kind: "schema", name: nameOf(shown.schema[at] ?? actual.schema[at]!) };
}

/**
 * Returns nothing if `actual` is what was shown. One batch of a change may leave rows out, and for that every row
 * which differs is returned.
 */
export async function compare(shown: Recorded, actual: Recorded, extent: Extent = "whole"): Promise<Difference[]> {
  const rules = new CellRules(shown.manifest.run!, actual.manifest.run!, extent, !!shown.manifest.isMirror);
  const schema = !shown.manifest.isDescribed && compareSchema(shown.manifest, actual.manifest, rules);
  if (schema) return [schema];
  const comparison = new Comparison(rules, extent !== "whole");
  const groups = groupsOf(shown, actual);
  for (
    const batch of [
      groups.filter(({ kind }) => kind === "inserted"),
      groups.filter(({ kind }) => kind !== "inserted"),
    ]
  ) {
    const left = [];
    for (const group of batch) {
      if (group.kind !== "inserted" && group.layout.keyed !== false) await comparison.byKey(group);
      else left.push(await comparison.inOrder(group));
    }
    // One match can make a key known that another was waiting for.
    for (let found = true; found;) {
      found = false;
      for (const group of left) found = await comparison.inAnyOrder(group) || found;
    }
    for (const group of left) comparison.report(group);
  }
  const { differences } = comparison;
  return differences.length > 0 ? differences : rules.unexplained();
}

/** Without `mayRead` it leaves out the key, which is a stored value. */
export function describeDifference(difference: Difference, mayRead: boolean): string {
  if (difference.kind === "schema") {
    return difference.name ? `the definition of ${JSON.stringify(difference.name)} differs` : "the schema differs";
  }
  const { layout, row: { before, after } } = difference;
  const row = mayRead ? nameRow(layout, before ?? after!) : `a row of ${nameOf(layout)}`;
  if (difference.kind !== "cell") {
    return `${row} would ${difference.kind === "row_added" ? "now" : "no longer"} be changed`;
  }
  const column = nameColumn(layout.columns[difference.column]!);
  return `in ${row}, ${column} ${difference.side === "before" ? "holds another value now" : "would get another value"}`;
}
