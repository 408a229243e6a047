/**
 * Takes one UPDATE or DELETE apart, so that an engine can keep it to some of its rows. If this misreads the statement,
 * the engine refuses the result or a batch is larger than was asked. What is shown and committed stays right.
 */
import { invalid } from "../rejection.ts";

export interface Token {
  text: string;
  start: number;
  /** Folded and unquoted if it is a name. */
  word: string;
  /** How many brackets are open around it. */
  depth: number;
}

export interface RowStatement {
  schema?: string;
  table: string;
  /** What the statement calls its table, as SQL. */
  alias: string;
  /** What follows FROM in a SELECT of the rows that it may change, up to the end of its WHERE. */
  candidates: string;
  /** False if its predicate names other tables or draws lots, and so cannot stand alone. Then every row is a candidate. */
  isExact: boolean;
  /** The statement with one more condition. */
  restrictedTo(condition: string): string;
}

export const NEEDS_A_KEY = "batch_rows needs a table with a primary key that has no NULL in it. Leave batch_rows out.";

/** Returns nothing for any other kind of statement. */
export function readRowStatement(sql: string, tokens: Token[]): RowStatement | undefined {
  // A bracket that closes too early would take the predicate out of those that keep it to a batch.
  if (tokens.some(({ depth }) => depth < 0)) invalid("The SQL closes a bracket that it has not opened. Remove it.");
  const outer = tokens.filter(({ depth }) => depth === 0);
  const find = (pattern: RegExp, from: number): number =>
    outer.findIndex(({ text }, i) => i >= from && pattern.test(text) && !/^distinct$/i.test(outer[i - 1]?.text ?? ""));
  const verb = find(/^(select|insert|replace|merge|update|delete|create|alter|drop)$/i, 0);
  if (!/^(update|delete)$/.test(outer[verb]?.word ?? "")) return undefined;
  const start = verb + (/^or$/i.test(outer[verb + 1]?.text ?? "") ? 3 : outer[verb]!.word === "delete" ? 2 : 1);
  const positionOf = (pattern: RegExp): number => outer[find(pattern, start)]?.start ?? sql.length;
  const [end, where] = [positionOf(/^returning$/i), positionOf(/^where$/i)];
  const targetEnd = positionOf(/^(set|using|where|returning)$/i);
  const nameEnd = Math.min(targetEnd, positionOf(/^(indexed|not)$/i));
  const target = outer.slice(start).filter((token) => token.start < nameEnd && !/^(only|as|\*)$/i.test(token.text));
  const schema = target[1]?.text === "." ? target.splice(0, 2)[0]!.word : undefined;
  if (target.length === 0) return undefined;
  const predicate = where < end ? `(${sql.slice(where + "where".length, end)}\n)` : "true";
  const isRandom = tokens.some((token) => token.start > where && /^random/.test(token.word));
  const isExact = verb === 0 && find(/^(from|using)$/i, start) === -1 && !isRandom;
  return {
    schema,
    isExact,
    table: target[0]!.word,
    alias: (target.length === 2 ? target[1] : target[0])!.text,
    candidates: `${sql.slice(outer[start]!.start, nameEnd)}\nWHERE ${isExact ? predicate : "true"}`,
    restrictedTo: (condition) =>
      `${sql.slice(0, Math.min(where, end))}\nWHERE ${predicate} AND ${condition} ${sql.slice(end)}`,
  };
}

export function notForBatches(): never {
  invalid("batch_rows takes one UPDATE or DELETE of one table. Send that alone, or leave batch_rows out.");
}
