/** With db:admin, SQL that no rehearsal can show runs as it is written, once the human has signed that SQL. */
import { notInAChange, positionOf, requireScope } from "../../change/statements.ts";
import type { Access, Changed, Statement } from "../../database.ts";
import { forbidden, invalid, Positioned, Rejection, Unrehearsable } from "../../rejection.ts";
import { UPTIME } from "../change/commit.ts";
import { classify } from "../change/kinds.ts";
import { type Connection, Disconnected, type Step } from "../connection.ts";
import { isRefusal } from "../errors.ts";
import { restricts } from "../hidden.ts";
import { asOwner } from "../owner_role.ts";
import { checkRole } from "../role.ts";
import { parseStatement, tokenize, wordsOf } from "../sql_text.ts";
import { VisibleSchema } from "../visible_schema.ts";
import { nothingRun, withDescription } from "./description.ts";
import { type Piece, piecesOf } from "./pieces.ts";
import { isConcurrent } from "./subject.ts";

/** These would end the change's transaction, talk to the client, or only read. */
const NEVER = [
  /^(begin|start|commit|end|rollback|abort|savepoint|release|prepare transaction|values|table|explain|show) /,
  /^copy .* (stdin|stdout) /s,
  /^select (?!.*(\(| into ))/s,
  /^\W/,
];
const SYNTAX_ERROR = "42601";
const VERB =
  /^(?:(create|alter|drop) (?:or replace |unique |constraint )*((?:materialized|event|foreign|default) )?)?(\w+)/;
const REMOVES = /^(DROP|TRUNCATE|DELETE|REVOKE|DO|CALL)\b/;

function mayRunAsWritten(statement: Statement): boolean {
  if (statement.kind !== "sql") return false;
  const words = `${wordsOf(statement.sql).join(" ")} `;
  return classify(statement).kind !== "other" || !NEVER.some((pattern) => pattern.test(words));
}

/** Throws if the text alone shows that a statement cannot be rehearsed, and that it could run as written. */
export function checkRehearsable(statements: Statement[]): void {
  const kinds = statements.map(classify);
  const at = kinds.findIndex(({ kind }, i) => kind === "other" && !isConcurrent(statements[i]!));
  const index = at === -1 ? statements.findIndex(isConcurrent) : at;
  const found = kinds[index];
  if (found?.kind !== "other" || !mayRunAsWritten(statements[index]!)) return;
  const what = found.what.slice(0, 60).toUpperCase();
  const cause = at === -1
    ? `${what} is not allowed beside other kinds of statement, since it runs outside a transaction. Send it on its own.`
    : `${what} is not allowed in a rehearsed change.${what === "SELECT" ? " To read, use run_query." : ""}`;
  throw new Positioned(positionOf(statements, index), new Unrehearsable(cause));
}

/** `cause` says what cannot be rehearsed. */
export function lacksAdmin({ offered }: Access, cause: string): Rejection {
  return offered?.includes("db:admin")
    ? new Rejection("insufficient_scope", `${cause} To run it unrehearsed takes db:admin, which the grant lacks.`)
    : new Rejection("not_permitted", `${cause} To run it unrehearsed takes db:admin, which the owner has not offered.`);
}

/** With no params, `$1` and `;` can belong to a routine's body. The server refuses a text with two statements. */
export function stepOf(statement: Statement): Step {
  const { sql, params } = statement as Statement & { kind: "sql" };
  if (params.length > 0 || sql.includes("\0") || !sql.isWellFormed()) {
    const { text, values } = parseStatement(sql, params);
    return { sql: text, values };
  }
  return tokenize(sql).length > 0 ? { sql } : invalid("The SQL is empty. Send one statement.");
}

export async function atStatement<T>(statements: Statement[], index: number, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw error instanceof Disconnected ? error : new Positioned(positionOf(statements, index), error);
  }
}

async function begin(connection: Connection, access: Access, mode: string): Promise<VisibleSchema> {
  for (const scope of ["db:read", "db:write", "db:schema", "db:admin"]) requireScope(access, scope);
  if (restricts(access)) forbidden("While data is hidden, nothing runs unrehearsed.");
  await connection.run(connection.begin(mode));
  await checkRole(connection, access);
  return await VisibleSchema.load(connection, access);
}

/** The server only parses it. A name that an earlier statement will make is no fault. */
async function checkSyntax(connection: Connection, statement: Statement): Promise<void> {
  if (!mayRunAsWritten(statement)) throw notInAChange(wordsOf(stepOf(statement).sql)[0]!, statement);
  try {
    await connection.run([{ ...stepOf(statement), isOnlyParsed: true }]);
  } catch (error) {
    if (!isRefusal(error) || error.code === SYNTAX_ERROR) throw error;
    await connection.execute("ROLLBACK TO parsing");
  }
}

function verbsOf(steps: Step[]): string[] {
  const verbs = steps.map(({ sql }) => VERB.exec(wordsOf(sql).slice(0, 8).join(" "))!.slice(1).join(" "))
    .map((verb) => verb.trim().replace(/ +/g, " ").toUpperCase());
  return [...new Set(verbs)].sort((a, b) => Number(REMOVES.test(b)) - Number(REMOVES.test(a)));
}

async function describe(connection: Connection, statements: Statement[], ids?: string[]): Promise<Changed> {
  const changed = await nothingRun(connection, ids);
  const steps = statements.map(stepOf);
  // A decline also holds for the same SQL with other spaces or comments.
  const sql = steps.map(({ sql, values }) => [
    tokenize(sql).map(({ text, word }) => /['$]/.test(text) ? text : word).filter((word) => word !== ";"),
    values,
  ]);
  const pieces = piecesOf(statements);
  const inParts = pieces.length > 1 || pieces[0]!.commits || undefined;
  return withDescription(changed, {
    unrehearsed: "as_written",
    verbs: verbsOf(steps),
    inParts,
    engine: { uptime: (await connection.rows(`SELECT ${UPTIME}`))[0]![0]! },
    basis: [changed.basis, sql],
    irreversible: "The SQL runs as it is written, so there is no undo.",
    warnings: [
      "This is not rehearsed. None of it has run, so nobody knows which rows it changes or which tables it locks. Read the SQL.",
      ...inParts
        ? ["It is not atomic: it commits in parts, and if it fails or is stopped, the earlier ones stay."]
        : [],
    ],
  });
}

export async function describeAsWritten(connection: Connection, access: Access, all: Statement[]): Promise<Changed> {
  await begin(connection, access, "READ ONLY");
  await connection.execute("SAVEPOINT parsing");
  for (const [index, statement] of all.entries()) {
    await atStatement(all, index, () => checkSyntax(connection, statement));
  }
  const changed = await describe(connection, all);
  await connection.execute("ROLLBACK");
  return changed;
}

async function run(visible: VisibleSchema, all: Statement[], { settings, indexes }: Piece): Promise<void> {
  const { connection, access } = visible;
  const send = async (step: Step): Promise<void> => connection.run(await asOwner(visible, step));
  for (const index of [...settings, ...indexes]) await atStatement(all, index, () => send(stepOf(all[index]!)));
  // What is deferred would otherwise run at the COMMIT, after the checks below.
  await send({ sql: "SET CONSTRAINTS ALL IMMEDIATE" });
  await connection.run([{ sql: "RESET ALL" }, { sql: "RESET ROLE" }, ...connection.settings]);
  try {
    await checkRole(connection, access);
    await VisibleSchema.load(connection, access);
  } catch (error) {
    if (!(error instanceof Rejection) || error.code !== "database_unavailable") throw error;
    forbidden(
      `It would leave a database that cannot be served, so it was rolled back. ${error.forOwner.split("\n")[0]}`,
    );
  }
}

/** Opens the piece's transaction. `finish` runs its statements, and leaves it open. */
export async function beginAsWritten(
  connection: Connection,
  access: Access,
  all: Statement[],
  piece: Piece,
): Promise<{ changed: Changed; transaction: string; finish(): Promise<void> }> {
  const visible = await begin(connection, access, "");
  const transaction = (await connection.rows("SELECT pg_current_xact_id()"))[0]![0]!;
  return {
    changed: await describe(connection, all, [transaction]),
    transaction,
    finish: () => run(visible, all, piece),
  };
}
