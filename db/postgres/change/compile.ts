/** From one statement of a change to SQL that may run. */
import { checkLiterals, notInAChange, ONLY_CHANGES, requireScope, type Words } from "../../change/statements.ts";
import type { Statement } from "../../database.ts";
import { forbidden, Rejection, Unrehearsable } from "../../rejection.ts";
import type { Relation } from "../catalog.ts";
import type { Text } from "../connection.ts";
import type { Guard } from "../guard.ts";
import { type AgentSql, parsePredicate, parseStatement, quoteName, wordsOf } from "../sql_text.ts";
import { toParameter } from "../values.ts";
import type { VisibleSchema } from "../visible_schema.ts";
import { classify } from "./kinds.ts";
import { locationIn } from "./conditions.ts";
import type { Side } from "./work.ts";

export interface Compiled {
  sql: string;
  values: Text[];
  words: Words;
  target?: Relation;
  /** Set if each row that it returns ends with the location of a version that it wrote. */
  returns?: Side;
  warnings?: string[];
}

/** A view, a rule, inheritance or a WITH clause can each set a column under another name. */
export function assignsPlainly({ target, words }: Compiled): boolean {
  const isNested = words[0] === "with" && words.some((word, at) => word === "update" && words.indexOf(")", at) !== -1);
  return target?.kind === "table" && !target.hasRules && !target.isInherited && !isNested;
}

/** Asks the statement where it wrote, which saves a search. */
function withLocations(compiled: Compiled, verb: string, alias: string, hasReturning: boolean): Compiled {
  if (!compiled.target?.traceable || compiled.target.hasRules || verb === "merge") return compiled;
  const sql = `${compiled.sql}${hasReturning ? "," : " RETURNING"} ${locationIn(alias)}`;
  return { ...compiled, sql, returns: verb === "delete" ? "old" : "new" };
}

/** If this misreads the statement, the server refuses it or the search takes longer. The effect stays right. */
function compileRows({ catalog }: VisibleSchema, { text, values, words, tokens }: AgentSql, hints: boolean): Compiled {
  const isVerb = (text: string): boolean => /^(insert|update|delete|merge)$/i.test(text);
  if (!tokens.some(({ text }) => isVerb(text))) forbidden(ONLY_CHANGES);
  const outer = tokens.filter(({ depth }) => depth === 0);
  const start = outer.findIndex(({ text }) => isVerb(text) || /^select$/i.test(text));
  const rest = outer.slice(start + 1);
  while (/^(into|from|only)$/i.test(rest[0]?.text ?? "")) rest.shift();
  const schema = rest[1]?.text === "." ? rest.splice(0, 2)[0]!.word : undefined;
  const [name, next, afterNext] = rest;
  const verb = outer[start]?.word ?? "";
  const target = catalog.relations.find((relation) =>
    relation.bareName === name?.word && (schema ? relation.schema === schema : relation.name === relation.bareName)
  );
  if (!isVerb(verb) || !target) return { sql: text, values, words };
  const isAlias = next && verb !== "insert" && !/^(set|using|where|returning|\*)$/i.test(next.text);
  const alias = (/^as$/i.test(next?.text ?? "") ? afterNext : isAlias ? next : name)?.text ?? "";
  const compiled = { sql: text, values, words, target };
  return hints ? withLocations(compiled, verb, alias, rest.some(({ text }) => /^returning$/i.test(text))) : compiled;
}

async function compileDescribed(
  visible: VisibleSchema,
  statement: Exclude<Statement, { kind: "sql" }>,
  guard: Guard,
): Promise<Compiled> {
  const target = await visible.writableTable(statement.table);
  if (statement.kind === "drop") return { sql: `DROP TABLE ${target.sql}`, values: [], words: ["drop"], target };
  guard.check(statement.where, visible.access);
  const { text, values, words } = parsePredicate(statement.where, statement.params);
  if (!visible.mayRead && words.some((word) => word === "select" || word === "table")) {
    forbidden("Without db:read, `where` can read only the rows of its own table, and holds no subquery.");
  }
  const finish = (head: string, more: Text[], warnings?: string[]): Compiled => {
    const sql = `${head} WHERE (${text})`;
    const compiled = { sql, values: [...values, ...more], words: wordsOf(sql), target, warnings };
    return withLocations(compiled, statement.kind, quoteName(target.bareName), false);
  };
  if (statement.kind === "delete") return finish(`DELETE FROM ${target.sql}`, []);
  const set = visible.writableColumns(target, Object.keys(statement.set))
    .map(({ name }, i) => `${quoteName(name)} = $${values.length + i + 1}`);
  const warnings = checkLiterals(statement.set, visible.columns(target));
  return finish(`UPDATE ${target.sql} SET ${set}`, Object.values(statement.set).map(toParameter), warnings);
}

/** `visible` is the schema at the start, so `hints` is false if names may since have come to mean other things. */
export async function compile(
  visible: VisibleSchema,
  statement: Statement,
  guard: Guard,
  hints: boolean,
): Promise<Compiled> {
  if (statement.kind !== "sql") return await compileDescribed(visible, statement, guard);
  for (const scope of ["db:read", "db:write"]) requireScope(visible.access, scope);
  const found = classify(statement);
  if (found.kind === "other" && /\w/.test(found.what)) throw notInAChange(found.what, statement);
  try {
    guard.check(statement.sql, visible.access);
  } catch (error) {
    // A file may call setval or pg_notify. Those cannot be rehearsed, but they can be signed as written.
    const mayBeSigned = error instanceof Rejection && visible.access.scopes.includes("db:admin");
    throw mayBeSigned ? new Unrehearsable(error.message) : error;
  }
  const sql = parseStatement(statement.sql, statement.params);
  if (found.kind === "rows") return compileRows(visible, sql, hints);
  if (found.kind === "schema") requireScope(visible.access, "db:schema");
  else if (found.kind !== "query") forbidden(ONLY_CHANGES);
  return { sql: sql.text, values: sql.values, words: sql.words };
}
