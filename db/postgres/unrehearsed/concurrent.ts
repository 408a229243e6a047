/** CREATE and DROP INDEX CONCURRENTLY cannot be rolled back, so they are described from the catalog and a stand-in. */
import { conflict } from "../../change/conflicts.ts";
import { readManifest } from "../../change/manifest.ts";
import { BEYOND_REACH, nothingChanged, requireScope } from "../../change/statements.ts";
import type { Access, Changed, KeptCopy, Statement } from "../../database.ts";
import { forbidden, quoted, Rejection } from "../../rejection.ts";
import type { Relation } from "../catalog.ts";
import { classify } from "../change/kinds.ts";
import type { Extras, IndexChange } from "../change/layout.ts";
import { checkStaysInside } from "../change/preflight.ts";
import { readSetting, ScriptSettings } from "../change/script_settings.ts";
import type { Connection } from "../connection.ts";
import type { Guard } from "../guard.ts";
import { asOwner } from "../owner_role.ts";
import { checkRole } from "../role.ts";
import { parseStatement, quoteName, wordsOf } from "../sql_text.ts";
import { VisibleSchema } from "../visible_schema.ts";
import { atStatement } from "./as_written.ts";
import { nothingRun, withDescription } from "./description.ts";
import { describeSize, sizeOfTable } from "./size.ts";
import { StandIn } from "./stand_in.ts";
import { isConcurrent, readSubject, type Subject } from "./subject.ts";

const RELATION = `
  SELECT c.oid::int8, coalesce(indrelid, c.oid)::int8 AS table, relname AS name, relkind = 'i' AS "isIndex",
    format('%s.%I', relnamespace::regnamespace, relname) AS sql, pg_get_indexdef(indexrelid) AS definition,
    coalesce(indisvalid, true) AS "isValid", (SELECT min(conname::text) FROM pg_constraint WHERE conindid = c.oid) AS "neededBy",
    indisclustered OR indisreplident OR obj_description(c.oid, 'pg_class') NOTNULL AS "hasMore"
  FROM pg_class c LEFT JOIN pg_index ON indexrelid = c.oid WHERE c.oid = to_regclass($1)`;

type Found =
  & Record<"oid" | "table", number>
  & Record<"name" | "sql" | "definition", string>
  & Record<"isIndex" | "isValid" | "hasMore", boolean>
  & { neededBy: string | null };

/** What a kept change did, if it built or dropped indexes concurrently. */
export function indexesOf({ manifest }: KeptCopy): IndexChange[] {
  return (readManifest(manifest).engine as Extras | undefined)?.indexes ?? [];
}

export function isOnlyConcurrent(statements: Statement[]): boolean {
  return statements.some(isConcurrent) &&
    statements.every((one) => isConcurrent(one) || classify(one).kind === "setting");
}

/** The statements that undo these. */
export function reverseIndexes(changes: IndexChange[]): Statement[] {
  return changes.toReversed().map(({ sql, beforeSql }) => ({
    kind: "sql",
    sql: beforeSql?.replace(" INDEX ", " INDEX CONCURRENTLY ") ?? `DROP INDEX CONCURRENTLY ${sql}`,
    params: [],
  }));
}

function refused(message: string): never {
  throw new Rejection("sql_error", `${message} Nothing was changed.`);
}

class Indexes {
  readonly changes: IndexChange[] = [];
  readonly warnings = new Set<string>();
  readonly settings = new ScriptSettings();
  readonly #standIns = new Map<number, StandIn>();
  irreversible?: string;

  constructor(private readonly visible: VisibleSchema) {}

  /** As it will be once the statements so far have run, but for the indexes that they make. */
  async find(name: string): Promise<Found | undefined> {
    let found: Found | undefined;
    const sql = `SELECT to_json(r) FROM (${RELATION}) AS r`;
    await this.visible.connection.run(
      this.settings.around([{ sql, values: [name], onRow: ([json]) => found = JSON.parse(json!) }]),
    );
    return this.changes.some(({ sql, before }) => before && sql === found?.sql) ? undefined : found;
  }

  async drop({ name, isLenient }: Subject): Promise<void> {
    const index = await this.find(name);
    if (!index && isLenient) return;
    if (!index?.isIndex) refused(`There is no index ${quoted(name)} that can be dropped concurrently.`);
    const [table, standIn] = await this.#tableOf(index);
    if (index.neededBy) {
      refused(`The constraint ${quoted(index.neededBy)} needs that index. Drop the constraint instead.`);
    }
    await standIn.try(() => asOwner(this.visible, { sql: `DROP INDEX IF EXISTS pg_temp.${quoteName(index.name)}` }));
    if (!index.isValid) this.irreversible = `The index ${index.name} is invalid, and could not be made so again.`;
    this.changes.push({
      type: "index",
      table: table.name,
      before: index.name,
      beforeSql: index.definition,
      sql: index.sql,
    });
    if (index.hasMore) {
      this.warnings.add(`An undo builds ${index.name} again without its comment, CLUSTER or REPLICA IDENTITY.`);
    }
    this.warnings.add(`Dropping ${index.name} blocks neither reads nor writes. Queries that use it may become slow.`);
  }

  async create(subject: Subject): Promise<void> {
    const { visible, settings } = this;
    const found = await this.find(subject.name) ?? refused(`There is no table ${quoted(subject.name)}.`);
    const [table, standIn] = await this.#tableOf(found);
    const { indexes: [index] } = await standIn.try(async (name) =>
      settings.around(await asOwner(visible, { sql: subject.about(name) }))
    );
    if (!index) return;
    const sql = `${quoteName(table.schema)}.${quoteName(index.name)}`;
    const other = await this.find(sql);
    if (other?.table === table.oid && !other.isValid && subject.index) {
      this.warnings.add(`An invalid index ${index.name}, left by a build that failed, is dropped first.`);
    } else if (other) {
      return subject.isLenient ? undefined : refused(`The name ${quoted(index.name)} is taken. Give another.`);
    }
    this.changes.push({ type: "index", table: table.name, after: index.name, afterSql: index.definition, sql });
    const size = describeSize(await sizeOfTable(visible.connection, table.oid));
    this.warnings.add(
      `The build reads all of ${table.name} (${size}) and blocks neither reads nor writes. It was not rehearsed on ` +
        "the rows. If it fails or is stopped, the unfinished index is dropped.",
    );
  }

  async #tableOf({ table: oid }: Found): Promise<[Relation, StandIn]> {
    const { connection, access, catalog, hidden } = this.visible;
    const table = catalog.get(oid);
    if (!table || hidden.hasTable(table)) forbidden(BEYOND_REACH);
    if (table.partitioned || !/^(table|materialized view)$/.test(table.kind)) {
      refused(`${quoted(table.name)} has no rows of its own. Name a table, or each of its partitions.`);
    }
    const standIn = this.#standIns.get(oid) ?? await StandIn.of(connection, access, oid) ??
      forbidden(
        `The server's database role does not own ${quoted(table.name)}. Only the owner can allow it, with owner_role.`,
      );
    this.#standIns.set(oid, standIn);
    return [table, standIn];
  }
}

/** An undo is refused if an index is no longer as the change left it. */
async function checkUnchanged(indexes: Indexes, undone: IndexChange[]): Promise<void> {
  for (
    const { sql, before, after, afterSql } of new Map(undone.map((one) => [one.after ?? one.before, one])).values()
  ) {
    const found = await indexes.find(sql);
    if (after && found?.definition !== afterSql) conflict({ kind: "schema_changed", name: after });
    if (!after && found?.isValid) conflict({ kind: "name_taken", name: before! });
  }
}

/** It changes nothing, and leaves no transaction open. */
export async function describeConcurrent(
  connection: Connection,
  access: Access,
  guard: Guard,
  statements: Statement[],
  undone: IndexChange[] = [],
): Promise<Changed> {
  for (const scope of ["db:read", "db:write", "db:schema"]) requireScope(access, scope);
  await connection.run(connection.begin(""));
  await checkRole(connection, access);
  const visible = await VisibleSchema.load(connection, access);
  const indexes = new Indexes(visible);
  await checkUnchanged(indexes, undone);
  for (const [index, statement] of statements.entries()) {
    if (statement.kind !== "sql") continue;
    await atStatement(statements, index, async () => {
      if (!isConcurrent(statement)) return indexes.settings.note(readSetting(statement.sql)!);
      guard.check(statement.sql, access);
      const { text: sql, values } = parseStatement(statement.sql, statement.params);
      const subject = readSubject(sql)!;
      await checkStaysInside(visible, { sql, values, words: wordsOf(sql) });
      await (subject.verb === "drop index" ? indexes.drop(subject) : indexes.create(subject));
    });
  }
  const { changes, warnings, irreversible } = indexes;
  if (changes.length === 0) throw nothingChanged(statements, "Every index is already as it should be");
  const inParts = changes.slice(0, -1).some(({ before }) => before) || undefined;
  if (inParts) {
    warnings.add("It is not atomic: if a statement fails, an index that was dropped before it stays dropped.");
  }
  const changed = await nothingRun(connection);
  await connection.execute("ROLLBACK");
  const isHidden = ({ beforeSql, afterSql }: IndexChange): boolean =>
    visible.hidden.appearsIn((beforeSql ?? afterSql)!);
  if (changes.some(isHidden)) forbidden(BEYOND_REACH);
  return withDescription(changed, {
    ...{ unrehearsed: "described", inParts, irreversible, warnings: [...warnings] },
    schema: changes.map(({ sql: _, ...change }) => change),
    basis: [changed.basis, changes],
    engine: { indexes: changes },
  });
}
