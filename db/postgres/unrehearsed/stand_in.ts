/**
 * An empty temporary table with the columns, checks and indexes of a real one. A statement that is tried on it shows
 * what the server would lock, read through and rewrite, and touches no row and no lock of the application's.
 */
import type { Access } from "../../database.ts";
import type { Connection, Step } from "../connection.ts";
import { ownerSteps } from "../owner_role.ts";

/** Only a table's owner may alter it, and the stand-in would not say so. */
const RECIPE = `
  SELECT format('pg_temp.%I', c.relname) AS sql, pg_has_role(coalesce($2::name, current_user), relowner, 'USAGE') AS "isOwned",
    format('%s.%I', relnamespace::regnamespace, relname) AS real,
    ARRAY(SELECT CASE WHEN k.oid IS NULL THEN pg_get_indexdef(indexrelid)
        ELSE format('ALTER TABLE pg_temp.%I ADD CONSTRAINT %I %s', c.relname, conname, pg_get_constraintdef(k.oid)) END
      FROM pg_index LEFT JOIN pg_constraint k ON conindid = indexrelid AND contype <> 'f'
      WHERE indrelid = c.oid AND indisvalid ORDER BY indexrelid) AS indexes,
    ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY 1) AS numbers
  FROM pg_class c WHERE c.oid = $1`;
const STATE = `
  SELECT format('pg_temp.%I', relname) AS sql, relfilenode::int8 AS storage, pg_stat_get_xact_numscans(c.oid) AS scans,
    ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = c.oid AND attisdropped) AS dropped,
    ARRAY(SELECT concat_ws(' ', atttypid, atttypmod, attcollation) FROM pg_attribute
      WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum) AS types,
    ARRAY(SELECT json_build_object('name', i.relname, 'definition', pg_get_indexdef(i.oid))
      FROM pg_index JOIN pg_class i ON i.oid = indexrelid WHERE indrelid = c.oid) AS indexes
  FROM pg_class c WHERE c.oid = $1`;

type Recipe = { sql: string; real: string; isOwned: boolean; indexes: string[]; numbers: number[] };
export type IndexDefinition = { name: string; definition: string };
type State = {
  sql: string;
  storage: number;
  scans: number;
  dropped: number[];
  types: string[];
  indexes: IndexDefinition[];
};

export interface Trial {
  scans: boolean;
  rewrites: boolean;
  retypes: boolean;
  /** The numbers, in the real table, of the columns that have been dropped so far. */
  dropped: number[];
  /** As they would be defined on the real table. */
  indexes: IndexDefinition[];
}

export const NO_WORK: Trial = { scans: false, rewrites: false, retypes: false, dropped: [], indexes: [] };

/** pg_get_indexdef always names the schema. */
function onTable(definition: string, table: string): string {
  const name = String.raw`(?:"(?:[^"]|"")*"|[^" .]+)`;
  return definition.replace(
    new RegExp(`^(CREATE (?:UNIQUE )?INDEX ${name} ON )(?:ONLY )?${name}\\.${name}`),
    (_, head) => head + table,
  );
}

export class StandIn {
  private constructor(
    private readonly connection: Connection,
    readonly oid: number,
    private readonly recipe: Recipe,
  ) {}

  /** Returns nothing if the role does not own the table. */
  static async of(connection: Connection, access: Access, table: number): Promise<StandIn | undefined> {
    const [recipe] = await connection.records<Recipe>(RECIPE, `${table}`, access.ownerRole ?? null);
    if (!recipe?.isOwned) return undefined;
    const { sql, real, indexes } = recipe;
    const like = `LIKE ${real} INCLUDING DEFAULTS INCLUDING GENERATED INCLUDING IDENTITY INCLUDING CONSTRAINTS`;
    const making = [`CREATE TEMP TABLE ${sql} (${like})`, ...indexes.map((index) => onTable(index, sql))];
    await connection.run([
      // A name with no schema must go on meaning the real table.
      {
        sql:
          "SELECT set_config('search_path', concat_ws(', ', nullif(current_setting('search_path'), ''), 'pg_temp'), true)",
      },
      ...ownerSteps(access, making.map((sql) => ({ sql }))),
    ]);
    const [oid] = (await connection.rows("SELECT $1::regclass::oid", sql))[0]!;
    return new StandIn(connection, Number(oid), recipe);
  }

  /** `stepsFor` takes the stand-in's name. What the statement does to it stays. */
  async try(stepsFor: (name: string) => Promise<Step[]>): Promise<Trial> {
    const before = await this.#state();
    await this.connection.run(await stepsFor(before.sql));
    const { storage, scans, dropped, types, indexes } = await this.#state();
    const { numbers, real } = this.recipe;
    return {
      scans: scans > before.scans,
      rewrites: storage !== before.storage,
      retypes: before.types.some((type, i) => type !== types[i] && !dropped.includes(i + 1)),
      dropped: dropped.flatMap((position) => numbers[position - 1] ?? []),
      indexes: indexes.filter(({ name }) => !before.indexes.some((old) => old.name === name))
        .map(({ name, definition }) => ({ name, definition: onTable(definition, real) })),
    };
  }

  async #state(): Promise<State> {
    return (await this.connection.records<State>(STATE, `${this.oid}`))[0]!;
  }
}
