/**
 * A migration may keep rows in a temporary table while it rebuilds another. The temporary schema is where this server
 * logs a change, so such an object is made as an ordinary one, under the same checks, and is dropped when the script ends.
 */
import { isFromScript } from "../../change/script.ts";
import type { Token } from "../../change/batch_sql.ts";
import type { Statement } from "../../database.ts";
import { forbidden, quoted } from "../../rejection.ts";
import type { Schema } from "../schema.ts";
import { fold, quoteName, tokenize } from "../sql_text.ts";

const CREATES =
  /^create (?:temp(?:orary)? (table|view|trigger) (?:if not exists )?(?:temp \. )?|(table|view|trigger) (?:if not exists )?temp \. )/;

function createdBy(tokens: Token[]): [name: string, type: string][] {
  const found = CREATES.exec(tokens.slice(0, 9).map(({ word }) => `${word} `).join(""));
  const name = found && tokens[found[0].split(" ").length - 1];
  return name ? [[name.word, found[1] ?? found[2]!]] : [];
}

/** The statements keep their positions, and those that drop the objects follow them. */
export function withoutTemporaries(statements: Statement[], schema: Schema): Statement[] {
  const tokens = statements.map((one) =>
    one.kind === "sql" && isFromScript(one) && /temp/i.test(one.sql) ? tokenize(one.sql) : []
  );
  const types = new Map(tokens.flatMap(createdBy));
  const taken = schema.definitions.find(({ name }) => types.has(fold(name)));
  if (taken) forbidden(`A temporary object would hide ${quoted(taken.name)}. Give it another name.`);
  const rewritten = statements.map((statement, index) => {
    if (statement.kind !== "sql") return statement;
    const own = tokens[index]!;
    const sql = own.reduceRight((sql, { word, text, start }, i) => {
      const isKeyword = i === 1 && /^temp/.test(word) && createdBy(own).length > 0;
      const isSchema = word === "temp" && own[i + 1]?.text === "." && types.has(own[i + 2]?.word ?? "");
      return isKeyword || isSchema
        ? sql.slice(0, start) + (isSchema ? "main" : "") + sql.slice(start + text.length)
        : sql;
    }, statement.sql);
    return { ...statement, sql };
  });
  const drops = [...types].map(([name, type]): Statement => (
    { kind: "sql", sql: `DROP ${type} IF EXISTS ${quoteName(name)}`, params: [] }
  ));
  return [...rewritten, ...drops];
}
