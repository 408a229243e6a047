/** What `hide` names, the views and generated columns that are derived from it, and whatever `only` leaves out. */
import type { Access } from "../database.ts";
import { unknownInConfig } from "../rejection.ts";
import { type Catalog, findByName, isStatistics, type Relation } from "./catalog.ts";
import type { Connection } from "./connection.ts";

/** A view that takes a whole row as one value depends on every column, though pg_depend lists none of them. */
const DERIVED = `
  SELECT w.ev_class::int8 AS oid, NULL AS column, d.refobjid::int8 AS source,
    CASE WHEN strpos(w.ev_action::text, ':varattno 0 ') > 0 THEN NULL ELSE coalesce(a.attname, '') END AS "sourceColumn"
  FROM pg_rewrite w JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = w.oid
    LEFT JOIN pg_attribute a ON a.attrelid = d.refobjid AND a.attnum = d.refobjsubid
  WHERE w.ev_type = '1' AND w.ev_class >= 16384 AND d.refclassid = 'pg_class'::regclass AND d.refobjid <> w.ev_class
  UNION ALL
  SELECT f.adrelid::int8, g.attname, f.adrelid::int8, a.attname
  FROM pg_attrdef f JOIN pg_depend d ON d.classid = 'pg_attrdef'::regclass AND d.objid = f.oid AND d.deptype = 'n'
    JOIN pg_attribute g ON g.attrelid = f.adrelid AND g.attnum = f.adnum
    JOIN pg_attribute a ON a.attrelid = f.adrelid AND a.attrelid = d.refobjid AND a.attnum = d.refobjsubid
  UNION ALL
  SELECT i.inhrelid::int8, a.attname, i.inhparent::int8, a.attname
  FROM pg_inherits i JOIN pg_class c ON c.oid = i.inhrelid AND NOT c.relispartition
    JOIN pg_attribute a ON a.attrelid = i.inhparent AND a.attnum > 0
  UNION ALL
  SELECT i.inhparent::int8, a.attname, i.inhrelid::int8, a.attname
  FROM pg_inherits i JOIN pg_class c ON c.oid = i.inhrelid AND NOT c.relispartition
    JOIN pg_attribute a ON a.attrelid = i.inhparent AND a.attnum > 0`;

const TRIGGERS = "SELECT DISTINCT tgname FROM pg_trigger WHERE NOT tgisinternal";

type Derivation = { oid: number; column: string | null; source: number; sourceColumn: string | null };

export function restricts({ hide, only }: Access): boolean {
  return hide.length > 0 || only !== undefined;
}

/** Refuses a name that is neither a view nor a trigger. */
async function findTrustedViews(connection: Connection, catalog: Catalog, names: string[]): Promise<Set<number>> {
  const isView = (relation?: Relation): relation is Relation => relation?.kind.endsWith("view") === true;
  const others = names.filter((name) => !isView(catalog.find(name)));
  const triggers = others.length > 0 ? (await connection.rows(TRIGGERS)).map(([name]) => ({ name: name! })) : [];
  const unknown = others.find((name) => !findByName(triggers, name));
  if (unknown !== undefined) {
    throw unknownInConfig(
      "trusted",
      unknown,
      [...catalog.relations.filter(isView), ...triggers].map(({ name }) => name),
    );
  }
  return new Set(names.map((name) => catalog.find(name)).filter(isView).map(({ oid }) => oid));
}

export class Hidden {
  readonly #tables = new Set<number>();
  readonly #columns = new Map<number, Set<string>>();
  #listed?: Set<number>;

  private constructor(private readonly catalog: Catalog) {}

  static async load(connection: Connection, catalog: Catalog, access: Access): Promise<Hidden> {
    const { hide, only, trusted = [], statistics } = access;
    const hidden = new Hidden(catalog);
    for (const name of hide) await hidden.#add(name);
    const views = await findTrustedViews(connection, catalog, trusted);
    if (hide.length > 0) {
      hidden.#derive((await connection.records<Derivation>(DERIVED)).filter(({ oid }) => !views.has(oid)));
    }
    hidden.#listed = only && new Set(only.map((name) => {
      const relation = catalog.find(name);
      if (relation?.root !== relation?.oid || !relation) {
        throw unknownInConfig(
          "only",
          name,
          catalog.relations.map(({ name }) => name),
        );
      }
      return relation.oid;
    }));
    for (const { oid } of catalog.relations.filter(isStatistics)) {
      if (statistics) hidden.#listed?.add(oid);
      else hidden.#tables.add(oid);
    }
    return hidden;
  }

  hasTable({ root }: Relation): boolean {
    return this.#tables.has(root) || this.#listed?.has(root) === false;
  }

  /** For a table that is not hidden as a whole. */
  columnsOf({ root }: Relation): string[] {
    return [...this.#columns.get(root) ?? []];
  }

  hasColumn(relation: Relation, column: string): boolean {
    return this.hasTable(relation) || this.columnsOf(relation).includes(column);
  }

  /** Whether a definition or an error names something hidden, also as part of a name such as `users_email_key`. */
  appearsIn(text: string): boolean {
    const tables = this.catalog.relations.filter((relation) => this.hasTable(relation));
    const names = [
      ...tables.map(({ bareName }) => bareName),
      ...[...this.#columns.values()].flatMap((set) => [...set]),
    ];
    const spaced = (words: string): string => ` ${words.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, " ")} `;
    const all = spaced(text);
    return names.some((name) => all.includes(spaced(name)));
  }

  async #add(name: string): Promise<void> {
    const whole = this.catalog.find(name);
    if (whole) return void this.#tables.add(whole.root);
    for (const { index } of name.matchAll(/\./g)) {
      const relation = this.catalog.find(name.slice(0, index));
      if (!relation) continue;
      const { columns } = await this.catalog.table(relation);
      const column = findByName(columns, name.slice(index + 1));
      if (!column) throw unknownInConfig("hide", name, columns.map((column) => `${relation.name}.${column.name}`));
      return void this.#addColumn(relation.root, column.name);
    }
    throw unknownInConfig("hide", name, this.catalog.relations.map(({ name }) => name));
  }

  #addColumn(oid: number, column: string): void {
    this.#columns.set(oid, (this.#columns.get(oid) ?? new Set<string>()).add(column));
  }

  #derive(derivations: Derivation[]): void {
    const isHidden = (oid: number, column: string | null): boolean => {
      const root = this.catalog.get(oid)?.root ?? oid;
      return this.#tables.has(root) || (this.#columns.has(root) && (!column || this.#columns.get(root)!.has(column)));
    };
    for (let open = derivations, grew = true; grew;) {
      const [found, rest] = [true, false].map((wanted) =>
        open.filter(({ source, sourceColumn }) =>
          wanted === (sourceColumn === "" ? this.#tables.has(source) : isHidden(source, sourceColumn))
        )
      );
      for (const { oid, column } of found!) column === null ? this.#tables.add(oid) : this.#addColumn(oid, column);
      [open, grew] = [rest!, found!.length > 0];
    }
  }
}
