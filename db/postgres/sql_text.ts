/** Quoting, and as much reading of SQL as it takes to number placeholders and to name a statement's verb. */
import type { Token } from "../change/batch_sql.ts";
import type { Syntax } from "../change/script.ts";
import type { Words } from "../change/statements.ts";
import type { Value } from "../database.ts";
import { invalid } from "../rejection.ts";
import type { Text } from "./connection.ts";
import { toParameter } from "./values.ts";

const MAX_PARAMETERS = 65_535;
const LETTER = String.raw`A-Za-z_\u0080-\uffff`;
const TOKEN = new RegExp(
  [
    String.raw`[ \t\n\r\f\v]+|--[^\n\r]*|/\*`,
    String.raw`[eE]'(?:[^'\\]+|\\[^]|'')*'?|'(?:[^']+|'')*'?|"(?:[^"]+|"")*"?`,
    String.raw`\$(?:[${LETTER}][${LETTER}\d]*)?\$|[$?]\d+|::|:=|[$:]?[${LETTER}][${LETTER}\d$]*|\d+|[^]`,
  ].join("|"),
  "y",
);

export interface AgentSql {
  /** With `$1` for each placeholder, and no final semicolon. */
  text: string;
  values: Text[];
  tokens: Token[];
  words: Words;
}

export function quoteName(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

/** Means the same whatever standard_conforming_strings says. */
export function quoteText(text: Text): string {
  if (text === null) return "NULL";
  return `${text.includes("\\") ? "E" : ""}'${text.replace(/['\\]/g, "$&$&")}'`;
}

/** For the body of a routine, which reads better with its own quotes left as they are. */
export function quoteBody(body: string): string {
  return `${body}$`.includes("$$") ? quoteText(body) : `$$${body}$$`;
}

/**
 * Whether strings and comments surely end where `tokenize` says. A backslash before a quote depends on a setting and on
 * the string before it, and a `$` that touches a name may or may not start a string.
 */
export function hasOneReading(sql: string): boolean {
  const isOdd = ({ text }: Token): boolean => /^(:?[\w\u0080-\uffff]+\$|\$\w*[\u0080-\uffff])/.test(text);
  return !sql.includes("\\'") && !(sql.includes("$") && tokenize(sql).some(isOdd));
}

/** Comments nest. One that never ends is kept in the SQL, for the server to refuse. */
function endOfComment(sql: string, start: number): number | undefined {
  const marks = /\/\*|\*\//g;
  marks.lastIndex = start;
  for (let depth = 0, mark; (mark = marks.exec(sql));) {
    if ((depth += mark[0] === "/*" ? 1 : -1) === 0) return marks.lastIndex;
  }
}

export function tokenize(sql: string): Token[] {
  const tokens: Token[] = [];
  for (let start = 0, end, depth = 0; start < sql.length; start = end) {
    TOKEN.lastIndex = start;
    let text = TOKEN.exec(sql)![0];
    const comment = text === "/*" ? endOfComment(sql, start) : undefined;
    if (text === "/*" && !comment) text = sql.slice(start);
    end = comment ?? start + text.length;
    if (comment || /^([ \t\n\r\f\v]|--)/.test(text)) continue;
    if (/^\$[^$]*\$$/.test(text)) {
      const close = sql.indexOf(text, end);
      text = sql.slice(start, end = close === -1 ? sql.length : close + text.length);
    }
    const word = text.startsWith('"')
      ? text.slice(1, -1).replaceAll('""', '"')
      : text.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());
    if (text === ")" || text === "]") depth--;
    tokens.push({ text, start, word, depth });
    if (text === "(" || text === "[") depth++;
  }
  return tokens;
}

export const SYNTAX: Syntax = {
  tokenize,
  hasBody: (tokens) =>
    /^create (or replace )?(function|procedure) /.test(tokens.slice(0, 5).map(({ word }) => word).join(" ")) &&
    tokens.some(({ text }, i) => /^atomic$/i.test(text) && /^begin$/i.test(tokens[i - 1]!.text)),
};

export function wordsOf(sql: string): Words {
  return tokenize(sql).map(({ word }) => word);
}

/** `?` is also an operator on jsonb and `:name` part of a slice, so they are placeholders only without `$1`. */
function numberPlaceholders(sql: string, tokens: Token[], given: number): string {
  const forms = given === 0 ? [/^\$\d+$/] : [/^\$\d+$/, /^\?\d*$/, /^[:$][^\d:=$][^$]*$/];
  const found = forms.map((form) => tokens.filter(({ text }) => form.test(text))).find(({ length }) => length > 0);
  const names = new Map<string, number>();
  let text = "", from = 0, count = 0;
  for (const { text: placeholder, start } of found ?? []) {
    const number = Number(placeholder.slice(1)) || names.get(placeholder) || count + 1;
    if (placeholder !== "?") names.set(placeholder, number);
    count = Math.max(count, number);
    text += `${sql.slice(from, start)} $${number} `;
    from = start + placeholder.length;
  }
  if (count === given && count <= MAX_PARAMETERS) return text + sql.slice(from);
  invalid(`The SQL has ${count} placeholders and params has ${given} values. Give one value for each.`);
}

export function parseStatement(sql: string, params: Value[]): AgentSql {
  if (sql.includes("\0") || !sql.isWellFormed()) invalid("The SQL holds a NUL or half a surrogate pair. Remove it.");
  const all = tokenize(sql);
  while (all.at(-1)?.text === ";") all.pop();
  const last = all.at(-1) ?? invalid("The SQL is empty. Send one statement.");
  if (all.some(({ text }) => text === ";")) invalid("Send one statement at a time.");
  const bare = sql.slice(0, last.start + last.text.length);
  const text = numberPlaceholders(bare, all, params.length);
  const tokens = text === bare ? all : tokenize(text);
  return { text, tokens, words: tokens.map(({ word }) => word), values: params.map(toParameter) };
}

/** An expression that stays inside the brackets that are put around it. */
export function parsePredicate(where: string, params: Value[]): AgentSql {
  const tokens = tokenize(where);
  const dense = (text: string): string => text.replace(/\s/g, "");
  const hasComment = dense(tokens.map(({ text }) => text).join("")) !== dense(where);
  const closed = tokenize(`(${where})`).filter(({ depth }) => depth <= 0);
  if (hasComment || tokens.some(({ text }) => text === ";") || closed.length !== 2 || closed[1]!.text !== ")") {
    invalid("`where` is one expression, with balanced brackets and no comment or semicolon.");
  }
  return parseStatement(where.trim() === "1" ? "true" : where.trim() === "0" ? "false" : where, params);
}

/** For SQL that holds only some of a statement's placeholders. The server refuses a value that nothing uses. */
export function withUsedValues(sql: string, all: Text[]): { sql: string; values: Text[] } {
  const used = tokenize(sql).filter(({ text }) => /^\$\d+$/.test(text));
  const names = [...new Set(used.map(({ text }) => text))];
  return {
    sql: used.reduceRight(
      (rest, { text, start }) => `${rest.slice(0, start)}$${names.indexOf(text) + 1}${rest.slice(start + text.length)}`,
      sql,
    ),
    values: names.map((name) => all[Number(name.slice(1)) - 1]!),
  };
}
