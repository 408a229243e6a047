/**
 * Takes the schema back in two halves. The first removes what the change added and restores bare tables and columns.
 * The second, once the rows are back, makes their constraints, indexes, views and triggers, and checks the result.
 */
import { conflict } from "../../change/conflicts.ts";
import { Catalog, type Relation } from "../catalog.ts";
import type { Connection } from "../connection.ts";
import { quoteName } from "../sql_text.ts";
import type { VisibleSchema } from "../visible_schema.ts";
import {
  type Definition,
  inOrder,
  labelOf,
  readDefinitions,
  type Redefinition,
  signatureOf,
} from "../change/definitions.ts";
import type { KeptLayout } from "../change/layout.ts";

const byLabel = (all: Definition[]): Map<string, Definition> => new Map(all.map((item) => [labelOf(item), item]));

/** The tables and views that bear a name which the change has to do with. */
function namedBy(changes: Redefinition[], { relations }: Catalog): Relation[] {
  const names = new Set(changes.flatMap(({ before, after }) => [before?.sql, after?.sql]));
  return relations.filter(({ sql }) => names.has(sql));
}

export async function checkSchema({ connection, catalog }: VisibleSchema, changes: Redefinition[]): Promise<void> {
  if (changes.length === 0) return;
  const now = byLabel(await readDefinitions(connection, catalog, namedBy(changes, catalog)));
  const freed = new Set(changes.flatMap(({ after }) => after ? labelOf(after) : []));
  for (const { before, after } of changes) {
    const found = after && now.get(labelOf(after));
    if (after && (!found || signatureOf(found) !== signatureOf(after))) {
      conflict({ kind: "schema_changed", name: after.name });
    }
    if (before && now.has(labelOf(before)) && !freed.has(labelOf(before))) {
      conflict({ kind: "name_taken", name: before.name });
    }
  }
}

/** A table's own statements, which the clauses leave out. Names that are in the way are first set aside. */
function reshape({ was, is, columns }: KeptLayout, index: number): Record<"aside" | "back" | "drop" | "add", string[]> {
  const spare = `undo_spare_${index}`;
  const steps: ReturnType<typeof reshape> = { aside: [], back: [], drop: [], add: [] };
  if (!is) {
    steps.add.push(`CREATE TABLE ${was!.sql} (${columns.map(({ was }) => was!.definition)})`);
    return steps;
  }
  const inSchema = `${is.sql.slice(0, schemaLength(is.sql))}${spare}`;
  if (was?.sql !== is.sql) steps.aside.push(`ALTER TABLE ${is.sql} RENAME TO ${spare}`);
  if (!was) return { ...steps, drop: [inSchema] };
  if (was.sql !== is.sql) steps.back.push(`ALTER TABLE ${inSchema} RENAME TO ${quoteName(was.bareName)}`);
  const alter = `ALTER TABLE ${was.sql}`;
  const renamed = [...columns.entries()].filter(([, { before, after }]) => after !== undefined && before !== after);
  for (const [i, { after }] of renamed) steps.back.push(`${alter} RENAME ${quoteName(after!)} TO ${spare}_${i}`);
  for (const [i, { before }] of renamed) {
    if (before === undefined) steps.add.unshift(`${alter} DROP ${spare}_${i}`);
    else steps.back.push(`${alter} RENAME ${spare}_${i} TO ${quoteName(before)}`);
  }
  for (const column of columns.filter(({ was }) => was)) {
    const [name, { type, definition }] = [quoteName(column.before!), column.was!];
    const collation = / COLLATE .*/.exec(definition)?.[0] ?? "";
    if (!column.is) steps.add.push(`${alter} ADD ${definition}`);
    else if (column.is.type !== type || collation !== (/ COLLATE .*/.exec(column.is.definition)?.[0] ?? "")) {
      steps.add.push(`${alter} ALTER ${name} TYPE ${type}${collation} USING ${name}::${type}`);
    }
  }
  return steps;
}

/** Up to and with the dot of a qualified name. */
const schemaLength = (sql: string): number => /^("([^"]|"")*"|[^.]*)\./.exec(sql)![0].length;

export class SchemaUndo {
  readonly #wanted: Definition[];
  /** What has no part in the change, and must outlive the undo. */
  #others: Definition[] = [];
  /** The tables and views concerned, also while they bear spare names. */
  readonly #hosts = new Set<number>();

  constructor(
    private readonly connection: Connection,
    private readonly changes: Redefinition[],
    private readonly layouts: KeptLayout[],
  ) {
    this.#wanted = changes.flatMap(({ before }) => before ?? []);
  }

  /** Returns the catalog that it leaves. */
  async beforeRows(): Promise<Catalog> {
    const { connection, changes, layouts } = this;
    const partition = changes.find(({ before, after }) =>
      !(before && after) && (before ?? after)!.clauses.some(({ rank }) => rank === 0)
    );
    if (partition) conflict({ kind: "partition" });
    const start = await this.#read();
    const labels = new Set(changes.flatMap(({ after }) => after ? labelOf(after) : []));
    const ours = new Set(start.filter((item) => labels.has(labelOf(item))).map(({ id }) => id));
    this.#others = start.filter(({ id }) => !ours.has(id));

    const steps = layouts.map(reshape);
    const newViews = changes.filter(({ before, after }) => !before && after!.type.endsWith("view"))
      .map(({ after }, i) => `ALTER TABLE ${after!.sql} RENAME TO undo_spare_view_${i}`);
    // With the old names back, what differs only by a rename is as it was, and need not be made again.
    await connection.execute(...newViews, ...steps.flatMap(({ aside }) => aside), ...steps.flatMap(({ back }) => back));
    await this.#removeUnwanted((await this.#read()).filter(({ id }) => ours.has(id)));
    const doomed = steps.flatMap(({ drop }) => drop);
    await connection.execute(...doomed.length > 0 ? [`DROP TABLE ${doomed}`] : [], ...steps.flatMap(({ add }) => add));
    return Catalog.load(connection);
  }

  async afterRows(): Promise<void> {
    const present = new Set((await this.#read()).flatMap(({ clauses }) => clauses.map(({ make }) => make)));
    const missing = inOrder(this.#wanted).filter(({ make }) => !present.has(make));
    await this.connection.execute(...missing.flatMap(({ make, resume }) => resume ? [make, resume] : make));
    // A table that is made again gets the schema's default privileges, which it may not have had.
    const labels = new Set(this.#wanted.map(labelOf));
    await this.#removeUnwanted((await this.#read()).filter((item) => labels.has(labelOf(item))));

    const end = await this.#read();
    const now = byLabel(end);
    const wrong = this.#wanted.find((item) =>
      !now.has(labelOf(item)) || signatureOf(now.get(labelOf(item))!) !== signatureOf(item)
    );
    if (wrong) conflict({ kind: "object_differs", type: wrong.type, name: wrong.name });
    const ids = new Set(end.map(({ id }) => id));
    const lost = this.#others.find((item) => !ids.has(item.id) && !now.has(labelOf(item)));
    if (lost) conflict({ kind: "object_added", type: lost.type, name: lost.name });
  }

  async #read(): Promise<Definition[]> {
    const catalog = await Catalog.load(this.connection);
    for (const { oid } of namedBy(this.changes, catalog)) this.#hosts.add(oid);
    return readDefinitions(this.connection, catalog, catalog.relations.filter(({ oid }) => this.#hosts.has(oid)));
  }

  #removeUnwanted(definitions: Definition[]): Promise<void> {
    const wanted = new Set(this.#wanted.flatMap(({ clauses }) => clauses.map(({ make }) => make)));
    const unwanted = inOrder(definitions).filter(({ make }) => !wanted.has(make)).reverse();
    return this.connection.execute(...unwanted.flatMap(({ unmake }) => unmake ?? []));
  }
}
