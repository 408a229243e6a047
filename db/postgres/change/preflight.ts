/** What must be refused before a statement runs, because a rollback would not take it back or would come too late. */
import { readRowStatement } from "../../change/batch_sql.ts";
import { tooLarge, type Words } from "../../change/statements.ts";
import { unrehearsable } from "../../rejection.ts";
import type { Relation } from "../catalog.ts";
import type { Connection, Step, Text } from "../connection.ts";
import { tokenize, withUsedValues } from "../sql_text.ts";
import type { VisibleSchema } from "../visible_schema.ts";
import { MAX_ROWS } from "./budget.ts";
import { FOREIGN_WRITE } from "./counters.ts";
import { routinesCalledBy } from "./routines.ts";
import { bytesOf } from "./rows.ts";

/** No row takes less on disk. */
const MIN_ROW_BYTES = 32;
/** Their volatile functions only make random values. */
const GENERATORS = /^(pgcrypto|uuid-ossp|pg_uuidv7|pgx_ulid|pg_idkit)$/;

interface Sql {
  sql: string;
  values: Text[];
  words: Words;
  target?: Relation;
}

type Plan = { [key: string]: unknown };

/** The tables that a plan writes, through whatever views, rules, partitions and WITH clauses. */
function* targetsOf(node: unknown): Generator<Plan> {
  if (typeof node !== "object" || node === null) return;
  const plan = node as Plan;
  if (plan["Node Type"] === "ModifyTable") yield* [plan, ...plan["Target Tables"] as Plan[] ?? []];
  for (const inner of Object.values(plan)) yield* targetsOf(inner);
}

/** A foreign table's wrapper, and a function in another language, need not roll back. */
export async function checkStaysInside(
  { connection, catalog }: VisibleSchema,
  { sql, values, words }: Sql,
): Promise<void> {
  const foreign = catalog.relations.filter(({ kind }) => kind === "foreign table");
  const isDefinition = /^(alter|drop|comment)$/.test(words[0]!) || (words[0] === "create" && !words.includes("select"));
  for (const routine of await routinesCalledBy(connection, [words])) {
    if (!routine.isVolatile) continue;
    if (foreign.some(({ bareName }) => routine.words.includes(bareName))) unrehearsable(FOREIGN_WRITE);
    if (routine.source !== null || GENERATORS.test(routine.extension ?? "") || isDefinition) continue;
    unrehearsable(
      `${routine.name} may act outside the database, which a rehearsal cannot take back.`,
    );
  }
  if (foreign.length === 0 || !/^(insert|update|delete|merge|with)$/.test(words[0]!)) return;
  const [plan] = await connection.rows(`EXPLAIN (FORMAT JSON, VERBOSE) ${sql}`, ...values);
  for (const target of targetsOf(JSON.parse(plan![0]!))) {
    const written = catalog.relations.find(({ schema, bareName }) =>
      schema === target.Schema && bareName === target["Relation Name"]
    );
    // The plan of an INSERT does not say to which partitions its rows will go.
    const mayRoute = target.Operation !== "Delete";
    if (
      foreign.some(({ oid, root }) =>
        oid === written?.oid || (mayRoute && written?.partitioned && root === written.root)
      )
    ) {
      unrehearsable(FOREIGN_WRITE);
    }
  }
}

/** Whether an UPDATE or DELETE is sure to. Counting is far quicker than writing, and locks nothing. */
export async function changesMoreThan(
  rows: number,
  connection: Connection,
  { sql, values = [] }: Step,
  around: (count: Step) => Step[] = (count) => [count],
): Promise<boolean> {
  const statement = readRowStatement(sql, tokenize(sql));
  if (!statement?.isExact) return false;
  let isMore = false;
  const count = withUsedValues(`SELECT FROM ${statement.candidates} OFFSET ${rows} LIMIT 1`, values);
  await connection.run(around({ ...count, onRow: () => isMore = true }));
  return isMore;
}

export async function checkSize({ connection }: VisibleSchema, { sql, values, target }: Sql): Promise<void> {
  if (target?.kind !== "table" || await bytesOf(connection, target) < MAX_ROWS * MIN_ROW_BYTES) return;
  if (await changesMoreThan(MAX_ROWS, connection, { sql, values })) throw tooLarge("It changes over 1,000,000 rows");
}
