/** The shape of SQL text: its tokens, its end, its parameters. What it may do is for the authorizer to say. */
import type { Token } from "../change/batch_sql.ts";
import type { Syntax } from "../change/script.ts";
import type { Words } from "../change/statements.ts";
import type { Value } from "../database.ts";
import { invalid } from "../rejection.ts";
import { fromJson, type Stored } from "../values.ts";

/** Splits where SQLite does: space, comment, the four kinds of quote, parameter, word, any other character. */
const TOKEN =
  /[ \t\n\f\r\uFEFF]+|--[^\n]*|\/\*.*?(?:\*\/|$)|(?:'[^']*')+|(?:"[^"]*")+|(?:`[^`]*`)+|\[[^\]]*\]|\?\d*|[:@$#\w\x80-\uFFFF][\w$\x80-\uFFFF]*|./gs;

const isSpace = (token: string): boolean => /^[ \t\n\f\r\uFEFF]/.test(token);
const isComment = (token: string): boolean => token.startsWith("--") || token.startsWith("/*");
const isMeaningful = (token: string): boolean => !isSpace(token) && !isComment(token);

export function quoteName(name: string): string {
  // Not double quotes: with those, a name that does not exist would silently become a string.
  return `\`${name.replaceAll("`", "``")}\``;
}

export function quoteText(text: string): string {
  return `'${text.replaceAll("'", "''")}'`;
}

/** SQLite ignores case in names for ASCII letters only. */
export function fold(name: string): string {
  return name.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());
}

export function unquote(token: string): string {
  const quote = token[0]!;
  if (token.length < 2 || !"'\"`[".includes(quote)) return token;
  return quote === "[" ? token.slice(1, -1) : token.slice(1, -1).replaceAll(quote + quote, quote);
}

/** Tokens without spaces and comments, folded, with their quotes still on. */
export function wordsOf(sql: string): string[] {
  return (sql.match(TOKEN) ?? []).filter(isMeaningful).map(fold);
}

/** Everything in `sql` that could be a name, folded. */
export function namesIn(sql: string): Set<string> {
  return new Set(wordsOf(sql).map(unquote));
}

export function plainWords(sql: string): Words {
  return wordsOf(sql).map((word) => word[0] === "'" ? word : unquote(word));
}

export function tokenize(sql: string): Token[] {
  let depth = 0;
  return [...sql.matchAll(TOKEN)].filter(([text]) => isMeaningful(text)).map(({ 0: text, index: start }) => ({
    ...{ text, start, word: unquote(fold(text)) },
    depth: text === "(" ? depth++ : text === ")" ? --depth : depth,
  }));
}

const isTrigger = (words: string[]): boolean =>
  /^create (temp |temporary )?trigger /.test(`${words.slice(0, 3).join(" ")} `);

export const SYNTAX: Syntax = {
  tokenize,
  hasBody: (tokens) => isTrigger(tokens.slice(0, 3).map(({ text }) => fold(text))),
};

/** The column definitions of a CREATE TABLE by folded name, each as the names that it mentions. */
export function columnDefinitions(sql: string): Map<string, string[]> {
  const definitions: string[][] = [];
  let depth = 0;
  for (const word of wordsOf(sql)) {
    if ((word === "(" && depth++ === 0) || (word === "," && depth === 1)) definitions.push([]);
    else if (word === ")") depth--;
    else definitions.at(-1)?.push(unquote(word));
  }
  return new Map(definitions.reverse().map(([name = "", ...rest]) => [name, rest]));
}

/** An agent's SQL, with every parameter numbered and given a value. */
export interface AgentSql {
  text: string;
  /** The same with "names" requoted, so that a mistyped one fails instead of becoming a string. */
  strict: string;
  words: string[];
  /** Everything in it that could be a name, folded. */
  names: Set<string>;
  values: Stored[];
}

function tokensOf(sql: string): string[] {
  // SQLite would stop reading at the NUL, and so drop the rest of a WHERE.
  if (sql.includes("\0") || !sql.isWellFormed()) {
    invalid("The SQL holds a NUL or a broken character. Pass such text in params.");
  }
  return sql.match(TOKEN) ?? [];
}

function bind(tokens: string[], params: Value[]): AgentSql {
  const named = new Map<string, number>();
  let count = 0;
  const numbered = tokens.map((token) => {
    if (!/^(\?|[:@$#].)/s.test(token)) return token;
    const number = token === "?"
      ? count + 1
      : token[0] === "?"
      ? Number(token.slice(1))
      : named.get(token) ?? count + 1;
    named.set(token, number);
    count = Math.max(count, number);
    return `?${number}`;
  });
  if (count !== params.length) {
    invalid(`The SQL has ${count} parameter(s) but params has ${params.length}. Give one value for each, in order.`);
  }
  const words = tokens.filter(isMeaningful).map(fold);
  return {
    text: numbered.join(""),
    strict: numbered.map((token) => /^"./s.test(token) ? ` ${quoteName(unquote(token))} ` : token).join(""),
    words,
    names: new Set(words.map(unquote)),
    values: params.map((value) => fromJson(value)),
  };
}

export function parseStatement(sql: string, params: Value[]): AgentSql {
  const all = tokensOf(sql);
  const isContent = (token: string): boolean => isMeaningful(token) && token !== ";";
  const tokens = all.slice(all.findIndex(isContent), all.findLastIndex(isContent) + 1);
  if (tokens.length === 0) invalid("The SQL holds no statement. Send one.");
  // A trigger's body has semicolons of its own, and ends with the first END that follows one.
  const words = tokens.filter(isMeaningful).map(fold);
  const end = isTrigger(words) ? words.findIndex((word, i) => word === "end" && words[i - 1] === ";") : 0;
  if (end !== -1 && words.includes(";", end)) invalid("The SQL holds more than one statement. Send each by itself.");
  return bind(tokens, params);
}

/** A predicate is one expression that cannot break out of the brackets put around it, or hide from its reader. */
export function parsePredicate(where: string, params: Value[]): AgentSql {
  const tokens = tokensOf(where);
  if (!tokens.some(isMeaningful)) invalid('The predicate is empty. To mean every row, say "1".');
  if (tokens.some(isComment) || tokens.includes(";")) {
    invalid("A predicate may not hold a comment or a semicolon. Remove it.");
  }
  let depth = 0;
  const escapes = tokens.some((token) => (depth += token === "(" ? 1 : token === ")" ? -1 : 0) < 0);
  if (escapes || depth !== 0 || tokens.some((token) => "'\"`[".includes(token))) {
    invalid("The predicate has an unmatched bracket or quote. Send one complete expression.");
  }
  if (fold(tokens.find(isMeaningful)!) === "where") invalid("Leave the word WHERE out of the predicate.");
  return bind(tokens, params);
}
