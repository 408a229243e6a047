/**
 * Takes the schema back in two halves. The first removes what the change added and restores bare types, tables and
 * columns. The second, once the rows are back, makes constraints, indexes, views and triggers, and checks the result.
 */
import { conflict, UndoConflict } from "../../change/conflicts.ts";
import type { Access } from "../../database.ts";
import { Catalog } from "../catalog.ts";
import type { Clause } from "../change/clauses.ts";
import {
  byLabel,
  type Definition,
  inOrder,
  labelOf,
  namedBy,
  readDefinitions,
  type Redefinition,
  renewalsIn,
  signatureOf,
} from "../change/definitions.ts";
import type { KeptManifest } from "../change/layout.ts";
import type { Connection, Step } from "../connection.ts";
import { isRefusal } from "../errors.ts";
import { ownerSteps } from "../owner_role.ts";
import type { Postponer } from "../unrehearsed/postponer.ts";
import type { VisibleSchema } from "../visible_schema.ts";
import { dependentsOf } from "./dependents.ts";
import * as names from "./names.ts";
import { findRetypings, retype, type Retyping } from "./retype.ts";
import type { Restored } from "./rows.ts";

/** A domain cannot be given a check once an array holds it, so a type that is made again gets these ranks at once. */
const BEFORE_ROWS = 2;

/** The server prints `IN ('a', 'b')` on a varchar in a form that it reads back as another. This cast keeps it the same. */
const withStableLists = (sql: string): string =>
  sql.replace(
    /'[^']*'|"[^"]*"|(::character varying\])(\)::text\[\])/g,
    (all, list, cast) => list ? `${list}::character varying[]${cast}` : all,
  );

const makesOf = (all: Definition[]): Set<string> => new Set(inOrder(all).map(({ make }) => make));
const isType = ({ type }: Definition): boolean => type === "type" || type === "domain";
const newTables = (touched: names.Touched[]): Definition[] =>
  touched.filter(({ before, now }) => !before && now.type === "table").map(({ now }) => now);

export class SchemaUndo {
  readonly #connection: Connection;
  readonly #access: Access;
  readonly #changes: Redefinition[];
  /** What the change found, and what has to be taken down for a while because it rests on that. */
  readonly #wanted: Definition[];
  /** What has no part in the change, and must outlive the undo. */
  #others: Definition[] = [];
  /** Where the sequences that the undo touches had got to. */
  #positions: Clause[] = [];
  /** The tables and views concerned, also while they bear spare names. */
  readonly #hosts = new Set<number>();
  /** The text from which each clause was made, by what removes it. The server may print a view in other words. */
  readonly #made = new Map<string | null, string>();
  #catalog: Catalog;

  constructor(
    visible: VisibleSchema,
    private readonly manifest: KeptManifest,
    private readonly tables: Restored[],
    private readonly postponer: Postponer,
  ) {
    ({ connection: this.#connection, access: this.#access, catalog: this.#catalog } = visible);
    this.#changes = manifest.engine.postgres;
    this.#wanted = this.#changes.flatMap(({ before }) => before ?? []);
  }

  /** Returns the catalog that it leaves. */
  async beforeRows(): Promise<Catalog> {
    const { touched, all } = await this.#renameBack();
    // PostgreSQL cannot take a value out of an enum, so such a type is made again and its columns are moved over.
    const replaced = touched.filter(({ before, now }) =>
      before && isType(now) && before.clauses[0]!.make !== now.clauses[0]!.make
    ).map(({ now }) => now);
    const staying = this.#catalog.relations.filter(({ oid }) => !newTables(touched).some(({ host }) => host === oid));
    const retypings = await findRetypings(this.#connection, this.#catalog, staying, this.tables, replaced);
    await this.#takeDown(touched, all, replaced, retypings);

    const layouts = this.tables.map(({ layout }) => layout);
    const doomed = newTables(touched).map(({ sql }) => sql);
    await this.#run(
      ...layouts.flatMap(({ was, is, columns }) =>
        columns.flatMap((column, i) => was && is && !column.was ? `ALTER TABLE ${was.sql} DROP ${names.SPARE}${i}` : [])
      ),
      ...doomed.length > 0 ? [`DROP TABLE ${doomed}`] : [],
      ...replaced.map(names.setAside),
    );
    await this.#makeMissing(this.#wanted.filter((item) => isType(item) || item.type === "schema"), BEFORE_ROWS);
    await this.#run(
      ...layouts.flatMap(({ was, is, columns }) =>
        is ? [] : `CREATE TABLE ${was!.sql} (${columns.map(({ was }) => was!.definition)})`
      ),
    );
    for (const retyping of retypings) {
      await this.#run(await retype(this.#connection, await Catalog.load(this.#connection), retyping));
    }
    await this.#run(
      ...layouts.flatMap(({ was, is, columns }) =>
        columns.flatMap((column) =>
          was && is && !column.is ? `ALTER TABLE ${was.sql} ADD ${column.was!.definition}` : []
        )
      ),
      ...this.#dropsOf(touched, replaced),
    );
    return Catalog.load(this.#connection);
  }

  async afterRows(): Promise<void> {
    await this.#makeMissing(this.#wanted);
    // A table that is made again gets the schema's default privileges, which it may not have had.
    const [labels, makes] = [new Set(this.#wanted.map(labelOf)), makesOf(this.#wanted)];
    let end = await this.#read();
    const surplus = inOrder(end.filter((item) => labels.has(labelOf(item)))).filter(({ make }) => !makes.has(make));
    if (surplus.length > 0) {
      await this.#unmake(surplus);
      end = await this.#read();
    }
    const now = byLabel(end);
    const wrong = this.#wanted.find((item) =>
      !now.has(labelOf(item)) || signatureOf(now.get(labelOf(item))!) !== signatureOf(item)
    );
    // An index or a constraint of a big table is made only at the commit, which checks this.
    if (wrong && !this.postponer.hasPostponed) conflict({ kind: "object_differs", type: wrong.type, name: wrong.name });
    const ids = new Set(end.map(({ id }) => id));
    const lost = this.#others.find((item) => !ids.has(item.id) && !now.has(labelOf(item)));
    if (lost) conflict({ kind: "object_added", type: lost.type, name: lost.name });
  }

  /** With the old names back, what differs only by a rename is as it was, and need not be made again. */
  async #renameBack(): Promise<{ touched: names.Touched[]; all: Definition[] }> {
    let all = await this.#read();
    const start = byLabel(all);
    let touched = this.#changes.flatMap(({ before, after }) =>
      after ? { before, after, now: start.get(labelOf(after))! } : []
    );
    const ours = new Set(touched.map(({ now }) => now.id));
    this.#others = all.filter(({ id }) => !ours.has(id));
    const rename = async (statements: string[]): Promise<void> => {
      if (statements.length === 0) return;
      await this.#run(...statements);
      const byId = new Map((all = await this.#read()).map((item) => [item.id, item]));
      touched = touched.map((item) => ({ ...item, now: byId.get(item.now.id)! }));
    };
    await rename(names.renameObjects(touched.filter(({ now }) => now.type === "schema")));
    await rename([
      ...names.renameObjects(touched.filter(({ now }) => now.type !== "schema")),
      ...touched.flatMap(names.renameFields),
      ...this.tables.flatMap(({ layout }) => names.renameColumns(layout)),
    ]);
    return { touched, all };
  }

  /** Removes the clauses that the change brought, and with them whatever is in the way of the undo. */
  async #takeDown(
    touched: names.Touched[],
    all: Definition[],
    replaced: Definition[],
    retypings: Retyping[],
  ): Promise<void> {
    const makes = makesOf(this.#wanted);
    const unwanted = inOrder(touched.map(({ now }) => now)).filter(({ make }) => !makes.has(make));
    const gone = newTables(touched);
    const dependents = await dependentsOf(
      this.#connection,
      [...unwanted.flatMap(({ object }) => object ?? []), ...[...replaced, ...gone].map(({ host }) => host)],
      retypings.flatMap(({ table, columns }) => columns.map(({ name }) => ({ host: table.oid, name }))),
    );
    const known = this.#hosts.size;
    for (const { host } of dependents) if (this.#catalog.get(host)) this.#hosts.add(host);
    if (this.#hosts.size > known) all = await this.#read();

    const [oids, ours] = [new Set(dependents.map(({ oid }) => oid)), new Set(touched.map(({ now }) => now.id))];
    const isInTheWay = ({ object }: Clause): boolean => oids.has(object!);
    for (const item of all.filter(({ id, clauses }) => !ours.has(id) && clauses.some(isInTheWay))) {
      // It may rest on something that the change made in the place of an older one, which takes that place again.
      const text = touched.filter(({ before, after }) => !before && this.#wanted.some(({ sql }) => sql === after.sql))
        .reduce(
          (text, { after, now }) =>
            text.replaceAll(names.spareFor(now), () => JSON.stringify(names.splitName(after.sql)[1]).slice(1, -1)),
          JSON.stringify(item),
        );
      if (text.includes(names.SPARE)) conflict({ kind: "object_added", type: item.type, name: item.name });
      this.#wanted.push(JSON.parse(text));
    }
    // The sequence of a table or column that goes may bear the name of one that comes back.
    this.#positions = inOrder(all).filter(({ resume }) => resume && !resume.includes(names.SPARE));
    const removed = new Set(unwanted.map(({ make }) => make));
    await this.#unmake(inOrder(all).filter((clause) => removed.has(clause.make) || isInTheWay(clause)));
    const catalog = await Catalog.load(this.#connection);
    const moved = retypings.find(({ table }) => catalog.get(table.oid)!.storage !== table.storage);
    if (moved) conflict({ kind: "object_differs", type: "table", name: moved.table.name });
  }

  /** Newer types may be built on older ones, and all of them lie in schemas. */
  #dropsOf(touched: names.Touched[], replaced: Definition[]): Step[] {
    const made = touched.filter(({ before }) => !before).map(({ now }) => now);
    const original = (item: Definition): string => touched.find(({ now }) => now === item)!.after.name;
    const drop = (item: Definition, sql: string): Step => ({
      sql: `DROP ${item.type.toUpperCase()} ${sql}`,
      onError: (error) =>
        isRefusal(error) ? new UndoConflict({ kind: "object_in_use", type: item.type, name: original(item) }) : error,
    });
    const types = [...made.filter(isType), ...replaced].sort((a, b) => b.host - a.host);
    return [
      ...types.map((item) => drop(item, names.spareNameOf(item))),
      ...made.filter(({ type }) => type === "schema").map((item) => drop(item, item.sql)),
    ];
  }

  /** Makes their clauses up to a rank, unless they are there. A sequence never goes back behind a number it has given. */
  async #makeMissing(definitions: Definition[], rank: number = Infinity): Promise<void> {
    if (definitions.length === 0) return;
    const present = makesOf(await this.#read());
    const renewed = new Set(this.#changes.flatMap(renewalsIn).map(({ make }) => make));
    const existing = new Set(definitions.filter(({ clauses }) => present.has(clauses[0]?.make ?? "")));
    const due = rank === Infinity ? definitions : definitions.filter((item) => !existing.has(item));
    await this.#run(
      ...inOrder(due).filter((clause) => clause.rank <= rank).flatMap(({ make, unmake, renew, resume }) => {
        if (present.has(make) && !renewed.has(make)) return [];
        this.#made.set(unmake, make);
        const later = resume && this.#positions.find((position) => position.unmake === unmake)?.resume;
        return [present.has(make) ? renew! : make, ...[resume, later].flatMap((sql) => sql ?? [])];
      }),
    );
  }

  #unmake(clauses: Clause[]): Promise<void> {
    return this.#run(...clauses.toReversed().flatMap(({ unmake }) => unmake ?? []));
  }

  async #run(...statements: (string | Step)[]): Promise<void> {
    const steps = statements.map((sql) => typeof sql === "string" ? { sql: withStableLists(sql) } : sql);
    for (const step of steps) await this.postponer.run(step, (step) => ownerSteps(this.#access, [step]));
  }

  async #read(): Promise<Definition[]> {
    const catalog = this.#catalog = await Catalog.load(this.#connection);
    for (const { oid } of namedBy(this.#changes, catalog, this.#wanted)) this.#hosts.add(oid);
    const relations = catalog.relations.filter(({ oid }) => this.#hosts.has(oid));
    const definitions = await readDefinitions(this.#connection, catalog, relations, this.manifest.version);
    for (const clause of inOrder(definitions).filter(({ object }) => object)) {
      clause.make = this.#made.get(clause.unmake) ?? clause.make;
    }
    return definitions;
  }
}
