/**
 * Splits a migration file into its statements. If this misreads the file, the engine refuses the pieces, since it takes
 * one statement at a time. The human reviews the pieces, so what is shown is what runs.
 */
import type { Statement } from "../database.ts";
import type { Token } from "./batch_sql.ts";

export interface Syntax {
  tokenize(sql: string): Token[];
  /** Whether the statement so far has a body, with semicolons of its own, that ends with END. */
  hasBody(tokens: Token[]): boolean;
}

const BEGINS =
  /^(begin( deferred| immediate| exclusive)?( transaction| work)?|start transaction)( isolation level \w+( read| committed)?)?$/;
/** With no ROLLBACK, which is refused, these do nothing. */
const SAVEPOINTS = /^(savepoint|release( savepoint)?) \S+$/;
const COMMITS = /^(commit|end)( transaction| work)?$/;
/** Drizzle's separator, which needs no semicolon. */
const BREAKPOINT = "--> statement-breakpoint";
/** goose, sql-migrate and dbmate keep the way back in the same file, after this comment. */
const DOWN = /^--\s*(\+goose\s+down|\+migrate\s+down|migrate:down)\b/im;
/** pg_dump wraps its output in these commands of psql. */
const PSQL_GUARD = /^\\(un)?restrict \w+/;

const isKeyword = (token: Token | undefined, word: string): boolean => token?.text.toLowerCase() === word;
const endOf = ({ start, text }: Token): number => start + text.length;

/** Files that were joined can each start with a byte order mark, which PostgreSQL takes for a letter. */
const withoutMark = (token: Token): Token =>
  token.text.startsWith("\uFEFF")
    ? { ...token, start: token.start + 1, text: token.text.slice(1), word: token.word.slice(1) }
    : token;

/** Whether a semicolon after these tokens lies inside the statement. */
function goesOn(tokens: Token[], semicolon: Token, syntax: Syntax): boolean {
  if (semicolon.depth > (tokens[0]?.depth ?? Infinity)) return tokens.slice(1, 4).some((t) => isKeyword(t, "rule"));
  const isClosed = isKeyword(tokens.at(-1), "end") && /^(;|atomic)$/i.test(tokens.at(-2)?.text ?? "");
  return !isClosed && syntax.hasBody(tokens);
}

function* piecesOf(script: string, syntax: Syntax): Generator<Token[]> {
  let piece: Token[] = [], end = 0;
  for (const found of syntax.tokenize(script)) {
    const token = piece.length === 0 ? withoutMark(found) : found;
    if (token.start < end || token.text === "") continue;
    const comments = script.slice(end, token.start);
    if (piece.length === 0 && DOWN.test(comments)) return;
    if (comments.includes(BREAKPOINT)) yield piece.splice(0);
    const guard = token.text === "\\" && PSQL_GUARD.exec(script.slice(token.start, token.start + 200));
    end = guard ? token.start + guard[0].length : endOf(token);
    if (guard) continue;
    if (token.text !== ";" || goesOn(piece, token, syntax)) piece.push(token);
    else {
      yield piece;
      piece = [];
    }
  }
  yield piece;
}

/** The file is one transaction whatever it says. A BEGIN that it never commits stays, for the engine to refuse. */
function withoutTransactions(pieces: Token[][]): Token[][] {
  const texts = pieces.map((tokens) => tokens.length > 6 ? "" : tokens.map(({ text }) => text).join(" ").toLowerCase());
  const [begins, commits] = [BEGINS, COMMITS].map((verb) => texts.filter((text) => verb.test(text)).length);
  const unclosed = begins! > commits! ? texts.findLastIndex((text) => BEGINS.test(text)) : -1;
  return pieces.filter((_, i) => i === unclosed || ![BEGINS, COMMITS, SAVEPOINTS].some((form) => form.test(texts[i]!)));
}

/** Each statement has the line on which it starts. */
export function splitScript(file: string, syntax: Syntax): Statement[] {
  const script = file.replace(/^\uFEFF/, "");
  let line = 1, counted = 0;
  return withoutTransactions([...piecesOf(script, syntax)].filter(({ length }) => length > 0)).map((tokens) => {
    const { start } = tokens[0]!;
    line += script.slice(counted, start).match(/\r\n?|\n/g)?.length ?? 0;
    counted = start;
    return { kind: "sql", sql: script.slice(start, endOf(tokens.at(-1)!)), params: [], line };
  });
}

export function isFromScript(statement: Statement): boolean {
  return statement.kind === "sql" && statement.line !== undefined;
}
